"""Describes the disks and volumes that a command is about to delete, before it asks the user."""

from collections.abc import Sequence

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper import protocol
from okd_infra.plan import Machine, Plan
from okd_infra.remote.access import Access
from okd_infra.render import facts
from okd_infra.state.change_list import Change, Impact


def of_vm(guest: Guest, successor: str | None = None) -> Change:
    """Describes the deletion of a VM. `successor` describes the VM that replaces it."""
    effects = ["Deletes the VM with its boot disk."]
    effects += [f"Deletes the disk {disk}." for disk in guest.data_disks]
    impact = Impact.DATA_LOSS if guest.data_disks else Impact.DELETION
    old = f"id {guest.vm_id} on {guest.host}"
    return Change(f"VM {guest.name}", old, successor, tuple(effects), impact)


def of_install(plan: Plan, node: Machine) -> Change:
    """Describes what an install erases on one of the user's own machines."""
    effects = [f"Its next install erases {node.install_disk}."]
    if plan.is_agent and not plan.history.is_installed:
        effects.append("It also clears the boot sector of every other bootable disk.")
    return Change(f"{node.name} ({node.mac})", effects=tuple(effects), impact=Impact.DATA_LOSS)


def of_pvcs(access: Access, nodes: Sequence[Machine]) -> list[Change]:
    """Lists the PVCs whose volumes only these nodes can reach."""
    request = protocol.NodesRequest(lab=facts.lab(access.plan), nodes=[n.name for n in nodes])
    try:
        with access.shell() as shell:
            by_node = shell.call(protocol.NODE_VOLUMES, request)["claims"]
    except UserError as error:  # a cluster that is broken must still be recoverable
        reason = str(error).partition("\n")[0]
        effects = "Any PVC with data on those disks is lost.", f"They cannot be listed: {reason}"
        return [Change("PVCs", effects=effects, impact=Impact.DATA_LOSS)]
    effect = "No remaining node can reach its volume."
    return [
        Change(f"PVC {pvc}", effects=(effect,), impact=Impact.DATA_LOSS)
        for pvc in sorted({pvc for pvcs in by_node.values() for pvc in pvcs})
    ]
