"""What a migration changes in the plan, and what it must not."""

from dataclasses import replace

import pytest

from okd_infra.render import nodes
from okd_infra.state import edits, moves
from okd_infra.state.changes import changes
from okd_infra.state.facts import helper_seed
from okd_infra.state.record import Record, ReinstallState
from okd_infra.state.resolve import StoredPlan
from tests.stacks import plan_of
from tests.state.test_edits import edited, recorded

HOSTS = "proxmox.hosts: [a, b, c], storage.fast: {proxmox: ceph}"
PINNED = f"{HOSTS}, workers.w.nodes: [{{name: w, ip: 192.168.7.61, host: a}}]"


def update(record, settings, saved={}, **places):  # noqa: B006
    """The record and the plan of an update that finds these VMs elsewhere."""
    plan = edited(record, settings)
    hosts = {vm.vm_id: vm.current_host for vm in record.applied_plan().vms}
    hosts |= {plan.machine(name).vm_id: host for name, host in places.items()}
    record = moves.noted(record, plan, {key: host for key, host in hosts.items() if host}, saved)
    return record, replace(plan, history=record.history)


def finished(plan):
    return Record.parse(recorded(plan).text())


def seed(plan):
    return helper_seed(plan, plan.helpers[0], "")


def warnings(record, plan):
    return {p.key: p.message for p in edits.review(plan, "", record) if "host" in p.key}


def test_a_node_without_a_host_setting_follows_there_and_back():
    name, record = "control-plane-1", recorded(plan_of(HOSTS))
    for host in ("c", "a"):
        record, plan = update(record, HOSTS, **{name: host})
        assert nodes.metadata(plan)[name]["labels"]["topology.kubernetes.io/zone"] == host
        assert (plan.machine(name).host, plan.machine(name).moved_to) == (host, host)
        [change] = (each for each in changes(record, plan) if each.machines)
        assert change.effects == (f"Follows the migration of {name}. No VM changes.",)
        record = finished(plan)
        assert StoredPlan.of(update(record, HOSTS)[1]) == StoredPlan.of(plan)


def test_a_host_setting_is_warned_of_until_it_is_true_and_a_lost_vm_returns_to_it():
    record, plan = update(recorded(plan_of(PINNED)), PINNED, w="b")
    assert plan.machine("w").summary()["host"] == "b"
    assert list(warnings(record, plan).values()) == ["is a, but pulumi up does not move w from b"]
    assert warnings(*update(finished(plan), PINNED.replace("host: a", "host: b"))) == {}
    assert update(finished(plan), PINNED, w=None)[1].machine("w").current_host == "a"


@pytest.mark.parametrize("edit", ["", "helper.host: b", "proxmox.hosts: [b, c]"])
def test_a_helper_keeps_its_vm_when_the_stack_file_follows_it(edit):
    first, settings = plan_of(HOSTS), f"{HOSTS}, {edit}"
    _, plan = update(recorded(first), settings, helper="b")
    assert (seed(plan), plan.helpers[0].current_host) == (seed(first), "b")
    record = finished(plan)
    assert seed(update(record, settings)[1]) == seed(first)
    assert seed(update(record, settings, helper=None)[1]) == seed(first)
    assert seed(replace(plan, history=ReinstallState.of(plan, record).history)) == seed(first)


def test_a_helper_is_replaced_once_to_get_to_a_host_that_it_is_not_on():
    first, settings = plan_of(HOSTS), f"{HOSTS}, helper.host: c"
    record = recorded(first)
    _, plan = update(record, settings, helper="b")
    assert (seed(plan) != seed(first), plan.helpers[0].current_host) == (True, "c")
    helper = plan.helpers[0]
    saved = {helper.vm_id: moves.SavedVm("c", helper_seed(plan, helper, record.keys.serial_key))}
    assert seed(update(record, settings, saved, helper="c")[1]) == seed(plan)


def test_a_helpers_origin_is_found_from_its_serial_number():
    plan = plan_of(f"{HOSTS}, helper.host: b")
    found = moves.origins_of(plan, {"helper": seed(plan_of(HOSTS))}, "", "abc")
    assert found == {str(plan.helpers[0].vm_id): "a"}
    assert moves.origins_of(plan, {"helper": seed(plan)}, "", "abc") == {}


def test_a_vm_that_the_state_has_elsewhere_has_moved():
    record = recorded(plan_of(PINNED))
    saved = {record.machines["w"]["vmId"]: moves.SavedVm("b", "")}
    assert update(record, PINNED, saved)[1].machine("w").moved_to == "a"
    assert moves.edits_vms(record, edited(record, f"{PINNED}, workers.w.cores: 7"))
    assert not moves.edits_vms(record, edited(record, f"{PINNED}, dns.forwarders: [9.9.9.9]"))
