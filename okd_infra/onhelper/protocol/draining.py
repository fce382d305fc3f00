"""The calls that drain nodes which are being removed, and protect their volumes."""

from __future__ import annotations

from typing import TypedDict

from .base import Lab, LabRequest, NodesRequest, Rpc
from .installing import Placement


class DrainRemoved(TypedDict):
    lab: Lab
    placement: Placement
    keeps_nfs: bool
    delete_data: dict[str, bool]  # by worker pool
    timeout: int


class WithPool(TypedDict, total=False):
    pool: str  # not in a request that 0.2.0 saved


class NodeToDelete(WithPool):
    lab: Lab
    name: str
    role: str
    vm: str  # the UUID of the VM that is about to be deleted
    timeout: int


class Deletion(TypedDict):
    node: NodeToDelete
    disks: list[str]  # of its VM, except the boot disk


class Volumes(TypedDict):
    are_in_use: bool


class NodeVolumes(TypedDict):
    """What happens to the bound volumes if some nodes are removed together."""

    claims: dict[str, list[str]]  # by node, the PVCs (NAMESPACE/NAME) that only it can reach
    reachable: list[str]  # the names of the volumes that another node can reach


NODE_VOLUMES = Rpc[NodesRequest, NodeVolumes]("node-volumes", "node_removal")
DRAIN_REMOVED = Rpc[DrainRemoved, None]("release", "node_removal", is_job=True, must_finish=True)
VOLUMES = Rpc[LabRequest, Volumes]("volumes", "node_removal")
PRE_DELETE = Rpc[Deletion, None]("pre-delete", "node_removal")
