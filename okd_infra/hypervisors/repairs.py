"""Describes the repairs of Pulumi's state that are the same on every hypervisor."""

from collections.abc import Callable

from okd_infra.engine.state_file import Repair
from okd_infra.hypervisors.owner_tags import Guest


def imported(guest: Guest, finish: Callable[[], None] = lambda: None) -> Repair:
    """Adds a VM that a killed update created to the state."""
    return Repair(
        f"add {guest.name}, which a killed update has made, to the state",
        f"took {guest.name} into the state",
        finish,
    )


def left_behind(guest: Guest, delete: Callable[[], None]) -> Repair:
    """Deletes a VM that a killed update created and that the destroy then missed."""
    return Repair(
        f"delete the VM {guest} and its disks, which a killed update has left behind",
        f"deleted {guest.name}, which the destroy did not know of",
        delete,
        deletes_vm=True,
    )


def dropped_from_state(guest: Guest) -> Repair:
    """Removes a VM from the state because a foreign VM now has its id."""
    return Repair(
        f"remove VM {guest.vm_id} from the state, and leave {guest} as it is",
        f"forgot VM {guest.vm_id}, {guest}: it is not this stack's",
    )
