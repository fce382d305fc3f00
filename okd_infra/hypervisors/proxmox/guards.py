"""The workstation steps that resize a VM and check it before it is deleted.

The guard is a pre-delete hook: it runs when its own resource is deleted, with the saved inputs. So
it runs before the VM is deleted, whatever flags Pulumi was given. A VM that an edit can remove is
also deleted by its guard, because the provider would not find it after a migration.
"""

from okd_infra.errors import UserError
from okd_infra.hypervisors.base import Request
from okd_infra.hypervisors.owner_tags import Guest, is_owned
from okd_infra.hypervisors.proxmox import deletion, disks, guests, moved_vms, storage_access
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.remote.access import IF_STALE


def resize_disks(request: Request, done: Request) -> object:
    """Applies new disks, and any edit of a VM that has moved. Returns what was applied."""
    api, wanted = Api(**request["proxmox"]), request["vms"]
    changed = {name: vm for name, vm in wanted.items() if _is_due(vm, done.get(name, {}))}
    found = guests.list_guests(api, [vm["vm_id"] for vm in changed.values()])
    for name, vm in changed.items():
        guest = found.get(vm["vm_id"])
        if guest and is_owned(guest, request["owner"], request["tag"], vm["uuid"]):
            is_known = name in done and done[name]["uuid"] == vm["uuid"]
            own_count = len(done[name]["disks"]) if is_known else None
            for change in disks.changes(guest.disks, vm["disks"], own_count):
                guests.change(api, guest, change)
            if vm.get("has_moved"):
                moved_vms.edit(api, guest, vm, done[name] if is_known else {})
            if "driver" in vm:
                driver = Api(**request["proxmox"] | {"token": request["storage_token"]})
                storage_access.grant_on_vm(api, driver, guest.vm_id)
        elif name in done:
            raise UserError(
                f"{name} cannot be changed: its VM is gone, or its host is off\n"
                "  start the host, or run: pulumi up --refresh"
            )
    return {"vms": wanted}


def _is_due(vm: Request, done: Request) -> bool:
    has_new_disks = any(vm.get(key) != done.get(key) for key in ("uuid", "disks", "driver"))
    return has_new_disks or moved_vms.is_due(vm, done)


def data_disks(request: Request) -> list[str] | None:
    """Lists the data disks of a node that is about to be deleted, unless its VM is foreign."""
    guest = _look_up(request, name := request["retire"]["name"])
    if not guest or guest.is_of_another_node(name):
        return None
    return guest.data_disks if guest.owner_tag or request["tag"] in guest.tags else []


def guard_vm(request: Request) -> object:
    vm_id, name = request["vm_id"], request["name"]
    if not (guest := _look_up(request, name)):
        return {}
    host_is_down = guest.description is None and request["tag"] in guest.tags
    if host_is_down or is_owned(guest, request["owner"], request["tag"], request["uuid"]):
        if not host_is_down and guest.uuid != request["uuid"] and guest.name != name:
            return {}  # this hook's VM is gone, and a reinstall has given its id to another node
        deletion.refuse_unless_deletable(guest)  # fail now: the guard runs only once
        if own_count := request.get("disks"):
            deletion.refuse_others_disks(guest, own_count)
        if request.get("deletes"):
            guests.destroy(Api(**request["proxmox"]), guest)
        return {}
    if not guest.host:
        raise UserError(
            f"{name} stays, because the token cannot see who has its VM id, {vm_id}\n"
            "  okd-infra doctor prints the pveum line that grants what is missing"
        )
    owner = f"the stack {guest.owner_tag.owner.stack}" if guest.owner_tag else "somebody else"
    raise UserError(
        f"VM {vm_id} stays: it is {guest}, and belongs to {owner}\n"
        "  run okd-infra repair, which makes this stack forget it, and try again"
    )


def _look_up(request: Request, name: str) -> Guest | None:
    try:
        found = guests.list_guests(Api(**request["proxmox"]), [request["vm_id"]])
    except UserError as error:
        raise UserError(f"{name} stays: {error}\n  {IF_STALE}") from None
    return found.get(request["vm_id"])
