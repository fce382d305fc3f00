"""Describes the data that would be lost with a node, for both the preview and the helper."""

from __future__ import annotations

from collections.abc import Iterable

from .protocol import NodeVolumes

OF_A_PVC = "-pvc-"  # part of the name of each disk that a CSI driver has created


def describe(node: str, disks: Iterable[str], volumes: NodeVolumes | None) -> str:
    """Describes what is lost if the node is deleted. Returns an empty string if nothing is.

    `volumes` is None if the cluster could not be asked. A CSI driver's disk outlives the VM, so it
    is lost only if no other node can attach it.
    """

    def can_move(disk: str) -> bool:
        return OF_A_PVC in disk and (
            volumes is None or any(name in disk for name in volumes["reachable"])
        )

    losses = []
    if lost := [disk for disk in disks if not can_move(disk)]:
        losses.append(f"has the disks {', '.join(lost)}")
    if volumes and (pvcs := volumes["claims"].get(node)):
        losses.append(f"is the last node that can reach the PVCs {', '.join(sorted(pvcs))}")
    return f"{node} {', and '.join(losses)}" if losses else ""
