"""Drift of a domain, in a real libvirtd."""

from okd_infra.hypervisors.libvirt import xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.live.steps import run as run_step
from tests.hypervisors.libvirt import bench
from tests.hypervisors.libvirt.test_foreign_parts import THEIR_MAC
from tests.hypervisors.libvirt.test_libvirt import SMALL, VM, host  # noqa: F401


def test_ours_is_put_back_and_a_device_of_others_stays(host):  # noqa: F811
    access = bench.access(host, f"{SMALL}, controlPlane.extraDisks: [size: 1GiB]")
    run_step("make-vm", bench.requests(access)[VM])
    hypervisor, machine = access.hypervisor, access.plan.control_plane[0]
    guest = hypervisor.list_guests([machine.vm_id])[machine.vm_id]
    name, mac = guest.name, machine.mac.lower()

    def differences():
        return list(hypervisor.differences(access.plan, machine, guest))

    assert not hypervisor.has_pending(guest)
    host.virsh("attach-interface", name, "bridge", "br0", "--mac", THEIR_MAC, "--config")
    assert differences() == []

    host.virsh("setvcpus", name, "1", "--config")
    host.virsh("setmaxmem", name, "1GiB", "--config")
    host.virsh("autostart", name, "--disable")
    host.virsh("detach-interface", name, "bridge", "--mac", mac, "--config")
    host.virsh("detach-disk", name, "sdb", "--config")
    assert [each.message for each in differences()] == [
        "cores is 1, not 4",
        "memory is 1024 MiB, not 2048 MiB",
        f"the NIC {mac} was removed",
        "autostart is off",
        "extraDisks[0] is not attached",
    ]
    for put_back in {each.put_back for each in differences() if each.put_back}:
        put_back()
    assert [each.aspect for each in differences()] == ["extraDisks[0]"]
    host.virsh("attach-disk", name, guest.disks["sdb"], "sdb", "--config")
    assert differences() == []
    domain = Virsh(host.uri).read("dumpxml", "--inactive", name)
    assert [nic[0] for nic in xml.nics_of(domain)] == [mac, THEIR_MAC]
    assert hypervisor.has_pending(guest)
