"""Says what would be lost with a node. The preview and the helper refuse in the same words."""

from __future__ import annotations

from collections.abc import Iterable

from .protocol import NodeVolumes

OF_A_CLAIM = "-pvc-"  # in the name of a storage driver's disk


def describe(node: str, disks: Iterable[str], volumes: NodeVolumes | None) -> str:
    """Empty if nothing would be lost. `volumes` is None if the cluster could not be asked.

    A storage driver's disk outlives the VM, so it counts only if no other node can take it over.
    """

    def can_move(disk: str) -> bool:
        return OF_A_CLAIM in disk and (
            volumes is None or any(name in disk for name in volumes["reachable"])
        )

    losses = []
    if lost := [disk for disk in disks if not can_move(disk)]:
        losses.append(f"has the disks {', '.join(lost)}")
    if volumes and (claims := volumes["claims"].get(node)):
        losses.append(f"is the last node that can reach the claims {', '.join(sorted(claims))}")
    return f"{node} {', and '.join(losses)}" if losses else ""
