"""Ingress answers with every node count, and after every change of the counts.

The records of `loadBalancer.mode: dns` are the hardest test: each must lead to a router.
"""

import json
from contextlib import closing

from okd_infra.onhelper.handlers import install, node_removal
from okd_infra.onhelper.host import state
from okd_infra.plan import History
from okd_infra.render import requests
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of
from tests.testbed.okd.cluster.api import condition
from tests.testbed.okd.cluster.resources import INGRESS_OPERATOR
from tests.testbed.waiting import wait_until

ALONE = ["control-plane-1"]
THREE = ["control-plane-1", "control-plane-2", "control-plane-3"]


def sized_plan(masters, workers=0, infra=0, earlier=None):
    history = earlier and History(
        is_installed=True,
        masters_schedulable=earlier.masters_schedulable,
        routers=[node.name for node in earlier.ingress_backends],
    )
    settings = {
        "bootstrap": False,
        "controlPlane.count": masters,
        "loadBalancer.mode": "dns",
        "cluster.installTimeout": "1m",
        "cluster.drainTimeout": "1m",
        "workers.w": {"count": workers, "firstIp": "192.168.7.61"},
        "workers.infra": {"count": infra, "firstIp": "192.168.7.71", "infra": True},
    }
    return plan_of(settings, history)


def update(cluster, plan):
    """The steps of `pulumi up` that concern routers. Returns the nodes that then run one."""
    with cluster.as_helper():
        node_removal.drain_removed(requests.drain_removed(plan))
        cluster.adjust_to(plan)
        install.install(requests.install(plan, {node.name: "vm" for node in plan.nodes}, []))
    routers = cluster.router_nodes

    def answers(address):
        try:
            return cluster.ask_router(address, plan.console_url).status == 200
        except OSError:
            return False

    def is_settled():
        return not condition(cluster.api.get("ClusterOperator", "ingress"), "Progressing")

    wait_until(lambda: all(map(answers, plan.ingress_addresses)), "every record to answer", 10)
    wait_until(is_settled, "the ingress operator", 10)
    assert cluster.errors == []
    return routers


def resize(cluster, **pools):
    return update(
        cluster, sized_plan(len(cluster.plan.control_plane), **pools, earlier=cluster.plan)
    )


def test_one_control_plane_node_keeps_the_router_unless_there_is_an_infra_pool(helper, tmp_path):
    with closing(HollowCluster(sized_plan(1, workers=2), tmp_path / "cluster")) as cluster:
        assert update(cluster, cluster.plan) == ALONE
        assert resize(cluster, workers=0) == ALONE
        assert resize(cluster, workers=1) == ALONE
        assert resize(cluster, workers=1, infra=2) == ["infra-1", "infra-2"]
        assert resize(cluster, workers=1, infra=1) == ["infra-1"]
        assert resize(cluster, workers=3) == ALONE

        # Release 0.1.0 asked for a router on each worker too, and got none.
        asked = {"masters_schedulable": True, "router_count": 4, "routers_on_infra": False}
        annotations = {"okd-infra/placement": json.dumps(asked)}
        change = {"metadata": {"annotations": annotations}, "spec": {"replicas": 4}}
        cluster.api.patch("IngressController", "default", change, INGRESS_OPERATOR)
        with state.changing() as saved:
            saved.converged_digest = "the digest of that placement"
        assert resize(cluster, workers=3) == ALONE


def test_three_control_plane_nodes_take_routers_when_workers_run_short(helper, tmp_path):
    with closing(HollowCluster(sized_plan(3, workers=2), tmp_path / "cluster")) as cluster:
        assert update(cluster, cluster.plan) == ["w-1", "w-2"]
        assert resize(cluster, workers=0, infra=2) == ["infra-1", "infra-2"]
        assert resize(cluster, workers=3) == ["w-1", "w-2", "w-3"]
        assert resize(cluster, workers=1) == [*THREE, "w-1"]
        assert resize(cluster, workers=0) == THREE
        assert resize(cluster, workers=2) == [*THREE, "w-1", "w-2"]
        assert resize(cluster, workers=2, infra=1) == ["infra-1"]
        assert resize(cluster, workers=0) == THREE
