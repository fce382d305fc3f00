"""The pure decisions of drain-host, resume-host and doctor's check of the hosts."""

import pytest

from okd_infra.hypervisors.datacenter import Capacity, Mobility, Votes
from okd_infra.operations import hosts_costs, hosts_plan
from okd_infra.operations.hosts_costs import Health
from okd_infra.operations.hosts_plan import Placement
from okd_infra.operations.hosts_report import host_loss
from tests.stacks import example_plan, plan_of

PLAN = plan_of(
    "proxmox.hosts: [a, b, c], cluster.installer: agent, workers.compute.count: 2, "
    "helper.count: 2, loadBalancer.vip: 192.168.7.250"
)
PLACES = {"helper": "a", "helper-2": "b", "compute-1": "a", "compute-2": "c"}
PLACES |= {"control-plane-1": "a", "control-plane-2": "b", "control-plane-3": "c"}
PLENTY, MOVABLE = Capacity(10_000, {"lvm": 100}), Mobility(Capacity(1000))
THREE = Votes(dict.fromkeys("abc", 1))


def leaving(mobility=MOVABLE, free=None, drains=None, copies_disks=False):
    placement = Placement(PLAN, PLACES, set(PLACES), drains or {})
    moves = hosts_plan.leaving(
        placement,
        "a",
        dict.fromkeys(PLACES, mobility),
        free or dict.fromkeys("abc", PLENTY),
        copies_disks=copies_disks,
    )
    targets = {each.machine.name: each.target for each in moves.migrations}
    return targets, [each.machine.name for each in moves.unmoved], moves


def said(moves):
    return "\n".join(hosts_plan.describe_drain(moves, set()))


def test_peers_are_kept_apart_where_possible_and_named_where_not():
    targets, _, moves = leaving()
    assert targets["helper"] == "c"
    assert "both helpers" not in said(moves)
    assert "b then has several etcd members: control-plane-1, control-plane-2" in said(moves)
    assert "b then has both helpers" in said(leaving(free={"b": PLENTY})[2])
    targets, _, moves = leaving(free=dict.fromkeys("abc", PLENTY) | {"spare": Capacity(1000)})
    assert (targets["helper"], targets["control-plane-1"]) == ("c", "spare")
    assert "warning" not in said(moves)


def test_memory_is_counted_once_and_workers_get_it_last():
    targets, stopped, moves = leaving(free={"b": Capacity(1500), "c": Capacity(1500)})
    assert (targets, stopped) == ({"helper": "c", "control-plane-1": "b"}, ["compute-1"])
    assert "b can spare 500 MiB of memory, and the VM has 1000 MiB" in said(moves)


def test_workers_stop_first_and_the_helper_last_and_a_fix_is_given_once():
    _, stopped, moves = leaving(Mobility(obstacle="no privilege", fix="grant it"))
    assert stopped == ["compute-1", "control-plane-1", "helper"]
    assert said(moves).count("grant it") == 1


def test_local_disks_are_copied_only_on_request_and_where_they_fit():
    local = Mobility(Capacity(1000, {"lvm": 60}))
    targets, _, moves = leaving(local)
    assert targets == {}
    assert "add --copy-disks" in said(moves)
    _, stopped, moves = leaving(local, copies_disks=True)
    assert stopped == ["compute-1"]
    assert "copies 60 GiB" in said(moves)
    assert "c lacks 60 GiB on lvm" in said(moves)


def test_no_vm_goes_to_a_drained_barred_or_older_host():
    assert set(leaving(drains={"helper-2": ("b",)})[0].values()) == {"c"}
    targets, _, moves = leaving(Mobility(barred={"b": "is odd"}, older_hosts=frozenset("c")))
    assert targets == {}
    assert "b is odd; c runs an older Proxmox VE" in said(moves)


def test_the_way_back_leaves_memory_for_the_vms_that_are_started():
    drains = dict.fromkeys(["helper", "control-plane-1"], ("a",))
    placement = Placement(PLAN, PLACES | {"helper": "c"}, {"helper"}, drains)
    mobility = {"helper": Mobility(Capacity(1000), older_hosts=frozenset("a"))}
    for spare, returning in ((1000, 1), (999, 0)):
        free = Capacity(PLAN.control_plane[0].memory_mib + spare)
        moves = hosts_plan.returning(placement, "a", mobility, free)
        assert (len(moves.migrations), len(moves.unmoved)) == (returning, 1 - returning)


@pytest.mark.parametrize(
    ("stopping", "health", "costs"),
    [
        ("helper control-plane-1 compute-1", Health(), []),
        ("control-plane-1 control-plane-2", Health(), ["etcd-quorum"]),
        ("control-plane-1", Health(frozenset({"control-plane-3"})), ["etcd-quorum"]),
        ("control-plane-1", Health(etcd_problem="Progressing"), ["etcd-quorum"]),
        ("compute-1", Health(frozenset({"control-plane-3"}), etcd_problem="Degraded"), []),
        ("compute-1", Health(api_error="no answer"), ["etcd-quorum"]),
        ("helper-2", Health(frozenset({"helper"})), ["helper"]),
        ("helper", Health(uses_nfs=True), ["nfs"]),
        ("helper-2", Health(uses_nfs=True), []),
        ("compute-1", Health(frozenset({"compute-2"})), ["ingress"]),
        ("compute-1", Health(pvcs={"compute-1": ["a/db"], "compute-2": ["b/db"]}), ["a/db"]),
    ],
)
def test_what_stopping_machines_costs(stopping, health, costs):
    found = hosts_costs.of_machines(PLAN, health, set(stopping.split()))
    assert [cost.name for cost in found] == costs


@pytest.mark.parametrize(
    ("votes", "up", "is_lost"),
    [
        (Votes({"a": 1}), "a", False),
        (Votes({"a": 1, "b": 1}), "ab", True),
        (Votes({"a": 1, "b": 1}, tie_breaker=1), "ab", False),
        (Votes({"a": 1, "b": 2}), "ab", False),
        (THREE, "abc", False),
        (THREE, "ab", True),
    ],
)
def test_proxmoxs_own_quorum(votes, up, is_lost):
    assert bool(hosts_costs.of_host(votes, "a", set(up))) == is_lost


def test_no_drain_is_tried_that_a_disruption_budget_of_the_cluster_would_block():
    stopping = {"helper", "control-plane-1", "compute-1"}
    assert hosts_plan.evictable(PLAN, stopping, set()) == {"control-plane-1", "compute-1"}
    assert hosts_plan.evictable(PLAN, stopping, {"control-plane-2"}) == {"compute-1"}
    assert hosts_plan.evictable(PLAN, stopping, {"compute-2"}) == {"control-plane-1"}


def test_doctor_names_each_host_whose_loss_stops_the_cluster():
    assert [finding.level for finding in host_loss(PLAN, PLACES, THREE)] == ["ok"]
    moved = PLACES | {"helper": "b", "control-plane-1": "c"}
    b, c = host_loss(PLAN, moved, THREE)
    assert b.message.startswith("losing b would stop the cluster: no helper is left for DNS")
    assert c.message == (
        "losing c would stop the cluster: "
        "etcd and the API stop without control-plane-1, control-plane-3 (1 of 3 members left)"
    )


def test_doctor_does_not_warn_about_the_only_host():
    plan = example_plan("minimal")
    [finding] = host_loss(plan, {vm.name: vm.host for vm in plan.vms}, Votes({"pve": 1}))
    assert finding.level == "ok"
    assert "would stop the cluster" in finding.message


def test_doctor_names_no_proxmox_quorum_where_no_host_votes():
    plan = example_plan("minimal")
    [finding] = host_loss(plan, {vm.name: vm.host for vm in plan.vms}, Votes({}))
    assert "Proxmox" not in finding.message
