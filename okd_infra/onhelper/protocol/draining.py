"""Removing nodes and volumes."""

from __future__ import annotations

from typing import TypedDict

from .base import Lab, Look, Verb
from .installing import Placement


class Vacate(TypedDict):
    lab: Lab
    placement: Placement
    keeps_nfs: bool
    delete_data: dict[str, bool]  # by worker pool
    timeout: int


class Vacated(TypedDict, total=False):
    drained_at: float  # only if a node was drained


class Pooled(TypedDict, total=False):
    pool: str  # not in a request that 0.2.0 saved


class Retire(Pooled):
    lab: Lab
    name: str
    role: str
    vm: str  # the one that is about to be deleted
    timeout: int


class Deletion(TypedDict):
    node: Retire
    disks: list[str]  # of its VM, except the boot disk


class Volumes(TypedDict):
    are_in_use: bool


class Departure(TypedDict):
    lab: Lab
    nodes: list[str]  # they are removed together


class NodeVolumes(TypedDict):
    """What happens to the bound volumes if some nodes are removed."""

    claims: dict[str, list[str]]  # by node: NAMESPACE/NAME of those that no other node can reach
    reachable: list[str]  # the names of the volumes that another node can reach


NODE_VOLUMES = Verb[Departure, NodeVolumes]("node-volumes", "vacate")
VACATE = Verb[Vacate, Vacated]("release", "vacate", is_job=True, must_end=True)
VOLUMES = Verb[Look, Volumes]("volumes", "vacate")
RETIRE = Verb[Deletion, None]("pre-delete", "vacate")
