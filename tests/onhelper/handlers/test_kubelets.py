"""Which Nodes the helper deletes, on a real API server."""

import contextlib
import threading
import time
from datetime import UTC, datetime

import pytest

from okd_infra.onhelper.cluster import deleted_nodes, kube, owned_nodes
from okd_infra.onhelper.handlers import kubelets, recovery
from okd_infra.onhelper.host import state
from okd_infra.render import facts
from tests.stacks import plan_of
from tests.testbed import tools
from tests.testbed.okd.cluster import control_plane
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.node.kubelet import CHASSIS_ID, LEASES

LAB = facts.lab(plan_of("workers.w: {count: 1, firstIp: 192.168.7.61}"))
NODE_VMS = {"lab": LAB, "vms": {"w-1": "new"}}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    tools.require(*control_plane.PROGRAMS)
    with control_plane.ControlPlane(tmp_path_factory.mktemp("plane"), LAB["zone"]) as plane:
        yield plane


@pytest.fixture
def api(plane, helper, monkeypatch):
    host = f"api-int.{LAB['zone']}"
    client = kube.Api(plane.kubeconfig.read_text(), host, ["127.0.0.1"], plane.port)
    monkeypatch.setattr(kube, "client", lambda _: client)
    yield client
    client.delete(f"{kube.NODES}/w-1")


def add_node(plane, ready="True", vm="old", reports="old"):
    annotations = {"okd-infra/vm": vm, CHASSIS_ID: "old"}
    status = {
        "conditions": [{"type": "Ready", "status": ready}],
        "nodeInfo": {"systemUUID": reports},
    }
    plane.api.create(resource("Node", "w-1", metadata={"annotations": annotations}, status=status))


def renew(plane, seconds, clock_error=0):
    now = f"{datetime.fromtimestamp(time.time() + clock_error, UTC):%FT%T.%fZ}"
    spec = {"renewTime": now, "leaseDurationSeconds": seconds}
    plane.api.apply(resource("Lease", "w-1", LEASES, spec=spec))


@contextlib.contextmanager
def living_kubelet(plane, clock_error):
    def run():
        while not is_over.wait(0.2):
            renew(plane, 40, clock_error)

    renew(plane, 40, clock_error)
    is_over, thread = threading.Event(), threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@pytest.mark.parametrize(
    ("ready", "clock_error"), [("True", 0), ("False", 0), ("Unknown", 0), ("True", -3600)]
)
def test_a_node_whose_kubelet_renews_its_lease_is_not_stale(plane, api, ready, clock_error):
    add_node(plane, ready)
    with living_kubelet(plane, clock_error):
        assert kubelets.delete_stale_nodes(NODE_VMS) == []
        assert "w-1" not in [node["name"] for node in owned_nodes.blank(LAB, NODE_VMS["vms"])]


@pytest.mark.parametrize(
    ("ready", "vm", "deleted"),
    [("True", "old", ["w-1"]), ("Unknown", "old", ["w-1"]), ("Unknown", "new", [])],
)
def test_a_silent_node_goes_only_if_it_is_an_earlier_vms(plane, api, ready, vm, deleted):
    add_node(plane, ready, vm)
    renew(plane, seconds=1, clock_error=-5)
    assert kubelets.delete_stale_nodes(NODE_VMS) == deleted
    assert bool(plane.api.get("Node", "w-1")) != bool(deleted)


@pytest.mark.parametrize(("reports", "joining"), [("old", []), ("new", ["w-1"])])
def test_a_running_vm_with_another_uuid_does_not_count_as_replaced(plane, api, reports, joining):
    with state.changing() as saved:
        saved.is_installed = True
    add_node(plane, reports=reports)
    with living_kubelet(plane, clock_error=0):
        membership = recovery.membership(NODE_VMS)
    assert (membership["blank"], membership["joining"]) == ([], joining)


def test_a_node_that_has_changed_since_it_was_judged_stays(plane, api):
    add_node(plane)
    judged = plane.api.get("Node", "w-1")
    plane.api.patch("Node", "w-1", {"metadata": {"labels": {"taken": "over"}}})
    assert not owned_nodes.delete_unchanged(api, judged)
    assert plane.api.get("Node", "w-1")


def test_a_kubelet_is_owed_a_restart_from_its_nodes_deletion_until_it_has_registered(plane, api):
    def unregistered():
        return kubelets.registrations(NODE_VMS)["unregistered"]

    add_node(plane)
    taken_over = {"lab": LAB, "name": "w-1", "vm": "new"}
    kubelets.delete_foreign_node(taken_over | {"chassis_id": "another"})
    assert (bool(plane.api.get("Node", "w-1")), unregistered()) == (True, [])
    kubelets.delete_foreign_node(taken_over | {"chassis_id": "old"})
    assert (bool(plane.api.get("Node", "w-1")), unregistered()) == (False, ["w-1"])
    add_node(plane)
    assert unregistered() == []
    api.delete(f"{kube.NODES}/w-1")  # by hand
    assert unregistered() == []


def test_a_removed_worker_is_owed_a_restart_only_while_it_has_the_same_vm(api):
    with state.changing() as saved:
        saved.members = {"w-1": "old", "w-2": "other"}
    deleted_nodes.remember_removal(api, "w-1", "old")
    assert state.load().members == {"w-2": "other"}
    assert deleted_nodes.unregistered(api, {}, {"w-1": "new"}) == []
    assert deleted_nodes.unregistered(api, {}, {}) == []
    assert deleted_nodes.unregistered(api, {}, {"w-1": "old"}) == ["w-1"]
