"""Looks up guests by VM id or tag, and changes or deletes our own without the provider."""

import base64
import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import power_state
from okd_infra.hypervisors.proxmox.api import Api, Refused, unlock_advice
from okd_infra.hypervisors.proxmox.client import PARALLEL_READS, is_id_free, words_in
from okd_infra.hypervisors.proxmox.disks import Change
from okd_infra.hypervisors.proxmox.ha_config import HaConfig


def list_guests(api: Api, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
    """Lists the guests that have one of the ids or the tag. A free id is left out."""
    listed = {entry["vmid"]: entry for entry in api.get("cluster", "resources", type="vm")}
    tagged = {vm_id for vm_id, entry in listed.items() if tag in words_in(entry.get("tags"))}

    def look_up(vm_id: int) -> Guest | None:
        if vm_id in listed:
            return _read_guest(api, listed[vm_id])
        return None if is_id_free(api, vm_id) else Guest(vm_id)

    with ThreadPoolExecutor(PARALLEL_READS) as threads:
        return {guest.vm_id: guest for guest in threads.map(look_up, tagged.union(vm_ids)) if guest}


def with_current_power(api: Api, guest: Guest) -> Guest:
    """Refreshes the power state, which is up to ten seconds old in the cluster's list."""
    if guest.description is None:
        return guest
    status = api.get(*_path(guest), "status", "current")["status"]
    return replace(guest, is_running=status == "running")


def config(api: Api, guest: Guest) -> dict[str, Any]:
    """Returns the VM's config, as it will be once pending changes apply."""
    return dict(api.get(*_path(guest), "config"))


def change(api: Api, guest: Guest, call: Change) -> None:
    api.change(
        f"change {guest.name}", lambda: api.send("put", *_path(guest), call.path, **call.values)
    )


def destroy(api: Api, guest: Guest) -> None:
    """Deletes the VM with its disks. An unattached volume with its id is not ours, and stays."""
    stopped = power_state.change(api, guest, "stop")
    path = _path(replace(guest, host=stopped.host))
    api.change(f"delete {guest.name}", lambda: api.send("delete", *path, purge=1))
    if stopped.is_ha_managed:
        HaConfig(api).delete_spent_rules(guest.tags)


def _read_guest(api: Api, entry: Mapping[str, Any]) -> Guest:
    guest = Guest(
        vm_id=entry["vmid"],
        name=entry.get("name", ""),
        host=entry["node"],
        tags=words_in(entry.get("tags")) if entry["type"] == "qemu" else [],
        pool=entry.get("pool"),
        is_running=entry.get("status") == "running",
        obstacle=_host_is_down(entry["node"], entry["vmid"]),  # until its config has been read
    )
    if entry["type"] != "qemu":
        return guest
    # The list lags, so only the config has a new VM's name and tags.
    path = (*_path(guest), "config")
    with suppress(Refused):
        # The status is unknown if the host is down, so do not wait for retries.
        config = api.send("get", *path) if entry.get("status") == "unknown" else api.get(*path)
        uuid = re.search(r"\buuid=([^,]+)", config.get("smbios1", ""))
        mac = re.search(r"=((?:\w\w:){5}\w\w)", config.get("net0", ""))
        guest = replace(
            guest,
            name=config.get("name", ""),
            tags=words_in(config.get("tags")),
            description=config.get("description", ""),
            uuid=uuid[1] if uuid else "",
            serial=_serial(config.get("smbios1", "")),
            lock=config.get("lock"),
            obstacle=lock_obstacle(config.get("lock"), guest.vm_id),
            is_protected=bool(int(config.get("protection", 0))),
            mac=mac[1].upper() if mac else "",
            disks={slot: text for slot, text in config.items() if _is_disk(slot, text)},
        )
    return guest


def lock_obstacle(lock: str | None, vm_id: int) -> str | None:
    return lock and f"is locked ({lock})\n  {unlock_advice(lock, vm_id)}"


def _host_is_down(host: str, vm_id: int) -> str:
    # While that host has the VM's config, it would start the VM as soon as it is back.
    config = f"/etc/pve/nodes/{host}/qemu-server/{vm_id}.conf"
    return (
        f"is on {host}, which does not answer\n"
        f"  start that host; or be sure that it is powered off, and on the host that is to "
        f"have the new VM, run: mv {config} /etc/pve/qemu-server/\n"
        "  then run this command again"
    )


def _serial(smbios: str) -> str:
    """The provider encodes the serial number. One that was set by hand is of no use to us."""
    found = re.search(r"\bserial=([^,]+)", smbios)
    with suppress(ValueError):
        return base64.b64decode(found[1]).decode() if found else ""
    return ""


def _is_disk(option: str, value: Any) -> bool:
    """Tells whether an option is a disk. A detached (`unused`) one is deleted with the VM too."""
    is_drive = re.fullmatch(r"(scsi|virtio|sata|ide|unused)\d+", option)
    return bool(is_drive) and "media=cdrom" not in value


def _path(guest: Guest) -> tuple[str | int, ...]:
    return "nodes", guest.host, "qemu", guest.vm_id
