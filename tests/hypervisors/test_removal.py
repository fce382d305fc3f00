"""What an update refuses to remove, by the record, the VMs and the cluster."""

import pytest

from okd_infra.hypervisors import removal
from okd_infra.hypervisors.owner_tags import Guest, Owner, OwnerTag
from okd_infra.state import removals
from tests.stacks import plan_of
from tests.state.test_edits import recorded

OWNER = Owner("0a1b2c3d", "infra/lab", "cluster")
DATA = "workers.data: {count: %d, extraDisks: [{size: 8GiB}], deleteData: %s}"
PLAIN = "workers.data.count: %d"
NO_VOLUMES = {"claims": {}, "reachable": []}
DRIVERS = "zfs:vm-9999-pvc-1234,size=1G"


def guest_of(plan, name, vm_id=None, **disks):
    machine = plan.machine(name)
    description = OwnerTag(OWNER, f"node/{name}", str(machine.ip)).added_to("")
    return Guest(
        vm_id or machine.vm_id,
        plan.vm_name(machine),
        description=description,
        mac=machine.mac,
        disks={"scsi0": "lvm:boot", **disks},
    )


def refusals(plan, record, *guests, volumes=NO_VOLUMES):
    leaving = removal.leaving(plan, record, OWNER.id, {guest.vm_id: guest for guest in guests})
    found = removals.problems(plan, removals.without_consent(plan, record, leaving), volumes)
    return "\n".join(map(str, found))


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (DATA % (2, False), DATA % (1, False), "okd-infra:workers.data.deleteData true"),
        (DATA % (2, True), DATA % (1, False), "data-2 has the disks extraDisks[0] (8 GiB)"),
        (DATA % (1, False), "", "list it as data: {count: 0, deleteData: true}"),
        (DATA % (1, False), "workers.db: {count: 1, deleteData: true}", "data-1 has the disks"),
        (DATA % (2, False), DATA % (1, True), ""),
        (DATA % (1, False), "workers.data: {count: 0, deleteData: true}", ""),
        (DATA % (1, True), "", ""),
        (DATA % (1, False), DATA % (2, False), ""),
        (PLAIN % 2, "", ""),
    ],
)
def test_a_worker_with_extra_disks_leaves_only_with_consent(before, after, said):
    record = recorded(plan_of(before))
    found = refusals(plan_of(after, record.history), record)
    assert said in found
    assert bool(found) == bool(said)


@pytest.mark.parametrize(
    ("disks", "volumes", "said"),
    [
        ({"unused0": "lvm:vm-1-disk-1"}, NO_VOLUMES, "disks unused0 (lvm:vm-1-disk-1)"),
        ({"virtio3": "/dev/sdb,size=1T"}, None, "disks virtio3 (/dev/sdb)"),
        ({}, NO_VOLUMES | {"claims": {"data-1": ["shop/db"]}}, "can reach the PVCs shop/db"),
        ({"scsi1": DRIVERS}, NO_VOLUMES, "disks scsi1 (zfs:vm-9999-pvc-1234)"),
        ({"scsi1": DRIVERS}, NO_VOLUMES | {"reachable": ["pvc-1234"]}, ""),
        ({"scsi1": DRIVERS}, None, ""),  # its guard decides
    ],
)
def test_the_vm_and_the_cluster_tell_what_the_record_cannot(disks, volumes, said):
    record = recorded(before := plan_of(PLAIN % 1))
    found = refusals(plan_of(""), record, guest_of(before, "data-1", **disks), volumes=volumes)
    assert said in found
    assert bool(found) == bool(said)


def test_a_worker_of_an_unfinished_update_counts_and_a_copy_of_it_does_not():
    before = plan_of("workers.data.nodes: [{name: big}]")
    worker = guest_of(before, "big", scsi1="lvm:data")
    assert "big has the disks scsi1" in refusals(plan_of(""), None, worker)
    assert not refusals(plan_of("workers.data: {count: 0, deleteData: true}"), None, worker)
    assert not refusals(plan_of(""), None, guest_of(before, "big", 777, scsi1="lvm:data"))


@pytest.mark.parametrize(
    ("edit", "name", "is_refused"),
    [
        ("bootstrap: false", "bootstrap", True),
        ("helper.os: rocky", "helper", True),
        ("helper.ip: 192.168.7.11", "helper", True),
        ("helper.name: bastion", "helper", True),  # its MAC follows from its name
        ("helper.cores: 4", "helper", False),
    ],
)
def test_no_other_vm_takes_a_disk_that_was_attached_by_hand(edit, name, is_refused):
    record = recorded(before := plan_of(""))
    plan = plan_of(edit, record.history)
    assert (
        "move those disks" in refusals(plan, record, guest_of(before, name, scsi5="a:b"))
    ) is is_refused
    assert not refusals(plan, record, guest_of(before, name))
