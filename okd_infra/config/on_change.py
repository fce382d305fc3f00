"""Declares, on a setting's field, what an edit of it does to an installed cluster.

The list of changes, the refusal of edits and docs/settings.md all read these declarations.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from pydantic.fields import FieldInfo


class Rule(Enum):
    """How a setting may change. The values are the words of docs/settings.md."""

    AT_ONCE = "at once"
    UPDATE = "update"
    NODES = "nodes"
    RESTART = "restart"
    GROW_ONLY = "grow only"
    NEW_HELPER = "new helper"
    NEW_MACHINES = "new machines"
    REPLACE = "replace"
    UPGRADE = "upgrade"
    FROZEN = "frozen"


@dataclass(frozen=True)
class OnChange:
    rule: Rule
    effect: str  # `{machines}` stands for the names of the machines that the edit affects
    if_removed: str = ""  # the effect of unsetting it or turning it off, if that differs
    removal_deletes: bool = False  # unsetting it deletes something, and does not only reconfigure
    loses_data: Callable[[Any, Any], bool] | None = None  # given the old and the new value
    # Compared for each machine, after its pool's settings and the defaults have been applied.
    is_per_machine: bool = False
    is_ordered: bool = False  # a list whose order matters
    is_hidden: bool = False  # its value may hold a secret, so it is never printed


def declared_on(field: FieldInfo) -> OnChange | None:
    return next((each for each in field.metadata if isinstance(each, OnChange)), None)


def update(effect: str, if_removed: str = "", **options: Any) -> OnChange:
    """For a setting that `pulumi up` applies with no restart."""
    return OnChange(Rule.UPDATE, effect, if_removed, **options)


def creates(effect: str, if_removed: str) -> OnChange:
    """For a setting that creates something when it is set, and deletes it when it is removed."""
    return update(effect, if_removed, removal_deletes=True)


def nodes(effect: str, if_removed: str = "") -> OnChange:
    """For a setting that the machine config operator brings to the running nodes."""
    return OnChange(Rule.NODES, effect, if_removed)


def new_machines(effect: str) -> OnChange:
    return OnChange(Rule.NEW_MACHINES, effect)


def per_machine(declaration: OnChange) -> OnChange:
    return replace(declaration, is_per_machine=True)


def ordered(declaration: OnChange) -> OnChange:
    return replace(declaration, is_ordered=True)


def hidden(declaration: OnChange) -> OnChange:
    return replace(declaration, is_hidden=True)


AT_ONCE = OnChange(Rule.AT_ONCE, "okd-infra uses it from now on. The cluster does not change.")
FROZEN = OnChange(Rule.FROZEN, "This setting cannot change after the install.")
UPGRADE = OnChange(
    Rule.UPGRADE, "Updates oc on the helper. The nodes change only by okd-infra upgrade."
)
RESTART = OnChange(Rule.RESTART, "Takes effect when okd-infra restart restarts {machines}.")
NEW_HELPER = OnChange(
    Rule.NEW_HELPER,
    "Deletes the VM of {machines} with its disk, and creates a new one. "
    "That is refused while it holds NFS volumes or the only copy of a backup.",
)

MACHINE_FROZEN = per_machine(OnChange(Rule.FROZEN, "This cannot change for {machines}."))
MACHINE_RESTART = per_machine(RESTART)
DISK_GROWS = per_machine(
    OnChange(Rule.GROW_ONLY, "Grows the disk of {machines}. Only a helper grows its file system.")
)
EXTRA_DISKS_GROW = per_machine(
    OnChange(Rule.GROW_ONLY, "Adds or grows extra disks of {machines}, with no restart.")
)
MACHINE_MOVES = per_machine(
    OnChange(
        Rule.REPLACE,
        "Does not move {machines}. Move it in the hypervisor, or run okd-infra replace.",
    )
)
MACHINE_REINSTALLS = OnChange(
    Rule.REPLACE, "Applies only to the machine's next install, by okd-infra replace."
)
# The effect is computed from the machines that are added and removed.
MACHINE_LIST = per_machine(update(""))
