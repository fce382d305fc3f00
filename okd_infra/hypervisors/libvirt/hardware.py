"""The hardware that the plan gives a domain, and where a domain differs from it."""

from collections.abc import Iterator
from functools import partial

from okd_infra.hypervisors.base import VmDifference, missing_disk
from okd_infra.hypervisors.libvirt import domains, xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.plan import Machine, Plan


def spec(plan: Plan, machine: Machine) -> xml.HardwareSpec:
    is_nat, mtu = plan.hardware.is_nat, plan.settings.network.mtu
    kind, source = ("network", plan.tag) if is_nat else ("bridge", plan.hardware.switch)
    nics = [
        (kind, source, machine.mac, mtu),
        *(("bridge", n.bridge, n.mac, n.mtu) for n in machine.nics),
    ]
    return xml.HardwareSpec(
        cores=machine.cores,
        memory_mib=machine.memory_mib,
        cards=[xml.Nic(kind=k, source=s, mac=mac.lower(), mtu=size) for k, s, mac, size in nics],
        disks=[xml.Disk(storage=disk.storage, size_gib=disk.size_gib) for disk in machine.disks],
    )


def differences(virsh: Virsh, plan: Plan, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
    """Compares the domain as it will next start. Devices that others have added are no drift."""
    domain, wanted = (
        virsh.read("dumpxml", "--inactive", "--domain", guest.name),
        spec(plan, machine),
    )
    redefine = partial(_redefine, virsh, guest.name, wanted)
    cores = xml.attribute(domain, "vcpu", "current") or domain.findtext("vcpu")
    if cores != str(machine.cores):
        yield VmDifference("cores", f"cores is {cores}, not {machine.cores}", redefine)
    if (memory := xml.mebibytes(domain.findtext("memory", "0"))) != machine.memory_mib:
        message = f"memory is {memory} MiB, not {machine.memory_mib} MiB"
        yield VmDifference("memory", message, redefine)
    present = {mac: (source, mtu) for mac, source, mtu in xml.nics_of(domain)}
    for nic in wanted["cards"]:
        name, place = f"the NIC {nic['mac']}", (nic["source"], str(nic["mtu"]))
        if not (found := present.get(nic["mac"])):
            yield VmDifference(name, f"{name} was removed", redefine)
        elif found != place:
            now, before = (f"{source} with MTU {mtu or 'unset'}" for source, mtu in (found, place))
            yield VmDifference(name, f"{name} is on {now}, not on {before}", redefine)
    if guest.name not in virsh.names("list", "--all", "--autostart"):
        enable = partial(virsh.run, "autostart", "--domain", guest.name)
        yield VmDifference("autostart", "autostart is off", enable)
    for index in range(len(machine.disks)):
        if not domains.has_disk(domain, index):
            yield missing_disk(machine, index)


def _redefine(virsh: Virsh, name: str, wanted: xml.HardwareSpec) -> None:
    # Without --security-info, the XML lacks a console password that the user has set.
    domain = virsh.read("dumpxml", "--inactive", "--security-info", "--domain", name)
    virsh.run("define", xml=xml.with_hardware(domain, wanted, former_macs=()))
