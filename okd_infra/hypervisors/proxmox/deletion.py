"""Deletes a lab's VMs in a destroy, instead of the provider.

The provider deletes whichever VM has the saved id. If that fails, the pre-delete hook has already
left the state, so a second try would be unchecked. This step both checks and deletes, and stays in
the state until it has succeeded.
"""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from okd_infra.engine.last_result import last_result
from okd_infra.engine.state_file import exported
from okd_infra.errors import UserError
from okd_infra.hypervisors.base import Request
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import disks, guests
from okd_infra.hypervisors.proxmox.api import Api, unlock_advice
from okd_infra.remote.access import IF_STALE


def note_vms(request: Request) -> dict[str, dict[str, str]]:
    """Saves the name of every VM that was ever planned, by id, because a removal may fail."""
    return {"vms": last_result().get("vms", {}) | request["vms"]}


def delete_vms(request: Request) -> object:
    api, names = Api(**request["proxmox"]), note_vms(request)["vms"]
    try:
        found = guests.list_guests(api, [int(vm_id) for vm_id in names])
    except UserError as error:
        raise UserError(f"the VMs stay: {error}\n  {IF_STALE}") from None
    own = [g for g in found.values() if _is_own(g, names[str(g.vm_id)], request)]
    with ThreadPoolExecutor(4) as threads:
        failures = list(filter(None, threads.map(partial(_delete, api, request), own)))
    if failures:
        raise UserError("\n".join(failures))
    return {}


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


def unguarded_foreign_vms(
    api: Api, stack: str, owner_id: str, tag: str, former_ids: Collection[int]
) -> list[tuple[Guest, str]]:
    """Finds foreign VMs that have taken the id of a VM whose removal failed, with their URNs.

    Pulumi would delete them. The state is read only if a foreign VM has such an id.
    """
    taken = {
        vm_id: guest
        for vm_id, guest in guests.list_guests(api, former_ids).items()
        if not (guest.owner_tag.owner.id == owner_id if guest.owner_tag else tag in guest.tags)
    }
    if not taken:
        return []
    unguarded = _unguarded(exported(stack).get("resources", []), tag)
    return [(taken[vm_id], urn) for vm_id, urn in unguarded if vm_id in taken]


def _unguarded(resources: list[dict[str, Any]], tag: str) -> Iterator[tuple[int, str]]:
    guarded = {r["parent"] for r in resources if r.get("inputs", {}).get("delete") == "guard-vm"}
    for resource in resources:
        inputs = resource.get("inputs", {})
        if "vmId" in inputs and tag in inputs.get("tags", ()) and resource["parent"] not in guarded:
            yield int(inputs["vmId"]), resource["urn"]
