"""The deployed plan, and the edits that it does not have yet."""

import pytest

from okd_infra.state import pending
from okd_infra.state.resolve import StoredPlan, resolve
from tests.stacks import plan_of, settings
from tests.state.test_edits import edited, recorded

POOL = "workers.a: {count: 2, firstIp: 192.168.7.61}"


def test_a_stored_plan_has_all_the_choices_of_its_history():
    first = recorded(plan_of("proxmox.hosts: [b], finish.nfs: true, workers.a.count: 1"))
    changes = "proxmox.hosts: [a, b], workers: {a: {count: 1}, i: {count: 2, infra: true}}"
    plan = edited(first, changes)
    back = resolve(StoredPlan.of(plan))
    assert back.machines == plan.machines != plan_of(changes).machines
    assert back.ingress_backends == plan.ingress_backends != plan_of(changes).ingress_backends
    assert StoredPlan.of(edited(recorded(plan, first), changes)) == StoredPlan.of(plan)


def test_an_unfinished_update_adds_the_machines_that_it_made_and_takes_none_away():
    applied = StoredPlan.of(plan_of(POOL))
    begun = StoredPlan.of(plan_of("workers.b: {count: 2, firstIp: 192.168.7.71}"))
    plan = resolve(applied, begun, {"192.168.7.21", "192.168.7.71"})
    assert [worker.name for worker in plan.workers] == ["a-1", "a-2", "b-1"]


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        (POOL, []),
        (f"{POOL}, proxmox.bridge: vmbr0, proxmoxToken: a", []),
        (f"{POOL}, workers.a.count: 3, bootstrap: false", ["bootstrap", "workers.a.count"]),
        ("", ["workers.a"]),
        (f"{POOL}, helper.memroy: 8G", ["helper.memroy"]),
    ],
)
def test_edits_that_wait_are_named_and_change_nothing(changes, keys):
    applied = StoredPlan.of(plan_of(POOL))
    deployed, waiting = pending.compare(applied, settings(changes))
    assert waiting == keys
    assert resolve(deployed).machines == resolve(applied).machines


def test_a_new_way_to_reach_the_cluster_holds_at_once():
    applied = StoredPlan.of(plan_of("helper.jumpHost: me@gone.test"))
    deployed, waiting = pending.compare(applied, settings("proxmox.endpoint: moved.test"))
    now = resolve(deployed).settings
    assert (now.proxmox.endpoint, now.helper.jump_host) == ("https://moved.test:8006/", None)
    assert waiting == []
