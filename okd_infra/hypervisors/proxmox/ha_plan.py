"""Decides which VMs Proxmox HA is to manage, and which of them it is to keep apart."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from okd_infra.findings import listed
from okd_infra.hypervisors.proxmox.client import Storage
from okd_infra.plan import Machine, Plan

FIRST_WITH_RULES = (9,)
MAKE_MOVABLE = (
    "HA needs every disk on shared storage, and no PCI or USB device; "
    "a VM's Hardware > Disk Action > Move Storage moves a disk"
)
_DISK = re.compile(r"(scsi|virtio|sata|ide|efidisk|tpmstate)\d+")
_DEVICE = re.compile(r"(hostpci|usb)\d+")


def candidates(plan: Plan) -> list[Machine]:
    """Lists the VMs that the setting is about. The bootstrap node is gone within an hour."""
    return [vm for vm in plan.vms if vm.role != "bootstrap"] if plan.proxmox.ha else []


def storages_used(plan: Plan, machine: Machine, config: Mapping[str, Any] | None) -> set[str]:
    """Names the storages of a VM's disks. Without a `config`, the VM is yet to be created."""
    if config is None:
        own = {disk.storage for disk in machine.disks}
    else:
        drives = (str(value) for option, value in config.items() if _DISK.fullmatch(option))
        own = {re.split("[:,]", drive)[0] for drive in drives if "media=cdrom" not in drive}
    # The storage driver may attach a PVC's disk to any node, at any time.
    of_pvcs = {each.proxmox for each in plan.settings.storage.values() if each.proxmox}
    return own if machine.role == "helper" else own | of_pvcs


def tie_to_host(
    plan: Plan, machine: Machine, config: Mapping[str, Any] | None, storages: Mapping[str, Storage]
) -> str | None:
    """Names what keeps a VM from starting on another host. `storages` are those of its own host.

    HA does not check this. It would take the VM from a failed host, and then fail to start it.
    """
    if machine.pci or any(map(_DEVICE.fullmatch, config or ())):
        return "a PCI or USB device"
    shared = {name for name, storage in storages.items() if storage.is_shared}
    if local := storages_used(plan, machine, config) - shared:
        return f"storage that is not shared ({listed(local)})"
    return None


def groups(plan: Plan, registered: Collection[int]) -> dict[str, list[Machine]]:
    """Returns the registered VMs that should not share a host, by what they are."""
    by_name = {"etcd": plan.control_plane, "helpers": plan.helpers}
    wanted = {vm.vm_id for vm in candidates(plan)}.intersection(registered)
    found = {name: [vm for vm in vms if vm.vm_id in wanted] for name, vms in by_name.items()}
    return {name: vms for name, vms in found.items() if len(vms) > 1}


def can_keep_apart(plan: Plan, group: Collection[Machine], hosts: Collection[str]) -> bool:
    """Tells whether the stack has a host for each. Otherwise a rule would move a VM elsewhere."""
    own_hosts = {*plan.proxmox.hosts, *(vm.host for vm in plan.vms)}
    return len(group) <= len(own_hosts.intersection(hosts))
