"""The options that the plan gives a VM, and how a VM's config differs from them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from okd_infra.hypervisors.proxmox.client import SLOT, words_in
from okd_infra.plan import Machine, Plan
from okd_infra.plan.machine import Nic

# Proxmox leaves an option out of the config while it has its default.
_DEFAULTS = {"cores": "1", "sockets": "1", "onboot": "0", "bios": "seabios"}
_NIC_MODELS = "e1000", "i8255", "ne2k", "pcnet", "rtl8139", "virtio", "vmxnet3"  # as prefixes
_NIC_PROPERTIES = "model", "macaddr", "bridge", "tag", "mtu", "link_down"
_START_ORDER = {"helper": "order=1,up=30", "worker": "order=3"}


class Mismatch(NamedTuple):
    option: str
    message: str
    value: str  # sets it right, and keeps what others have added to the option


def options(plan: Plan, machine: Machine) -> dict[str, str]:
    """Returns the options that the provider creates the VM with, apart from its drives."""
    settings = plan.proxmox
    wanted = {"name": plan.vm_name(machine), "cores": str(machine.cores), "sockets": "1"}
    wanted |= {"onboot": "1", "boot": "order=scsi0"}
    if machine.role != "helper":
        wanted["boot"] += f";{SLOT if plan.settings.cluster.boot == 'iso' else 'net0'}"
        wanted["bios"] = "ovmf" if settings.firmware == "uefi" else "seabios"
    wanted |= {"memory": str(machine.memory_mib), "cpu": settings.cpu_type}
    wanted["tags"] = ";".join(sorted(["okd-infra", plan.tag, machine.role]))
    first = Nic(settings.bridge, settings.vlan, plan.settings.network.mtu, machine.mac, None)
    for index, nic in enumerate((first, *machine.nics)):
        identity = {"model": "virtio", "macaddr": nic.mac.upper()}
        network = {"bridge": nic.bridge, "tag": str(nic.vlan or ""), "mtu": str(nic.mtu)}
        wanted[f"net{index}"] = _text(identity | network)
    for index, mapping in enumerate(machine.pci):
        wanted[f"hostpci{index}"] = f"mapping={mapping},pcie=1"
    if settings.start_order:
        wanted["startup"] = _START_ORDER.get(machine.role, "order=2")
    return wanted


def mismatches(wanted: Mapping[str, str], config: Mapping[str, object]) -> Iterator[Mismatch]:
    comparisons = {"memory": _memory, "cpu": _cpu, "tags": _tags, "net": _nic, "hostpci": _pci}
    for option, value in wanted.items():
        compare = comparisons.get(option.rstrip("0123456789"), _plain)
        yield from compare(option, str(config.get(option, _DEFAULTS.get(option, ""))), value)


def _plain(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    if found != wanted:
        yield Mismatch(option, f"{option} is {found or 'unset'}, not {wanted}", wanted)


def _memory(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    if (memory := _properties(found or "512", "current")["current"]) != wanted:
        yield Mismatch(option, f"memory is {memory} MiB, not {wanted} MiB", wanted)


def _cpu(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    cpu = _properties(found, "cputype")
    if (model := cpu.get("cputype", "kvm64")) != wanted:
        message = f"the CPU type is {model}, not {wanted}"
        yield Mismatch(option, message, _text(cpu | {"cputype": wanted}))


def _tags(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    if lost := sorted(words_in(wanted) - words_in(found)):
        tags = ";".join(sorted([*words_in(found), *lost]))
        yield Mismatch(option, f"its tags lack {', '.join(lost)}", tags)


def _nic(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    nic = _nic_properties(found)
    planned = dict.fromkeys(_NIC_PROPERTIES, "") | _nic_properties(wanted)
    faults = [
        f"{key} is {nic.get(key) or 'unset'}, not {value or 'unset'}"
        for key, value in planned.items()
        if nic.get(key, "") != value
    ]
    if faults:
        message = f"{option}: {'; '.join(faults)}" if nic else f"{option} was removed"
        yield Mismatch(option, message, _text(nic | planned))


def _nic_properties(text: str) -> dict[str, str]:
    """Parses a NIC. Proxmox stores its model and MAC as one property, MODEL=MAC."""
    found = _properties(text, "model")
    for model in [key for key in found if key.startswith(_NIC_MODELS)]:
        found |= {"model": model, "macaddr": found.pop(model).upper()}
    if found.get("link_down") == "0":
        del found["link_down"]
    return found


def _pci(option: str, found: str, wanted: str) -> Iterator[Mismatch]:
    mapping = _properties(wanted, "host")["mapping"]
    if _properties(found, "host").get("mapping") != mapping:
        yield Mismatch(option, f"{option} is not the mapping {mapping}", wanted)


def _properties(text: str, default_key: str) -> dict[str, str]:
    pairs = (part.rpartition("=") for part in text.split(",") if part)
    return {key or default_key: value for key, _, value in pairs}


def _text(properties: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in properties.items() if value)
