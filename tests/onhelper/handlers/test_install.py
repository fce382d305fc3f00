"""What the install step decides in each state of the cluster."""

from types import SimpleNamespace

import pytest

from okd_infra.onhelper.cluster import kube, leases, owned_nodes
from okd_infra.onhelper.handlers.install import decide
from okd_infra.onhelper.host import state
from okd_infra.onhelper.host.state import State
from okd_infra.onhelper.protocol import ClusterView
from okd_infra.render import requests
from tests.stacks import plan_of

PLAN = plan_of("workers.w: {count: 1, firstIp: 192.168.7.61}")
REQUEST = requests.install(PLAN, {node.name: "vm" for node in PLAN.nodes}, [])
MASTERS = {node.name: "vm" for node in PLAN.control_plane}
FIRST = State()
GROWING = State(is_installed=True, members=MASTERS)
GROWN = State(is_installed=True, members=MASTERS | {"w-1": "vm"})
NEW_HELPER = State(is_installed=True, members=None)


def node(vm="vm", *, is_joining=False):
    vm_annotation = {"okd-infra/vm": vm} if vm else {}
    return {
        "metadata": {
            "annotations": vm_annotation | ({"okd-infra/joining": ""} if is_joining else {})
        }
    }


def decision(saved, workers, unready=(), replaced=(), **view):
    nodes = {name: node() for name in MASTERS} | workers
    problems = {name: "not Ready" if name in unready else None for name in nodes}
    cluster = ClusterView(**{"is_bootstrapped": True, "nodes": problems} | view)
    return decide(REQUEST, saved, cluster, nodes, set(replaced))


def offered(found):
    return [node["name"] for node in found.offered]


@pytest.mark.parametrize(
    "trouble",
    [
        {"unready": ["control-plane-2"]},
        {"unserved": ["control-plane-2"]},
        {"operators": {"dns": "Degraded"}},
        {"rollouts": {"cluster version": "Progressing"}},
        {"is_bootstrapped": False},
    ],
)
def test_any_trouble_holds_up_an_install_but_no_later_edit(trouble):
    assert decision(FIRST, {"w-1": node()}).is_done
    assert not decision(FIRST, {"w-1": node()}, **trouble).is_done
    assert decision(GROWN, {"w-1": node()}, **trouble).is_done
    assert decision(NEW_HELPER, {"w-1": node()}, **trouble).is_done


@pytest.mark.parametrize("saved", [FIRST, GROWING, NEW_HELPER])
def test_a_worker_is_offered_then_awaited_until_it_is_ready_and_served(saved):
    stages = [
        decision(saved, {}),
        decision(saved, {"w-1": node(None)}, unready=["w-1"]),
        decision(saved, {"w-1": node(is_joining=True)}, unserved=["w-1"]),
        decision(saved, {"w-1": node(is_joining=True)}),
    ]
    assert [offered(stage) for stage in stages] == [["w-1"], [], [], []]
    assert [stage.awaited for stage in stages] == [{"w-1"}, {"w-1"}, {"w-1"}, set()]
    assert [stage.may_move_routers for stage in stages] == [False, False, True, True]
    assert [stage.is_done for stage in stages] == [False, False, False, True]


@pytest.mark.parametrize("saved", [FIRST, GROWING, NEW_HELPER])
def test_an_earlier_vms_node_goes_although_it_is_ready_and_the_helper_never_noted_it(saved):
    found = decision(saved, {"w-1": node("earlier")}, replaced={"w-1"})
    assert (found.obsolete, offered(found)) == ({"w-1"}, ["w-1"])
    assert not found.may_move_routers and not found.is_done


def test_a_deleted_node_is_awaited_only_if_its_vm_is_new():
    assert decision(GROWN, {}).is_done
    assert decision(State(is_installed=True, members={"w-1": "earlier"}), {}).awaited == {"w-1"}


def test_only_nodes_with_our_annotation_are_deleted_when_they_are_not_planned():
    found = decision(GROWN, {"w-1": node(), "w-2": node(), "foreign": node(None)})
    assert found.obsolete == {"w-2"}


def test_only_a_valid_csr_is_waited_for():
    assert not decision(GROWN, {"w-1": node()}, pending=[["csr-1", "w-1", None]]).is_done
    assert decision(GROWN, {"w-1": node()}, pending=[["csr-1", "x", "it is odd"]]).is_done


def test_the_bootstrap_node_is_offered_until_its_work_is_done():
    assert offered(decision(FIRST, {}, is_bootstrapped=False)) == ["bootstrap", "w-1"]


@pytest.mark.parametrize(
    ("noted", "in_cluster", "is_blank"),
    [
        pytest.param(None, "vm", False, id="joined unnoted"),
        pytest.param(None, "earlier", True, id="joined unnoted, and made again"),
        pytest.param("earlier", "vm", False, id="the note is old"),
        pytest.param(None, None, True, id="never joined"),
        pytest.param("vm", None, False, id="its Node is deleted"),
        pytest.param("earlier", None, True, id="its Node is deleted, and it is made again"),
    ],
)
def test_the_clusters_node_takes_precedence_over_the_helpers_record(
    helper, monkeypatch, noted, in_cluster, is_blank
):
    with state.changing() as saved:
        saved.members = MASTERS | ({"w-1": noted} if noted else {})
    monkeypatch.setattr(kube, "client", lambda _: SimpleNamespace(answers=lambda: True))
    monkeypatch.setattr(leases, "silent", lambda _api, _lab, names, _nodes: set(names))
    nodes = {"w-1": node(in_cluster)} if in_cluster else {}
    monkeypatch.setattr(owned_nodes, "by_name", lambda *_: nodes)
    blank = owned_nodes.blank(REQUEST["lab"], REQUEST["vms"])
    assert [node["name"] for node in blank] == (["w-1"] if is_blank else [])
