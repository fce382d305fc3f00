"""Compares a VM's config with the plan. Options and devices that others have added are no drift."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from okd_infra.hypervisors.base import VmDifference, missing_disk
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import disks, guests
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.client import SLOT
from okd_infra.plan import Machine, Plan
from okd_infra.plan.machine import Nic

# Proxmox leaves an option out of the config while it has its default.
_DEFAULTS = {"cores": "1", "sockets": "1", "onboot": "0", "bios": "seabios"}
_NIC_MODELS = "e1000", "i8255", "ne2k", "pcnet", "rtl8139", "virtio", "vmxnet3"  # as prefixes
_Found = Iterator[tuple[str, str, dict[str, str]]]  # the aspect, the message, and the new options


def differences(api: Api, plan: Plan, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
    config = {key: str(value) for key, value in guests.config(api, guest).items()}
    for aspect, message, options in (
        *_plain_options(plan, machine, config),
        *_cpu_and_memory(plan, machine, config),
        *_tags(plan, machine, guest),
        *_nics(plan, machine, config),
        *_pci_devices(machine, config),
    ):
        put_back = partial(guests.change, api, guest, disks.Change("config", options))
        # Proxmox unplugs a running VM's NIC to change it.
        yield VmDifference(aspect, message, put_back, interrupts=aspect.startswith("net"))
    slots = disks.own_slots(guest.disks, len(machine.disks))
    for index in range(len(machine.disks)):
        if index not in slots:
            yield missing_disk(machine, index)
            continue
        for change in disks.cache_change(guest.disks, slots[index], plan.proxmox.disk_cache):
            message = f"the cache mode of {slots[index]} is not {plan.proxmox.disk_cache}"
            yield VmDifference(slots[index], message, partial(guests.change, api, guest, change))


def _plain_options(plan: Plan, machine: Machine, config: Mapping[str, str]) -> _Found:
    wanted = {"name": plan.vm_name(machine), "cores": str(machine.cores), "sockets": "1"}
    wanted |= {"onboot": "1", "boot": "order=scsi0"}
    if machine.role != "helper":
        wanted["boot"] += f";{SLOT if plan.settings.cluster.boot == 'iso' else 'net0'}"
        wanted["bios"] = "ovmf" if plan.proxmox.firmware == "uefi" else "seabios"
    for option, value in wanted.items():
        found = config.get(option, _DEFAULTS.get(option, "unset"))
        if found != value:
            yield option, f"{option} is {found}, not {value}", {option: value}


def _cpu_and_memory(plan: Plan, machine: Machine, config: Mapping[str, str]) -> _Found:
    memory = _properties(config.get("memory", "512"), "current")["current"]
    if memory != (wanted := str(machine.memory_mib)):
        yield "memory", f"memory is {memory} MiB, not {wanted} MiB", {"memory": wanted}
    cpu, wanted = _properties(config.get("cpu", ""), "cputype"), plan.proxmox.cpu_type
    if (found := cpu.get("cputype", "kvm64")) != wanted:
        options = {"cpu": _text(cpu | {"cputype": wanted})}
        yield "cpu", f"the CPU type is {found}, not {wanted}", options


def _tags(plan: Plan, machine: Machine, guest: Guest) -> _Found:
    if lost := sorted({"okd-infra", plan.tag, machine.role} - set(guest.tags)):
        options = {"tags": ";".join(sorted([*guest.tags, *lost]))}
        yield "tags", f"its tags lack {', '.join(lost)}", options


def _nics(plan: Plan, machine: Machine, config: Mapping[str, str]) -> _Found:
    first = Nic(
        plan.proxmox.bridge, plan.proxmox.vlan, plan.settings.network.mtu, machine.mac, None
    )
    for index, nic in enumerate((first, *machine.nics)):
        option = f"net{index}"
        found = _nic_properties(config.get(option, ""))
        wanted = {"model": "virtio", "macaddr": nic.mac.upper(), "bridge": nic.bridge}
        wanted |= {"tag": str(nic.vlan or ""), "mtu": str(nic.mtu), "link_down": ""}
        faults = [
            f"{key} is {found.get(key) or 'unset'}, not {value or 'unset'}"
            for key, value in wanted.items()
            if found.get(key, "") != value
        ]
        if faults:
            message = f"{option}: {'; '.join(faults)}" if found else f"{option} was removed"
            yield option, message, {option: _text(found | wanted)}


def _nic_properties(text: str) -> dict[str, str]:
    """Parses a NIC. Proxmox stores its model and MAC as one property, MODEL=MAC."""
    found = _properties(text, "model")
    for model in [key for key in found if key.startswith(_NIC_MODELS)]:
        found |= {"model": model, "macaddr": found.pop(model).upper()}
    if found.get("link_down") == "0":
        del found["link_down"]
    return found


def _pci_devices(machine: Machine, config: Mapping[str, str]) -> _Found:
    for index, mapping in enumerate(machine.pci):
        option = f"hostpci{index}"
        if _properties(config.get(option, ""), "host").get("mapping") != mapping:
            message = f"{option} is not the mapping {mapping}"
            yield option, message, {option: f"mapping={mapping},pcie=1"}


def _properties(text: str, default_key: str) -> dict[str, str]:
    pairs = (part.rpartition("=") for part in text.split(",") if part)
    return {key or default_key: value for key, _, value in pairs}


def _text(properties: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in properties.items() if value)
