"""The storage driver's token reaches this lab's nodes, and others' disks only with consent."""

import re

import pytest

from okd_infra.errors import UserError
from okd_infra.live.steps import run as run_step
from okd_infra.plan import storage_token
from tests.components import engine
from tests.hypervisors.proxmox.datacenter import Lab
from tests.stacks import plan_of, settings
from tests.testbed.proxmox.storages import disk_storage

CLASS = "workers.a.count: 1, storage.fast.proxmox: zfs"


@pytest.fixture
def lab(make_lab):
    lab = make_lab(CLASS)
    lab.server.storages["zfs"] = disk_storage("zfs")
    lab.server.add_foreign_vm(100, "nas")
    lab.plan = planned(lab)
    follow(lab, storage_token.making(lab.plan.settings))
    return lab


def planned(lab, more=""):
    return plan_of(f"{CLASS}, proxmox: {{endpoint: '{lab.server.endpoint}', insecure: true}}{more}")


def follow(lab, text):
    for line in re.findall(r"pveum .*", text):
        lab.server.shell(line)


def token_of(lab):
    return lab.server.other_tokens[storage_token.user(lab.plan.settings)]


def faults(lab, token=None, **options):
    found = lab.faults(storage_token=(token or token_of(lab)).text, **options)
    return [finding for finding in found if finding.check == "storage-token"]


def test_the_printed_lines_give_rights_on_the_nodes_and_no_other_vm(lab):
    vm_ids = [100, *(vm.vm_id for vm in lab.plan.vms)]
    reached = [i for i in vm_ids if token_of(lab).may(f"/vms/{i}", "VM.Audit", "VM.Config.Disk")]
    assert reached == [node.vm_id for node in lab.plan.control_plane + lab.plan.workers]
    assert faults(lab) == []


def test_two_labs_have_two_users():
    other = plan_of("cluster.name: other")
    assert storage_token.user(other.settings) != storage_token.user(plan_of("").settings)


def test_a_token_of_0_2_0_is_named_and_the_printed_one_passes(lab):
    lab.server.shell("pveum user add okd-storage@pve")
    lab.server.shell("pveum user token add okd-storage@pve csi --privsep 0")
    old = lab.server.other_tokens["okd-storage@pve"]
    old.grant(*storage_token.ON_VMS, path="/vms")
    old.grant(*storage_token.ON_STORAGES, path="/storage/zfs")
    [finding] = faults(lab, old)
    assert "may change the disks of every VM" in finding.message
    assert (finding.level, finding.is_waivable) == ("error", False)
    follow(lab, finding.fix)
    assert faults(lab) == []


def test_so_is_one_whose_pool_holds_anothers_vm(lab):
    lab.server.vm("nas").pool = "lab"
    token_of(lab).grant(*storage_token.ON_VMS, path="/pool/lab")
    assert [f.message.partition(", but ")[2] for f in faults(lab)] == [
        "has rights on other guests: 100"
    ]


def test_others_disks_on_the_storage_are_named_until_the_class_is_shared(lab):
    storage, host = lab.server.storages["zfs"], lab.host.name
    for vm_id in (lab.plan.workers[0].vm_id, lab.plan.volume_owner_id):
        storage.allocate(host, vm_id, 1 << 30)
    assert faults(lab) == []
    storage.allocate(host, 100, 1 << 30)
    [new], [deployed] = faults(lab), faults(lab, before_install=False)
    assert (new.level, deployed.level) == ("error", "warning")
    assert deployed.message.endswith("other guests' volumes: zfs:vm-100-disk-0")
    assert new.fix.endswith("okd-infra:storage.fast.shared true")
    assert faults(Lab(lab.server, planned(lab, ", storage.fast.shared: true"))) == []


@pytest.mark.parametrize(
    ("edit", "is_refused"),
    [("", False), ("storage.more.proxmox: zfs", True), ("storage.fast.proxmox: other", True)],
)
def test_the_program_refuses_that_only_for_a_new_class(lab, edit, is_refused):
    lab.server.storages["zfs"].allocate(lab.host.name, 100, 1 << 30)
    answers = {"excess_rights": faults(lab)}
    update = engine.attempt(settings(f"{CLASS}, {edit}"), after=engine.up(CLASS), answers=answers)
    assert ("vm-100-disk-0" in str(update.error)) is is_refused


def test_an_update_gives_a_new_vm_the_rights_that_went_with_the_old(lab):
    lab.create_own_vms()
    lab.server.vm(worker := lab.plan.workers[0].vm_id).destroy()
    lab.server.add_foreign_vm(worker, "okd-a-1", tags=lab.plan.tag, smbios1="uuid=new")
    [finding] = faults(lab, before_install=False)
    assert finding.message.endswith(f"on /vms/{worker}")

    vm = {"vm_id": worker, "uuid": "new", "disks": [], "driver": token_of(lab).id}
    request = {
        "proxmox": lab.access.hypervisor.login,
        "storage_token": token_of(lab).text,
        "owner": "any",
        "tag": lab.plan.tag,
        "vms": {"a-1": vm},
    }
    role = lab.server.token.roles.pop(storage_token.VM_ROLE)
    with pytest.raises(UserError, match="cannot be given its rights"):
        run_step("resize", request)
    lab.server.token.roles[storage_token.VM_ROLE] = role
    run_step("resize", request)
    assert faults(lab, before_install=False) == []
    token_of(lab).assigned.pop(f"/vms/{worker}")
    lab.follow(finding)
    assert faults(lab, before_install=False) == []
