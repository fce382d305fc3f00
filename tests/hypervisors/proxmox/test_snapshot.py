"""The task behind finish.snapshot."""

import pytest

from okd_infra.reconcile import converge


@pytest.fixture
def lab(make_lab):
    lab = make_lab("bootstrap: false")
    lab.create_own_vms()
    for node in lab.plan.nodes:
        lab.server.vm(node.vm_id).configure({"scsi0": "local-lvm:1"})
    return lab


def snapshots(lab):
    return [list(lab.server.vm(node.vm_id).snapshots) for node in lab.plan.nodes]


def test_each_node_gets_one(lab):
    assert converge.take_snapshot(lab.access) == ""
    assert snapshots(lab) == [["clean-install"]] * 3


def test_none_is_taken_unless_every_node_can_have_one(lab):
    lab.server.vm(lab.plan.nodes[-1].vm_id).configure({"scsi1": "local:1"})
    assert "the storage of control-plane-3" in converge.take_snapshot(lab.access)
    assert snapshots(lab) == [[], [], []]


def test_none_is_taken_while_a_pvc_disk_is_attached(lab):
    node = lab.plan.nodes[1]
    disk = lab.server.storages["local-lvm"].allocate(node.host, 9999, 1 << 30, None, name="pvc-1")
    lab.server.vm(node.vm_id).configure({"scsi1": f"{disk.id},backup=0"})
    assert "PVCs' disks on control-plane-2" in converge.take_snapshot(lab.access)
    assert snapshots(lab) == [[], [], []]
