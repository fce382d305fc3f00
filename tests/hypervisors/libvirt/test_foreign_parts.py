"""What somebody else has put in or beside our domains stays as it is, in a real libvirtd."""

import json

from okd_infra.hypervisors.libvirt import steps, xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.live.steps import run as run_step
from tests.hypervisors.libvirt import bench
from tests.hypervisors.libvirt.test_libvirt import SMALL, VM, host  # noqa: F401

THEIR_MAC = "52:54:00:00:00:01"


def test_a_disk_and_a_nic_attached_by_hand_outlast_an_edit(host, monkeypatch):  # noqa: F811
    request = bench.requests(bench.access(host, SMALL))[VM]
    create_spec, made = request["birth"], run_step("make-vm", request)
    host.virsh("destroy", name := create_spec["name"])
    host.virsh("vol-create-as", "default", "theirs", "1M")
    host.virsh("attach-disk", name, host.pool / "theirs", "sdb", "--config")
    host.virsh("attach-interface", name, "bridge", "br0", "--mac", THEIR_MAC, "--config")

    for size in (2, 3):
        disks = [*create_spec["shape"]["disks"], {"storage": "default", "size_gib": size}]
        vm = create_spec["shape"] | made | {"disks": disks, "cores": size}
        result = run_step("resize", request | {"tag": create_spec["tag"], "vms": {"node": vm}})
        monkeypatch.setenv("PULUMI_COMMAND_STDOUT", json.dumps(result))
    domain = Virsh(host.uri).read("dumpxml", name)
    targets = xml.files(domain, "disk")
    sizes = {t: int(host.virsh("domblkinfo", name, t).split()[1]) for t in targets if t != "vda"}
    assert sizes == {"sdb": 1 << 20, "sdc": 3 << 30}
    assert THEIR_MAC in host.virsh("domiflist", name)
    located = request | {"tag": create_spec["tag"], "vm_id": create_spec["vm_id"]}
    assert steps.data_disks(located | {"retire": {"name": "another"}}) is None
    located["retire"] = {"name": "control-plane-1"}
    assert steps.data_disks(located) == [f"{t} ({targets[t]})" for t in ("sdb", "sdc")]


def test_a_copy_a_moved_disk_and_a_network_in_use_outlast_a_destroy(host):  # noqa: F811
    access = bench.access(host, f"{SMALL}, libvirt.bridge: , controlPlane.extraDisks: [size: 1GiB]")
    given, tag = bench.requests(access), access.plan.tag
    run_step("make-vm", given[VM])
    boot, data = xml.files(
        Virsh(host.uri).read("dumpxml", given[VM]["birth"]["name"]), "disk"
    ).values()
    copy = boot.rpartition("/")[2] + ".bak"
    host.virsh("vol-create-as", "default", copy, "1M")
    host.add_foreign(
        "theirs",
        f"<interface type='network'><source network='{tag}'/></interface>"
        f"<disk type='file'><source file='{data}'/><target dev='vdb'/></disk>",
    )
    run_step("delete-vm", given[VM])
    run_step("sweep", given["cluster-sweep"])
    assert set(host.leftovers()) == {"theirs", tag, copy, data.rpartition("/")[2]}
