"""The helper's checks that keep a worker's data from being deleted, against a real API server."""

import pytest

from okd_infra.onhelper.cluster import kube, owned_nodes
from okd_infra.onhelper.handlers.node_removal import drain_removed, pre_delete
from okd_infra.onhelper.host import consent, state
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import facts, requests
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until

DISK = "scsi1 (lvm:vm-1-disk-1)"


def planned(count, *, delete_data=False):
    pool = {"count": count, "deleteData": delete_data}
    return plan_of({"loadBalancer.mode": "dns", "controlPlane.count": 1, "workers.a": pool})


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Only a-2 can reach the PVC default/db."""
    cluster = HollowCluster(planned(3), tmp_path_factory.mktemp("cluster"))
    try:
        only = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a-2"]}]}
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
        volume = common | {
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/var/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [only]}},
        }
        claim = common | {"volumeName": "db", "resources": {"requests": {"storage": "1Gi"}}}
        api = cluster.api
        api.create(resource("PersistentVolume", "db", spec=volume))
        api.create(resource("PersistentVolumeClaim", "db", "default", spec=claim))
        wait_until(
            lambda: api.get("PersistentVolume", "db")["status"]["phase"] == "Bound", "db", 60
        )
        wait_until(lambda: cluster.is_installed, "the operators")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(running, helper):
    with running.as_helper():
        with state.changing() as saved:
            saved.is_installed = True
        lab = facts.lab(running.plan)
        nodes = owned_nodes.by_name(api := kube.client(lab), lab)
        for node in (node for node in lab["nodes"] if node["name"] in nodes):
            owned_nodes.annotate(api, node, nodes[node["name"]], "its-vm", is_joining=False)
        drain_removed(requests.drain_removed(running.plan))
        yield running


def cordoned(cluster):
    nodes = cluster.api.list("Node")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]


def delete(cluster, name, disks=(), *, is_of_0_2_0=False):
    request = requests.node_to_delete(cluster.plan, cluster.plan.machine(name), "its-vm")
    if is_of_0_2_0:
        del request["pool"]
    pre_delete({"node": request, "disks": list(disks)})


def test_the_last_node_that_reaches_a_pvc_is_not_drained(cluster):
    with pytest.raises(Failure, match="a-2 is the last node that can reach the PVCs default/db"):
        drain_removed(requests.drain_removed(planned(1)))
    assert cordoned(cluster) == []
    drain_removed(requests.drain_removed(planned(1, delete_data=True)))
    assert cordoned(cluster) == ["a-2", "a-3"]


def test_the_pre_delete_hook_refuses_too_until_an_update_has_brought_consent(cluster):
    with pytest.raises(Failure, match=r"disks scsi1 .* default/db.*workers.a.deleteData"):
        delete(cluster, "a-2", [DISK])
    assert cordoned(cluster) == []
    delete(cluster, "a-3")
    drain_removed(requests.drain_removed(planned(3, delete_data=True)))
    delete(cluster, "a-2", [DISK])
    assert cordoned(cluster) == ["a-2"]


def test_a_hook_of_0_2_0_passes_only_for_a_node_that_an_update_has_looked_at(cluster):
    with pytest.raises(Failure, match="its pre-delete hook is from an earlier okd-infra"):
        delete(cluster, "a-3", is_of_0_2_0=True)
    drain_removed(requests.drain_removed(planned(2)))
    delete(cluster, "a-3", is_of_0_2_0=True)
    assert cordoned(cluster) == ["a-3"]


def test_a_pool_that_has_gone_keeps_its_last_answer(helper):
    consent.update({"a": True, "b": True}, [])
    consent.update({"b": False}, [])
    assert [consent.load().is_given_for(pool) for pool in "abc"] == [True, False, False]
