"""The lines by which a verb's question names the disks and claims that it deletes."""

from collections.abc import Sequence

from okd_infra.errors import UserError
from okd_infra.hypervisors.marks import Guest
from okd_infra.live.access import Access
from okd_infra.onhelper import protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import requests


def of_vm(guest: Guest) -> str:
    disks = "".join(f"\n  and the disk {disk}" for disk in guest.data_disks)
    return f"This deletes the VM {guest} (id {guest.vm_id}), with its boot disk{disks or '.'}"


def of_install(plan: Plan, node: Machine) -> str:
    """For an existing machine."""
    erased = node.install_disk
    if plan.is_agent and not plan.history.is_installed:
        erased = f"{erased}, and the boot sector of every other bootable disk"
    return f"This lets the next install of {node.name} ({node.mac}) erase its {erased}."


def of_claims(access: Access, nodes: Sequence[Machine]) -> list[str]:
    """The bound claims whose volumes only these nodes can reach."""
    request = protocol.Departure(lab=requests.lab(access.plan), nodes=[n.name for n in nodes])
    try:
        with access.shell() as shell:
            by_node = shell.call(protocol.NODE_VOLUMES, request)["claims"]
    except UserError as error:  # a cluster that is broken must still be recoverable
        reason = str(error).partition("\n")[0]
        return [f"Any claim with data on those disks is lost. They cannot be listed: {reason}"]
    if claims := sorted({claim for found in by_node.values() for claim in found}):
        return [f"No node is left that can reach the data of these claims: {', '.join(claims)}"]
    return []
