"""What Proxmox is asked for."""

import socket
import subprocess

import pytest

from okd_infra.hypervisors.owner_tags import Owner, OwnerTag
from tests.components.engine import IDENTITY, IMAGE, OWNER, VM, id_of, up
from tests.stacks import ON_PROXMOX, example_plan


@pytest.fixture(params=[path.stem for path in ON_PROXMOX])
def name(request):
    return request.param


def vms_by_machine(update, plan):
    by_name = {vm.inputs["name"]: vm for vm in update.of(VM)}
    assert by_name.keys() == set(map(plan.vm_name, plan.vms))
    return {machine: by_name[plan.vm_name(machine)] for machine in plan.vms}


def test_each_machine_of_the_plan_is_one_vm(first_up, name):
    for machine, vm in vms_by_machine(first_up(name), example_plan(name)).items():
        given = vm.inputs
        nic, *_ = given["networkDevices"]
        assert (given["vmId"], given["nodeName"]) == (machine.vm_id, machine.host)
        assert (nic["macAddress"], nic["model"]) == (machine.mac.upper(), "virtio")
        assert given["cpu"] == {"cores": machine.cores, "type": "host"}
        assert given["memory"] == {"dedicated": machine.memory_mib, "floating": 0}
        assert [(disk["size"], disk["datastoreId"]) for disk in given["disks"]] == [
            (disk.size_gib, disk.storage) for disk in machine.disks
        ]


def test_no_vm_is_left_to_the_providers_defaults(first_up, name):
    for vm in first_up(name).of(VM):
        given = vm.inputs
        assert (given["machine"], given["scsiHardware"]) == ("q35", "virtio-scsi-single")
        assert all(disk["discard"] == "on" and disk["ssd"] for disk in given["disks"])
        assert given["bootOrders"][0] == "scsi0"
        assert given["rebootAfterUpdate"] is False
        assert given["onBoot"] and given["stopOnDestroy"]
        assert given["cdrom"]["fileId"], "an empty one means the host's drive"
        assert given["tags"] == sorted(tag.lower() for tag in given["tags"])
        assert example_plan(name).tag in given["tags"]


def test_no_vm_needs_more_than_an_ordinary_token(first_up, name):
    for vm in first_up(name).of(VM):
        assert not {"kvmArguments", "startup", "clone", "hookScriptFileId"} & vm.inputs.keys()
        assert not any("fileId" in disk for disk in vm.inputs["disks"])


def test_the_helper_boots_a_stock_cloud_image(first_up):
    update = first_up("standard")
    helper = update["cluster-helper-vm"].inputs
    seed = helper["initialization"]
    assert helper["disks"][0]["importFrom"] == id_of("cluster-image-pve")
    assert helper["agent"]["waitForIp"] == {"disabled": True}
    assert helper["serialDevices"] == [{"device": "socket"}]
    assert (seed["interface"], seed["upgrade"]) == ("scsi1", False)
    assert seed["dns"]["servers"] == ["192.168.40.1"]
    assert seed["ipConfigs"] == [
        {"ipv4": {"address": "192.168.40.15/24", "gateway": "192.168.40.1"}}
    ]
    assert seed["userAccount"]["keys"][0].startswith("ssh-ed25519 ")


def test_neither_cloud_init_nor_a_moving_image_replaces_the_helper(first_up):
    update = first_up("standard")
    ignored = set(update["cluster-helper-vm"].options.ignoreChanges)
    assert {"initialization", "disks", "nodeName"} <= ignored
    assert update["cluster-image-pve"].inputs["overwrite"] is False


def test_what_cloud_init_cannot_change_replaces_the_helper():
    first = up()["cluster-helper-vm"]
    assert list(first.options.replaceOnChanges) == ["smbios.serial"]
    assert first.options.deleteBeforeReplace
    resized = up("helper.memory: 8GiB, dns.forwarders: [192.168.7.2]")["cluster-helper-vm"]
    assert resized.inputs["smbios"] == first.inputs["smbios"]
    assert up("helper.os: rocky")["cluster-helper-vm"].inputs["smbios"] != first.inputs["smbios"]


def test_a_node_keeps_what_it_was_created_with(first_up):
    node = first_up("standard").node("compute-1")
    assert node.inputs["smbios"] == {"serial": IDENTITY["token"]}
    assert node.inputs["agent"] == {"enabled": True, "waitForIp": {"disabled": True}}
    assert {"cdrom", "nodeName", "smbios"} <= set(node.options.ignoreChanges)
    assert not node.options.replaceOnChanges


def test_every_vm_names_its_owner_and_is_deleted_before_it_is_made_again(first_up, name):
    owner_tags = [OwnerTag.within(vm.inputs["description"]) for vm in first_up(name).of(VM)]
    assert {owner_tag.owner for owner_tag in owner_tags} == {
        Owner(OWNER, "okd-infra/lab", "cluster")
    }
    assert len({owner_tag.machine_key for owner_tag in owner_tags}) == len(owner_tags)
    assert all(vm.options.deleteBeforeReplace for vm in first_up(name).of(VM))
    assert all(f"-{OWNER}." in image.inputs["fileName"] for image in first_up(name).of(IMAGE))


def test_every_vm_has_a_guard_that_is_deleted_before_it(first_up, name):
    update = first_up(name)
    for vm in update.of(VM):
        guard = update[vm.name.removesuffix("vm") + "guard"]
        assert (guard.inputs["delete"], guard.request["vm_id"]) == ("guard-vm", vm.inputs["vmId"])
        assert vm.name in update.before(guard.name)


def test_nodes_boot_from_the_network_or_an_iso_after_the_disk(first_up):
    by_network = first_up("standard").node("compute-1").inputs
    assert (by_network["bootOrders"], by_network["cdrom"]["fileId"]) == (["scsi0", "net0"], "none")
    by_iso = first_up("single-node").node("okd-sno").inputs
    assert by_iso["bootOrders"] == ["scsi0", "ide2"]
    assert by_iso["cdrom"] == {"fileId": "local:iso/agent.iso", "interface": "ide2"}


def test_uefi_nodes_have_entropy_and_no_secure_boot(first_up):
    node = first_up("openshift-infra").node("compute-1").inputs
    assert (node["bios"], node["rngs"]) == ("ovmf", [{"source": "/dev/urandom"}])
    assert node["efiDisk"] == {"datastoreId": "local-zfs", "type": "4m", "preEnrolledKeys": False}
    assert not {"efiDisk", "rngs"} & first_up("standard").node("compute-1").inputs.keys()


def test_extra_disks_come_after_the_install_disk(first_up):
    disks = first_up("openshift-infra").node("compute-1").inputs["disks"]
    assert [(disk["interface"], disk["datastoreId"], disk["size"]) for disk in disks] == [
        ("scsi0", "local-zfs", 128),
        ("scsi1", "nvme", 256),
    ]


def test_proxmox_settings_reach_every_vm():
    update = up(
        "proxmox.vlan: 20, proxmox.bridge: vmbr4, proxmox.pool: labs, network.mtu: 9000, "
        "proxmox.diskCache: writeback, proxmox.startOrder: true, workers.compute.count: 1, "
        "proxmox.insecure: true"
    )
    for vm in update.of(VM):
        [nic], [disk] = vm.inputs["networkDevices"], vm.inputs["disks"]
        assert (nic["vlanId"], nic["bridge"], nic["mtu"]) == (20, "vmbr4", 9000)
        assert (vm.inputs["poolId"], disk["cache"]) == ("labs", "writeback")
    in_order = update["cluster-helper-vm"], update.node("control-plane-1"), update.node("compute-1")
    assert [vm.inputs["startup"]["order"] for vm in in_order] == [1, 2, 3]
    assert update["cluster-proxmox"].inputs["insecure"] == "true"


def test_the_certificate_is_verified_unless_told_otherwise(first_up):
    assert first_up("minimal")["cluster-proxmox"].inputs["insecure"] == "false"


@pytest.mark.parametrize(
    ("example", "hosts"), [("compact-ha", ["pve1", "pve2"]), ("openshift-infra", ["pve1"])]
)
def test_the_image_is_on_each_host_that_has_a_helper(first_up, example, hosts):
    update = first_up(example)
    images = {image.inputs["nodeName"]: image for image in update.of(IMAGE)}
    assert sorted(images) == hosts
    assert len({image.inputs["fileName"] for image in images.values()}) == len(hosts)
    assert {image.inputs["contentType"] for image in images.values()} == {"import"}
    for helper in (vm.inputs for vm in update.of(VM) if "helper" in vm.inputs["tags"]):
        assert helper["disks"][0]["importFrom"] == id_of(images[helper["nodeName"]].name)


def test_another_image_gets_another_file_name():
    url = "https://images.lab.test/debian.img"
    [stock] = up().of(IMAGE)
    [own] = up({"helper.imageUrl": url, "helper.imageSha256": "ab" * 32}).of(IMAGE)
    assert own.inputs["fileName"] != stock.inputs["fileName"]
    assert own.inputs["fileName"].endswith(".qcow2")
    assert (own.inputs["url"], own.inputs["checksum"]) == (url, "ab" * 32)


def test_an_existing_helper_gets_no_vm_and_is_cleaned_on_destroy():
    update = up("helper.existing: true, helper.ip: 192.168.7.5")
    assert not update.of(IMAGE)
    assert not any("helper" in vm.inputs["tags"] for vm in update.of(VM))
    cleanup = update["cluster-helper-leave-helper-on-destroy"]
    assert (cleanup.inputs["delete"], cleanup.request["argument"]) == (
        "leave-helper",
        {"address": "192.168.7.5", "owner": "okd-infra/lab"},
    )
    assert cleanup.name in update.before("cluster-helper-check")


def protected(update):
    return {name for name, resource in update.resources.items() if resource.options.protect}


def test_protect_stops_a_destroy_but_no_worker_from_leaving(first_up):
    assert not protected(first_up("standard"))
    assert protected(up("protect: true, workers.compute.count: 2")) == {
        "cluster-converge",
        "cluster-helper-files",
        *(f"cluster-node-control-plane-{number}-vm" for number in (1, 2, 3)),
    }


def test_the_helper_that_holds_volumes_is_protected():
    assert protected(up("finish.nfs: true")) == {
        "cluster-helper-vm",
        "cluster-helper-files",
        "cluster-converge",
    }


@pytest.mark.parametrize("are_in_use", [True, False])
def test_it_stays_protected_while_pvcs_keep_nfs_from_being_turned_off(are_in_use):
    answers = {"_are_volumes_in_use": are_in_use}
    update = up(after=up("finish.nfs: true"), answers=answers)
    assert ("cluster-helper-vm" in protected(update)) is are_in_use


def test_under_a_users_own_mocks_the_program_reaches_for_no_lab(monkeypatch):
    dialled = []
    monkeypatch.setenv("PULUMI_CONFIG", '{"okd-infra:bootstrap": "true"}')
    monkeypatch.setattr(socket.socket, "connect", dialled.append)
    monkeypatch.setattr(subprocess, "run", lambda argv, **_: dialled.append(argv))
    assert up(after=up("finish.nfs: true"), asks_the_lab=False).of(VM)
    assert dialled == []
