"""Applies edits to a VM that has moved, which the provider would look for on its former host."""

from collections.abc import Mapping
from typing import Any

from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import guests, hardware
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.disks import Change
from okd_infra.plan import Machine, Plan

# The provider's inputs that `edit` and `okd-infra repair` take over.
INPUTS = [
    *("name", "tags", "poolId", "onBoot", "startup", "bios", "bootOrders"),
    *("cpu", "memory", "networkDevices", "hostpcis"),
]


def request(plan: Plan, machine: Machine) -> dict[str, Any]:
    """Returns a VM's settings. Every VM has them saved, to tell an edit from drift if it moves."""
    options = hardware.options(plan, machine)
    return {"options": options, "pool": plan.proxmox.pool, "has_moved": bool(machine.moved_to)}


def is_due(wanted: Mapping[str, Any], applied: Mapping[str, Any]) -> bool:
    is_edited = any(wanted.get(key) != applied.get(key) for key in ("options", "pool"))
    return is_edited and bool(wanted.get("has_moved"))


def edit(api: Api, guest: Guest, wanted: Mapping[str, Any], applied: Mapping[str, Any]) -> None:
    """Changes the settings that differ from those last `applied`, and leaves other drift alone."""
    before, config = applied.get("options", {}), guests.config(api, guest)
    edited = {key: value for key, value in wanted["options"].items() if value != before.get(key)}
    values = {each.option: each.value for each in hardware.mismatches(edited, config)}
    if removed := sorted((before.keys() - wanted["options"].keys()) & config.keys()):
        values["delete"] = ",".join(removed)
    if values:
        guests.change(api, guest, Change("config", values))
    if wanted["pool"] not in (None, applied.get("pool"), guest.pool):
        member = {"poolid": wanted["pool"], "vms": guest.vm_id, "allow-move": 1}
        api.change(f"change the pool of {guest.name}", lambda: api.send("put", "pools", **member))
