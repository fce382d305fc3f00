"""Deletes a lab's VMs and images in a destroy, instead of the provider.

The provider deletes whichever VM has the saved id. If that fails, the pre-delete hook has already
left the state, so a second try would be unchecked. This step both checks and deletes, and stays in
the state until it has succeeded.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from okd_infra.engine.last_result import last_result
from okd_infra.errors import UserError
from okd_infra.hypervisors.base import Request
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import disks, guests
from okd_infra.hypervisors.proxmox.api import Api, unlock_advice
from okd_infra.hypervisors.proxmox.client import Proxmox
from okd_infra.remote.access import IF_STALE


def note_vms(request: Request) -> dict[str, dict[str, str]]:
    """Saves all that was ever planned, as a removal may fail: VMs' names, and images' hosts."""
    last = last_result()
    return {key: last.get(key, {}) | request.get(key, {}) for key in ("vms", "images")}


def delete_vms(request: Request) -> object:
    api, names = Api(**request["proxmox"]), note_vms(request)["vms"]
    try:
        found = guests.list_guests(api, [int(vm_id) for vm_id in names])
    except UserError as error:
        raise UserError(f"the VMs stay: {error}\n  {IF_STALE}") from None
    own = [g for g in found.values() if _is_own(g, names[str(g.vm_id)], request)]
    delete_all(request, own)
    delete_images(request["proxmox"], note_vms(request)["images"])
    return {}


def delete_all(request: Request, own: Iterable[Guest]) -> None:
    delete = partial(_delete, Api(**request["proxmox"]), request)
    with ThreadPoolExecutor(4) as threads:
        failures = list(filter(None, threads.map(delete, own)))
    if failures:
        raise UserError("\n".join(failures))


def delete_images(login: Request, hosts: Mapping[str, str]) -> None:
    """Deletes images, given by volume with their hosts. One on a host that is down stays."""
    if not hosts:
        return
    proxmox = Proxmox(**login)
    answers = proxmox.hosts()
    for volume, host in hosts.items():
        storage = volume.partition(":")[0]
        if answers.get(host) and (found := proxmox.storages(host).get(storage)) and found.is_active:
            proxmox.delete_volume(host, volume)


def _is_own(guest: Guest, name: str, request: Request) -> bool:
    """Tells whether the VM is ours. A VM that the token cannot see counts as foreign."""
    if owner_tag := guest.owner_tag:
        return bool(owner_tag.owner.id == request["owner"])
    return request["tag"] in guest.tags and (guest.description is None or guest.name == name)


def _delete(api: Api, request: Request, guest: Guest) -> str:
    """Deletes one VM. An error is returned, not raised, so that other VMs are still deleted."""
    try:
        refuse_unless_deletable(guest)
        if own_count := request.get("disks", {}).get(str(guest.vm_id)):
            refuse_others_disks(guest, own_count)
        guests.destroy(api, guest)
    except UserError as error:
        return str(error)
    return ""


def refuse_unless_deletable(guest: Guest) -> None:
    """Raises if Proxmox would refuse to delete the VM, so that it is not stopped for nothing."""
    if guest.description is None:
        raise UserError(
            f"{guest.name} stays, because {guest.host} does not answer\n  start that host"
        )
    if guest.lock:
        advice = unlock_advice(guest.lock, guest.vm_id)
        raise UserError(f"{guest.name} stays, because it is locked ({guest.lock})\n  {advice}")
    if guest.is_protected:
        raise UserError(
            f"{guest.name} stays, because it has Proxmox's option Protection\n"
            f"  to delete it, run on {guest.host}: qm set {guest.vm_id} --protection 0"
        )


def refuse_others_disks(guest: Guest, own_count: int) -> None:
    """Raises if the VM has more disks than the `own_count` that okd-infra created."""
    if slots := disks.attached_by_others(guest.disks, guest.vm_id, own_count):
        raise UserError(
            f"{guest.name} stays, because it has disks that okd-infra did not make: "
            f"{', '.join(slots)}\n"
            "  give them to another VM, under Hardware > Disk Action > Reassign Owner; "
            f"or, to lose their data, run on {guest.host}: "
            f"qm disk unlink {guest.vm_id} --idlist {','.join(slots)} --force 1"
        )
