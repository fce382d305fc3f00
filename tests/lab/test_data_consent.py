"""A worker's data goes only with `deleteData`, however its VM comes to be deleted."""

import re

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
DISKS = [{"size": "8GiB"}]
POOLS = {"data": {"count": 1, "extraDisks": DISKS}, "app": {"count": 2}}
NAMED_DISK = "data-1 has the disks scsi1 (local-lvm:vm-"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    changes = {"controlPlane.count": 1, "workers": POOLS}
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), changes) as lab:
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        yield lab


def bind(lab, name, *nodes):
    """A claim whose local volume only these nodes reach."""
    on_nodes = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]
    }
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    volume = common | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/var/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_nodes]}},
    }
    claim = common | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    api = lab.okd.api
    api.create(resource("PersistentVolume", name, spec=volume))
    api.create(resource("PersistentVolumeClaim", name, "default", spec=claim))
    wait_until(lambda: api.get("PersistentVolume", name)["status"]["phase"] == "Bound", name, 60)


def assert_none_is_cordoned(lab):
    assert not [node for node in lab.okd.api.list("Node") if node["spec"].get("unschedulable")]


def test_a_removal_or_a_rename_is_refused_at_preview_with_disks_and_claims(lab):
    bind(lab, "database", "data-1")
    with lab.no_vm_touched():
        with lab.edited({"workers.data": None, "workers.db": POOLS["data"]}):
            output = lab.refusal()
        assert NAMED_DISK in output
        assert "the last node that can reach the PVCs default/database" in output
        with lab.edited({"workers.data.count": 0}):
            assert NAMED_DISK in lab.failed_up()
            assert NAMED_DISK in lab.failed_up("--target", "**data-1**", "--target-dependents")


def test_so_is_a_replacement_and_a_targeted_destroy(lab):
    urn, before = lab.urn("cluster-node-data-1-vm"), lab.vm("data-1")
    with lab.no_vm_touched():
        output = lab.failed_up("--replace", urn)
        assert NAMED_DISK in output
        assert "default/database" in output
        assert lab.urn("cluster-node-data-1-guard")
        targeted = "destroy", "--skip-preview", "--target", urn, "--target-dependents"
        output = lab.pulumi(*targeted, check=False)
    # An old engine takes any destroy for a whole one: it skips the hook, and only forgets the VM.
    assert NAMED_DISK in output or not output.returncode, output
    assert_none_is_cordoned(lab)
    lab.up()
    assert lab.vm("data-1") is before
    assert lab.urn("cluster-node-data-1-guard")


def test_a_disk_attached_by_hand_is_neither_resized_nor_deleted(lab):
    vm = lab.vm("app-2")
    vm.configure({"scsi1": "local-lvm:2,discard=on,iothread=1,ssd=1"})
    with lab.edited({"workers.app.count": 1}):
        assert "app-2 has the disks scsi1" in lab.refusal()
    lab.edit("workers.app.extraDisks", DISKS)
    lab.up()
    assert {slot: disk.size >> 30 for slot, disk in vm.disks.items()} == {
        "scsi0": 120,
        "scsi1": 2,
        "scsi2": 8,
    }


def test_the_printed_fixes_let_the_data_go_in_one_update(lab):
    lab.pulumi("config", "set", "--path", "okd-infra:workers.app.deleteData", "true")
    lab.expect_new_vms("app-2")
    lab.up("--replace", lab.urn("cluster-node-app-2-vm"))
    assert len(lab.vm("app-2").disks) == 2
    lab.edit("workers.data", {"count": 0, "deleteData": True})
    lab.edit("workers.app", None)  # its consent was applied before
    lab.up()
    assert lab.proxmox.vm_names == ["okd-control-plane-1", "okd-helper"]
    lab.assert_converged()


def test_a_destroy_needs_no_consent_but_leaves_a_disk_attached_by_hand(lab):
    lab.edit("workers.data", POOLS["data"])
    lab.expect_new_vms("data-1")
    lab.up()
    lab.vm("data-1").configure({"scsi5": "local-lvm:2"})
    output = lab.pulumi("destroy", "--skip-preview", check=False)
    assert "has disks that okd-infra did not make: scsi5" in output
    assert lab.proxmox.vm_names == ["okd-data-1"]
    lab.proxmox.shell(re.search("qm disk unlink .*", output)[0])
    lab.assert_destroy_leaves_nothing()
