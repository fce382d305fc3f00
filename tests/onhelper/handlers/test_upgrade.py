"""Upgrades, capabilities and cordoned nodes, against a real API server.

The tests share one cluster, and the last ones upgrade it.
"""

import json
from contextlib import closing

import pytest

from okd_infra.config.models import Secrets
from okd_infra.onhelper.cluster import served
from okd_infra.onhelper.handlers import finish, maintenance, upgrade
from okd_infra.onhelper.host.downloads import DIRECT
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import facts, finishing
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of
from tests.testbed.okd import update_services
from tests.testbed.okd.cluster import operators, versions
from tests.testbed.okd.cluster.api import condition, resource
from tests.testbed.okd.update_services import risk
from tests.testbed.waiting import wait_until

SETTINGS = {
    "bootstrap": False,
    "workers.compute.count": 1,
    "loadBalancer.mode": "dns",
    "cluster.capabilities": {"baseline": "None", "add": ["Ingress"]},
}
RUNNING, NEXT = "4.21.0", "4.22.1"
LIST, AMD64 = (f"quay.io/release@sha256:{digit * 64}" for digit in "12")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(HollowCluster(plan_of(SETTINGS), tmp_path_factory.mktemp("cluster"))) as cluster:
        wait_until(lambda: cluster.is_installed, "the operators")
        yield cluster
        assert cluster.errors == []


@pytest.fixture
def cluster(running, helper, monkeypatch):
    monkeypatch.setattr(versions, "SECONDS_TO_REACT", 0.3)
    monkeypatch.setattr(upgrade, "_INTERVAL", 0.1)
    with running.as_helper():
        yield running


class Offer:
    """A release of the next minor version, and an update service of the user's own."""

    def __init__(self, cluster, web):
        self._cluster, self._web = cluster, web
        known = {"is_listed": True, "risks": [], "stream": {}, "signed": {"announced"}}
        self.release = known | {"version": NEXT, "announced": LIST, "amd64": AMD64}
        cluster.versions.payloads |= {
            "running": known | {"version": RUNNING, "announced": "quay.io/release@running"},
            **{image.partition("@")[2]: self.release for image in (LIST, AMD64)},
        }
        self.spec = {"upstream": f"{web.url}/graph", "channel": "stable-4.21"}
        cluster.api.patch("ClusterVersion", "version", {"spec": self.spec})
        web.files["/release.txt"] = f"Pull From: {LIST}\n".encode()
        lab = facts.lab(cluster.plan)
        self._target = {"lab": lab, "web": DIRECT, "version": NEXT, "cached": {}}

    def assess(self, *, is_served=True, is_forced=False):
        graph = update_services.graph(self._cluster.versions.payloads, "", "stable-4.22")
        content = json.dumps(graph).encode() if is_served else None
        self._web.files["/graph?channel=stable-4.22&arch=amd64"] = content
        return upgrade.assess(self._target | {"is_forced": is_forced, "release_url": self._web.url})

    def take(self):
        found = self.assess()
        decided = {"checks_risks": bool(found["open_risks"]), "is_forced": False, "timeout": 60}
        assessed = {key: found[key] for key in ("image", "service", "signatures")}
        upgrade.upgrade(self._target | decided | assessed)

    def present_spec(self):
        spec = self._cluster.api.get("ClusterVersion", "version")["spec"]
        return {key: spec[key] for key in ("upstream", "channel", "desiredUpdate") if key in spec}


@pytest.fixture
def offer(cluster, web):
    offer = Offer(cluster, web)

    def knows_no_risk():
        return not cluster.api.get("ClusterVersion", "version")["status"].get("conditionalUpdates")

    wait_until(knows_no_risk, "the last test's risks to go")
    return offer


def cordon(cluster, name, value=True):
    cluster.api.patch("Node", name, {"spec": {"unschedulable": value}})


def maintenance_of_all(cluster, timeout=20):
    """The request, with the lease of a kubelet that has started since for each node."""
    lab, lease = facts.lab(cluster.plan), {"renewTime": "2100-01-01T00:00:00.000000Z"}
    for name in (names := [node["name"] for node in lab["nodes"]]):
        cluster.api.apply(resource("Lease", name, "kube-node-lease", spec=lease))
    return {"lab": lab, "nodes": names, "timeout": timeout}


def await_condition(cluster, kind, name, wanted, holds=True):
    wait_until(lambda: condition(cluster.api.get(kind, name), wanted) == holds, f"{name} {wanted}")


def test_a_capability_and_its_finishing_step_come_in_one_edit(cluster):
    added = ["Ingress", "ImageRegistry", "marketplace", "OperatorLifecycleManager"]
    edit = {
        "cluster.capabilities.add": added,
        "finish": {"registry": "emptyDir", "defaultCatalogs": False},
    }
    assert cluster.api.list("Config") == cluster.api.list("OperatorHub") == []
    secrets = Secrets.model_construct(admin_passwords={})
    finish.finish(finishing.request(plan_of(SETTINGS | edit), secrets, b"seed"))
    assert cluster.api.get("Config", "cluster")["spec"]["managementState"] == "Managed"
    assert cluster.api.get("OperatorHub", "cluster")["spec"] == {"disableAllDefaultSources": True}


@pytest.mark.parametrize(("name", "pool"), [("compute-1", "worker"), ("control-plane-1", "master")])
def test_a_node_that_the_user_has_cordoned_holds_up_no_start(
    cluster, offer, name, pool, capsys, monkeypatch
):
    monkeypatch.setattr(operators, "REQUIRED_POOL_SECONDS", 0)
    request = maintenance_of_all(cluster)
    cordon(cluster, name)
    await_condition(cluster, "MachineConfigPool", pool, "Updated", holds=False)
    await_condition(cluster, "ClusterVersion", "version", "Failing", holds=pool == "master")
    maintenance.cordon(request)
    maintenance.rejoin(request)
    assert f"note: {name} stays cordoned" in capsys.readouterr().err
    closed = [
        n["metadata"]["name"] for n in cluster.api.list("Node") if n["spec"].get("unschedulable")
    ]
    assert closed == [name]
    # To an upgrade it is an obstacle, since the pool would wait for that node.
    assert any(f"while {name} stays cordoned" in line for line in offer.assess()["obstacles"])
    cordon(cluster, name, None)
    wait_until(lambda: not offer.assess()["obstacles"], "a healthy cluster")


def test_an_expired_certificate_excuses_only_the_operators_that_need_it(
    cluster, capsys, monkeypatch
):
    cluster.break_operator("console", "x509: certificate has expired")
    await_condition(cluster, "ClusterOperator", "console", "Degraded")
    with pytest.raises(Failure, match="gave up"):
        maintenance.rejoin(maintenance_of_all(cluster, timeout=1))
    monkeypatch.setattr(served, "validity", lambda _pem: (0, 1))
    maintenance.rejoin(maintenance_of_all(cluster))
    assert "has expired, which affects operator console" in capsys.readouterr().err
    cluster.break_operator("dns")
    await_condition(cluster, "ClusterOperator", "dns", "Degraded")
    with pytest.raises(Failure, match="gave up"):
        maintenance.rejoin(maintenance_of_all(cluster, timeout=1))
    for name in ("console", "dns"):
        cluster.mend_operator(name)
    await_condition(cluster, "ClusterVersion", "version", "Failing", holds=False)


def test_a_minor_release_is_judged_by_its_own_channel_and_nothing_changes(offer):
    found = offer.assess()
    assert found["service"] == offer.spec | {"channel": "stable-4.22"}
    assert (found["image"], found["doubts"], found["open_risks"]) == (LIST, [], [])
    offer.release["risks"] = [risk("It eats disks.")]
    assert offer.assess()["doubts"] == ["It eats disks. https://issues.example/1"]
    offer.release["is_listed"] = False
    assert "lists no upgrade from 4.21.0 to 4.22.1" in offer.assess()["doubts"][0]
    assert "its risks are unknown" in offer.assess(is_served=False)["doubts"][0]
    assert offer.present_spec() == offer.spec


def test_only_force_makes_an_obstacle_of_what_the_cluster_would_refuse(cluster, offer):
    cluster.versions.blocker = "an operator needs an older API"
    cluster.wake()
    await_condition(cluster, "ClusterVersion", "version", "Upgradeable", holds=False)
    assert "an older API" in offer.assess()["blockers"][0]
    forced = offer.assess(is_forced=True)
    assert (forced["blockers"], len(forced["obstacles"])) == ([], 1)
    cluster.versions.blocker = ""


def test_a_risk_that_applies_stops_the_upgrade_and_the_channel_is_set_back(cluster, offer):
    offer.release["risks"] = [risk("Not here.", applies=False), risk("Here.", applies=True)]
    with pytest.raises(Failure, match=r"was not changed:\n  Here\. https"):
        offer.take()
    assert (offer.present_spec(), cluster.versions.requests) == (offer.spec, [])


def test_force_is_advised_only_after_the_lists_own_image_was_tried(cluster, offer, helper):
    helper.program("oc", f"echo '{json.dumps({'digest': AMD64.partition('@')[2]})}'")
    offer.release["signed"] = set()
    with pytest.raises(Failure, match="--force upgrades without that proof"):
        offer.take()
    assert [request["image"] for request in cluster.versions.requests] == [LIST, AMD64]
    assert offer.present_spec() == offer.spec


def test_a_risk_that_does_not_apply_needs_no_flag_nor_does_a_signed_amd64_image(
    cluster, offer, helper
):
    helper.program("oc", f"echo '{json.dumps({'digest': AMD64.partition('@')[2]})}'")
    offer.release |= {"risks": [risk("Not here.", applies=False)], "signed": {"amd64"}}
    offer.take()
    assert offer.present_spec() == offer.spec | {
        "channel": "stable-4.22",
        "desiredUpdate": {"version": NEXT, "image": AMD64, "force": False},
    }
    assert offer.assess()["completed"] == NEXT
