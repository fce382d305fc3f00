"""The workstation steps that create, change and delete domains. None needs the plan.

A delete runs with the inputs that were saved, so it checks the owner itself. A request holds the
domain's create spec under the key `birth`.
"""

import sys

from okd_infra.engine.last_result import last_result
from okd_infra.errors import UserError
from okd_infra.hypervisors.base import Request
from okd_infra.hypervisors.libvirt import domains, networks
from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh
from okd_infra.hypervisors.owner_tags import Guest, is_owned


def create_vm(request: Request) -> object:
    virsh, create_spec = Virsh(**request["libvirt"]), request["birth"]
    name = create_spec["name"]
    if request["network"]:
        networks.bring_up(virsh, request["network"])
    if is_new := not (guest := domains.find(virsh, name)):
        domains.create(virsh, create_spec, request["description"])
        guest = domains.find(virsh, name)
    if not (guest and is_made_by(guest, request)):
        raise UserError(
            f"somebody else has just made a VM named {name}; it is left alone\n"
            "  rename that one, or change cluster.name"
        )
    if guest.uuid != last_result().get("uuid"):  # a VM that the user switched off stays off
        try:
            virsh.run("autostart", "--domain", name)
            if not guest.is_running:
                virsh.run("start", "--domain", name)
        except Refused:
            if is_new:  # Pulumi never deletes a resource whose create failed
                domains.destroy(virsh, guest)
            raise
    return result_for(guest)


def result_for(guest: Guest) -> dict[str, object]:
    return {"vm_id": guest.vm_id, "uuid": guest.uuid, "token": guest.create_spec["token"]}


def is_made_by(guest: Guest, request: Request) -> bool:
    """Tells whether a request created this domain, even if its description was erased."""
    has_other_owner = guest.owner_tag and guest.owner_tag.owner.id != request["owner"]
    return not has_other_owner and guest.create_spec.get("nonce") == request["birth"]["nonce"]


def delete_vm(request: Request) -> object:
    virsh = Virsh(**request["libvirt"])
    if not (guest := domains.find(virsh, request["birth"]["name"])):
        return {}
    if is_made_by(guest, request):
        domains.destroy(virsh, guest)
        _delete_unused_network(virsh, guest.create_spec["tag"])  # a new helper may need its range
    else:
        print(f"{guest.name} stays, as it is no longer this stack's", file=sys.stderr)
    return {}


def data_disks(request: Request) -> list[str] | None:
    """Lists the data disks of a node that is about to be deleted."""
    found = domains.list_guests(Virsh(**request["libvirt"]), request["tag"], {})
    guest = found.get(request["vm_id"])
    if not guest or guest.is_of_another_node(request["retire"]["name"]):
        return None
    return guest.data_disks


def resize_vms(request: Request, done: Request) -> object:
    """Applies new sizes to the VMs whose request has changed, and returns what was applied."""
    virsh, wanted = Virsh(**request["libvirt"]), request["vms"]
    found = domains.list_guests(virsh, request["tag"], {})
    for name, vm in wanted.items():
        guest = found.get(vm["vm_id"])
        is_ours = guest and is_owned(guest, request["owner"], request["tag"], vm["uuid"])
        if guest and is_ours and done.get(name) != vm:
            domains.resize(virsh, guest.name, vm, done.get(name))
    return {"vms": wanted}


def sweep(request: Request) -> object:
    """Deletes the lab's network and leftover volumes, once the lab has no domain left."""
    virsh, tag = Virsh(**request["libvirt"]), request["tag"]
    if domains.list_guests(virsh, tag, {}):
        return {}
    domains.delete_volumes(virsh, lambda name: domains.is_volume_of(tag, name))
    _delete_unused_network(virsh, tag)
    return {}


def _delete_unused_network(virsh: Virsh, name: str) -> None:
    """Deletes the network unless a domain, ours or foreign, still has a NIC on it."""
    nic_on_network = f"devices/interface/source[@network='{name}']"
    if all(domain.find(nic_on_network) is None for domain in domains.read_all(virsh).values()):
        networks.delete(virsh, name)
