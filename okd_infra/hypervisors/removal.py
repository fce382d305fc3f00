"""Finds the disks and volumes that would be lost with the machines that an update removes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan, derive
from okd_infra.remote import ssh
from okd_infra.remote.access import Access
from okd_infra.render import facts
from okd_infra.state import removals
from okd_infra.state.record import Record
from okd_infra.state.removals import RemovedMachine


def leaving(
    plan: Plan, record: Record | None, owner_id: str | None, guests: Mapping[int, Guest]
) -> list[RemovedMachine]:
    """Lists the machines that this update removes, with their VMs' current disks if known."""
    found = []
    for machine in removals.recorded(plan, record):
        guest = guests.get(machine.vm_id)
        answers = guest and guest.description is not None
        found.append(machine._replace(disks=guest.data_disks) if guest and answers else machine)
    known = {machine.vm_id for machine in found} | {vm.vm_id for vm in plan.vms}
    others = (guest for guest in guests.values() if guest.vm_id not in known)
    return [*found, *_unrecorded(plan, owner_id, others)]


def _unrecorded(
    plan: Plan, owner_id: str | None, guests: Iterable[Guest]
) -> Iterator[RemovedMachine]:
    """Finds the VMs of an unfinished update. A clone has the owner tag too, but another id."""
    for guest in guests:
        if not (owner_tag := guest.owner_tag) or owner_tag.owner.id != owner_id:
            continue
        if guest.vm_id == derive.vm_id(plan.settings, IPv4Address(owner_tag.ip)):
            name = guest.name.removeprefix(f"{plan.settings.cluster.name}-")
            pool = removals.pool_of(plan, name, guest.mac)
            yield RemovedMachine(name, guest.vm_id, pool, guest.data_disks)


def volumes_of_nodes(
    access: Access, host_key: str, nodes: list[str]
) -> protocol.NodeVolumes | None:
    """Lists the volumes that are tied to these nodes, or None if the cluster is unreachable.

    The helper checks again before it drains a node.
    """
    request = protocol.NodesRequest(lab=facts.lab(access.plan), nodes=nodes)
    with suppress(UserError), ssh.unpacked(access.packed_login(host_key)) as shell:
        return shell.call(protocol.NODE_VOLUMES, request)
    return None
