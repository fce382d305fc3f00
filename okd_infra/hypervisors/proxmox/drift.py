"""Compares a VM's config with the plan. Options and devices that others have added are no drift."""

from collections.abc import Iterator
from functools import partial

from okd_infra.hypervisors.base import VmDifference, missing_disk
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import disks, guests, hardware
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.plan import Machine, Plan


def differences(api: Api, plan: Plan, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
    wanted = hardware.options(plan, machine)
    wanted.pop("startup", None)  # the user may fit it to the host's other guests
    for option, message, value in hardware.mismatches(wanted, guests.config(api, guest)):
        put_back = partial(guests.change, api, guest, disks.Change("config", {option: value}))
        # Proxmox unplugs a running VM's NIC to change it.
        yield VmDifference(option, message, put_back, interrupts=option.startswith("net"))
    slots = disks.own_slots(guest.disks, len(machine.disks))
    for index in range(len(machine.disks)):
        if index not in slots:
            yield missing_disk(machine, index)
            continue
        for change in disks.cache_change(guest.disks, slots[index], plan.proxmox.disk_cache):
            message = f"the cache mode of {slots[index]} is not {plan.proxmox.disk_cache}"
            yield VmDifference(slots[index], message, partial(guests.change, api, guest, change))
