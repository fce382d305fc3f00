"""Looks at how Pulumi will delete the VMs that an update removes or replaces.

That depends on what its state has for each VM, which the program cannot change in the same update.
"""

import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from okd_infra.engine.state_file import Resource, exported
from okd_infra.errors import Problem
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import guests
from okd_infra.hypervisors.proxmox.api import Api


class Departure(NamedTuple):
    guest: Guest  # whichever VM has the id now
    is_own: bool
    resource: Resource
    has_guard: bool

    @property
    def is_left_behind(self) -> bool:
        """Whether Pulumi would only forget the VM: its update failed before it made the guard."""
        return self.is_own and self._is_retained and not self.has_guard

    @property
    def _is_retained(self) -> bool:
        return bool(self.resource.get("retainOnDelete"))

    def problems(self) -> Iterator[Problem]:
        """Finds what would go wrong if the provider deletes the VM."""
        if self._is_retained:
            return
        guest, urn = self.guest, shlex.quote(self.resource["urn"])
        saved_host = self.resource.get("outputs", {}).get("nodeName", guest.host)
        if self.is_own and guest.host != saved_host:
            message = (
                f"this update deletes {guest.name}, which has moved to {guest.host}, "
                f"and the provider would look for it on {saved_host}"
            )
            yield Problem("", message, f"first run: pulumi refresh --target {urn}")
        elif not (self.is_own or self.has_guard):  # a failed removal has used the guard up
            message = (
                f"Pulumi would delete VM {guest.vm_id}, {guest}, "
                "which has the id of a VM that was removed"
            )
            yield Problem("", message, f"run: pulumi state delete {urn}")


def of_ids(
    api: Api, stack: str, owner_id: str, tag: str, vm_ids: Collection[int]
) -> list[Departure]:
    """Finds the VMs with these ids in the state, which is read only if an id is in use."""
    if not (found := guests.list_guests(api, vm_ids)):
        return []
    resources = exported(stack).get("resources", [])
    guarded = {r["parent"] for r in resources if r.get("inputs", {}).get("delete") == "guard-vm"}
    return [
        Departure(guest, _is_own(guest, owner_id, tag), resource, resource["parent"] in guarded)
        for resource in resources
        if tag in (inputs := resource.get("inputs", {})).get("tags", ())
        if (guest := found.get(int(inputs.get("vmId", 0))))
    ]


def _is_own(guest: Guest, owner_id: str, tag: str) -> bool:
    return guest.owner_tag.owner.id == owner_id if guest.owner_tag else tag in guest.tags
