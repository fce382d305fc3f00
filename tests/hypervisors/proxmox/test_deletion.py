"""The steps that delete VMs, or let the provider delete one."""

import json

import pytest

from okd_infra.engine.state_file import StateFile, secret
from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Owner, OwnerTag, is_image_of, is_iso_of
from okd_infra.hypervisors.proxmox import guards
from okd_infra.live.steps import run as run_step

TAG = "okd-okd-63f767"


def owned_by(owner_id):
    return OwnerTag(Owner(owner_id, "infra/lab", "cluster"), "node/a", "192.168.7.31").added_to("")


@pytest.fixture
def lab(make_lab):
    lab = make_lab()
    lab.request = {"proxmox": lab.access.hypervisor.login, "owner": "ours", "tag": TAG}
    lab.vm = lab.server.add_foreign_vm(500, "okd-a", tags=TAG, description=owned_by("ours"))
    return lab


def test_a_destroy_deletes_the_planned_vms_that_are_ours_and_no_copy(lab, monkeypatch):
    add = lab.server.add_foreign_vm
    add(501, "okd-b", tags=TAG, description="The owner tag was erased.")
    add(502, "okd-c", tags=TAG, description=owned_by("twin"))
    add(503, "okd-d")
    add(504, "okd-left", tags=TAG, description=owned_by("ours"))
    add(900, "copy", tags=TAG, description=owned_by("ours"))
    earlier = run_step("note-vms", lab.request | {"vms": {"504": "okd-left"}})
    monkeypatch.setenv("PULUMI_COMMAND_STDOUT", json.dumps(earlier))
    names = {str(500 + number): f"okd-{letter}" for number, letter in enumerate("abcd")}
    run_step("delete-vms", lab.request | {"vms": names})
    assert lab.server.vm_names == ["copy", "okd-c", "okd-d"]


@pytest.mark.parametrize("step", ["guard-vm", "delete-vms"])
@pytest.mark.parametrize("obstacle", [{"lock": "backup"}, {"protection": "1"}])
def test_a_vm_that_proxmox_would_not_delete_runs_on_and_the_fix_works(lab, step, obstacle):
    request = lab.request | {"vm_id": 500, "name": "okd-a", "uuid": "", "vms": {"500": "okd-a"}}
    lab.vm.config |= obstacle
    with pytest.raises(UserError, match="okd-a stays") as refusal:
        run_step(step, request)
    assert lab.vm.running
    lab.server.shell("qm " + str(refusal.value).rpartition("qm ")[2])
    run_step(step, request)
    assert lab.server.vm_names == (["okd-a"] if step == "guard-vm" else [])


@pytest.mark.parametrize(("step", "disks"), [("guard-vm", 2), ("delete-vms", {"500": 2})])
def test_a_disk_that_the_user_attached_keeps_its_vm_and_the_fix_works(lab, step, disks):
    request = lab.request | {"vm_id": 500, "name": "okd-a", "uuid": "", "vms": {"500": "okd-a"}}
    like_ours = "discard=on,iothread=1,ssd=1"
    lab.vm.config |= {
        "scsi0": f"local-lvm:vm-500-disk-0,{like_ours}",
        "scsi1": f"local-lvm:vm-500-disk-1,{like_ours}",
        "scsi2": f"local-lvm:vm-500-disk-2,{like_ours}",
        "scsi3": "local-lvm:vm-9999-pvc-1",
        "sata0": "local:500/vm-500-disk-0.qcow2",
    }
    with pytest.raises(UserError, match=r"did not make: sata0, scsi2\n") as refusal:
        run_step(step, request | {"disks": disks})
    assert lab.vm.running
    lab.server.shell("qm " + str(refusal.value).rpartition("qm ")[2])
    run_step(step, request | {"disks": disks})
    assert lab.server.vm_names == (["okd-a"] if step == "guard-vm" else [])


def test_every_disk_but_the_first_may_hold_data(lab):
    lab.vm.config |= {
        "scsi0": "lvm:boot,size=120G",
        "efidisk0": "lvm:efi",
        "ide2": "none,media=cdrom",
        "scsi1": "lvm:vm-500-cloudinit,media=cdrom",
        "sata0": "lvm:a,size=1G",
        "unused0": "lvm:b",
    }
    request = lab.request | {"vm_id": 500, "retire": {"name": "a"}}
    assert guards.data_disks(request) == ["sata0 (lvm:a)", "unused0 (lvm:b)"]


def test_only_files_with_our_whole_names_are_ours():
    endings = "agent.iso", "join-a-1.iso", "agent.iso.bak", "notes.iso"
    assert [is_iso_of(TAG, f"{TAG}-{end}") for end in endings] == [True, True, False, False]
    endings = "pve-0123abcd.qcow2", "pve-0123abcd-0a1b2c3d.qcow2", "pve-0123abcd-copy.qcow2"
    assert [is_image_of(TAG, f"{TAG}-{end}") for end in endings] == [True, True, False]


@pytest.mark.parametrize("has_sweep", [True, False])
def test_a_vm_that_repair_takes_back_is_deleted_once_in_a_destroy(lab, has_sweep):
    request = json.dumps(lab.request | {"vm_id": 500, "uuid": ""})
    provider = {"urn": "stack::cluster-proxmox", "type": "pulumi:providers:proxmoxve", "id": "1"}
    sweep = {
        "urn": "sweep",
        "type": "command",
        "inputs": {"delete": "delete-vms"},
        "dependencies": ["check-hosts", f"{TAG}-lifetime"],
    }
    guard = {
        "urn": "urn:pulumi:lab::infra::OkdNode::cluster-node-a-guard",
        "type": "command",
        "parent": "urn:pulumi:lab::infra::OkdNode::cluster-node-a",
        "inputs": {"delete": "guard-vm", "stdin": secret(request)},
        "dependencies": ["sweep"] if has_sweep else [],
    }
    resources = [provider, sweep, guard] if has_sweep else [provider, guard]
    state = StateFile("lab", {"deployment": {"resources": resources}})
    [repair] = lab.access.hypervisor.repair_state(state)
    assert repair.done == "took okd-a back into the state"
    vm = state.vm_of(guard["parent"])
    assert vm.get("deletedWith") == (f"{TAG}-lifetime" if has_sweep else None)
    assert vm["inputs"]["deleteUnreferencedDisksOnDestroy"] is False
