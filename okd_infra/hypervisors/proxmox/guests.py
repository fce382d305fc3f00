"""Finds what has a VM id in Proxmox, and mends on our own VMs what the provider cannot."""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from okd_infra.hypervisors.marks import Guest
from okd_infra.hypervisors.proxmox.api import Api, Refused
from okd_infra.hypervisors.proxmox.disks import Change


def survey(api: Api, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
    """Those with one of the ids, or with the tag. An id that is free is left out."""
    listed = {entry["vmid"]: entry for entry in api.get("cluster", "resources", type="vm")}
    tagged = {vm_id for vm_id, entry in listed.items() if tag in _words(entry.get("tags", ""))}

    def look(vm_id: int) -> Guest | None:
        if vm_id in listed:
            return _described(api, listed[vm_id])
        return Guest(vm_id) if _is_taken(api, vm_id) else None

    with ThreadPoolExecutor(8) as threads:
        return {guest.vm_id: guest for guest in threads.map(look, tagged.union(vm_ids)) if guest}


def with_current_power(api: Api, guest: Guest) -> Guest:
    """The list's is up to ten seconds old. An update makes do with that, and saves the request."""
    if guest.description is None:
        return guest
    status = api.get(*_path(guest), "status", "current")["status"]
    return replace(guest, is_running=status == "running")


def change(api: Api, guest: Guest, call: Change) -> None:
    api.change(
        f"change {guest.name}", lambda: api.send("put", *_path(guest), call.path, **call.values)
    )


def destroy(api: Api, guest: Guest) -> None:
    """Deletes the VM with its disks. A volume that only bears its id is not ours, and stays."""
    api.change(f"stop {guest.name}", lambda: api.send("post", *_path(guest), "status", "stop"))
    api.change(f"delete {guest.name}", lambda: api.send("delete", *_path(guest), purge=1))


def _described(api: Api, entry: Mapping[str, Any]) -> Guest:
    guest = Guest(
        vm_id=entry["vmid"],
        name=entry.get("name", ""),
        host=entry["node"],
        tags=_words(entry.get("tags", "")) if entry["type"] == "qemu" else [],
        pool=entry.get("pool"),
        is_running=entry.get("status") == "running",
    )
    if entry["type"] != "qemu":
        return guest
    # The list lags, so only the config has a new VM's name and tags.
    ask = api.send if entry.get("status") == "unknown" else lambda _, *path: api.get(*path)
    with suppress(Refused):
        config = ask("get", *_path(guest), "config")
        uuid = re.search(r"\buuid=([^,]+)", config.get("smbios1", ""))
        mac = re.search(r"=((?:\w\w:){5}\w\w)", config.get("net0", ""))
        guest = replace(
            guest,
            name=config.get("name", ""),
            tags=_words(config.get("tags", "")),
            description=config.get("description", ""),
            uuid=uuid[1] if uuid else "",
            lock=config.get("lock"),
            is_protected=bool(int(config.get("protection", 0))),
            mac=mac[1].upper() if mac else "",
            disks={slot: text for slot, text in config.items() if _is_disk(slot, text)},
        )
    return guest


def _is_disk(option: str, value: Any) -> bool:
    """One that was detached is `unused`, and is still deleted with the VM."""
    is_drive = re.fullmatch(r"(scsi|virtio|sata|ide|unused)\d+", option)
    return bool(is_drive) and "media=cdrom" not in value


def _is_taken(api: Api, vm_id: int) -> bool:
    try:
        api.get("cluster", "nextid", vmid=vm_id)
    except Refused as refusal:
        if "already exists" not in refusal.message:
            raise
        return True
    return False


def _path(guest: Guest) -> tuple[str | int, ...]:
    return "nodes", guest.host, "qemu", guest.vm_id


def _words(tags: str) -> list[str]:
    return re.findall(r"[^\s,;]+", tags)
