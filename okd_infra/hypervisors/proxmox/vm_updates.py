"""Changes our VMs through the API, because the provider would start any VM that it updates."""

from collections.abc import Iterator, Sequence

from okd_infra.errors import Problem, UserError
from okd_infra.hypervisors.owner_tags import Guest, OwnerTag
from okd_infra.hypervisors.proxmox import disks
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.guests import change
from okd_infra.plan import Machine, Plan


def changes(
    plan: Plan, machine: Machine, guest: Guest, owner_tag: OwnerTag
) -> Iterator[disks.Change]:
    if guest.description is None:
        return
    if guest.owner_tag != owner_tag:
        yield disks.Change("config", {"description": owner_tag.added_to(guest.description)})
    if machine.role == "helper" and not guest.is_running:
        # If its first resize failed, the provider is about to start it with the image's size.
        size = min(machine.disk_gib, plan.history.helper_disk_gib or machine.disk_gib)
        yield from disks.growth(guest.disks, "scsi0", size)


def apply(api: Api, due: Sequence[tuple[Guest, disks.Change]]) -> dict[str, str]:
    """Applies the changes and returns the failures by kind, so one locked VM blocks no other."""
    failures = {}
    for guest, call in due:
        try:
            change(api, guest, call)
        except UserError as error:
            failures[call.path] = str(error)
    return failures


def unset_pools(plan: Plan, guests: Sequence[Guest]) -> Iterator[Problem]:
    """Warns of VMs that stay in a pool: the provider takes none out, and the token may need it."""
    if plan.proxmox.pool:
        return
    for pool in sorted({guest.pool for guest in guests if guest.pool}):
        ids = ",".join(str(guest.vm_id) for guest in guests if guest.pool == pool)
        yield Problem(
            "proxmox.pool",
            f"is not set, but this lab has VMs in the pool {pool}, and they stay there",
            f"set it to {pool}, or run: pveum pool modify {pool} --delete 1 --vms {ids}",
            is_warning=True,
        )
