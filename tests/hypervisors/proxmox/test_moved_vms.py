"""Edits and deletes of a VM that is not on the host that Pulumi's state has."""

import pytest

from okd_infra.hypervisors.proxmox import departures, guards, moved_vms
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.live.steps import run as run_step
from tests.stacks import plan_of

from .test_deletion import TAG, owned_by

POOL = "proxmox.hosts: [a, b], workers.w.count: 1"


@pytest.fixture
def lab(make_lab):
    lab = make_lab(POOL)
    lab.create_own_vms()
    lab.vm = lab.server.vm("okd-w-1")
    lab.vm.config["description"] = owned_by("ours")
    lab.vm.migrate("a" if lab.vm.host == "b" else "b")
    lab.request = {"proxmox": lab.access.hypervisor.login, "owner": "ours", "tag": TAG}
    return lab


def entry(lab, edit="", *, has_moved=True):
    plan = plan_of(f"{POOL}, {edit}")
    settings = moved_vms.request(plan, plan.machine("w-1")) | {"has_moved": has_moved}
    return {"w-1": {"vm_id": lab.vm.id, "uuid": "", "disks": [], **settings}}


def test_only_what_was_edited_is_changed_and_it_can_be_taken_back(lab):
    lab.server.pools.add("okd")
    lab.vm.config["memory"] = "1024"
    edit = "workers.w.cores: 7, workers.w.nics: [{bridge: vmbr0}], proxmox.pool: okd"
    guards.resize_disks(lab.request | {"vms": entry(lab, edit, has_moved=False)}, entry(lab))
    assert lab.server.actions(lab.vm.id) == ["migrate"]
    guards.resize_disks(lab.request | {"vms": entry(lab, edit)}, entry(lab))
    config = lab.vm.next_config
    assert (config["cores"], config["memory"], lab.vm.pool) == ("7", "1024", "okd")
    assert "net1" in config
    guards.resize_disks(lab.request | {"vms": entry(lab)}, entry(lab, edit))
    assert (lab.vm.next_config["cores"], "net1" in lab.vm.next_config) == ("2", False)


def test_a_guard_deletes_its_vm_wherever_it_is_but_only_if_it_was_made_to(lab):
    request = lab.request | {"vm_id": lab.vm.id, "name": "okd-w-1", "uuid": ""}
    run_step("guard-vm", request)
    assert lab.vm.running
    for _ in range(2):
        run_step("guard-vm", request | {"deletes": True})
        assert "okd-w-1" not in lab.server.vm_names


@pytest.mark.parametrize(
    ("owner", "is_retained", "fixes", "is_left_behind"),
    [
        ("ours", False, ["first run: pulumi refresh --target the-vm"], False),
        ("another", False, ["run: pulumi state delete the-vm"], False),
        ("ours", True, [], True),
        ("another", True, [], False),
    ],
)
def test_a_removed_vm_that_has_no_guard(
    lab, monkeypatch, owner, is_retained, fixes, is_left_behind
):
    saved = {"urn": "the-vm", "parent": "node", "retainOnDelete": is_retained}
    saved |= {"inputs": {"vmId": lab.vm.id, "tags": [TAG]}, "outputs": {"nodeName": "former"}}
    monkeypatch.setattr(departures, "exported", lambda _: {"resources": [saved]})
    [found] = departures.of_ids(Api(**lab.request["proxmox"]), "lab", owner, TAG, [lab.vm.id])
    assert ([each.fix for each in found.problems()], found.is_left_behind) == (
        fixes,
        is_left_behind,
    )
