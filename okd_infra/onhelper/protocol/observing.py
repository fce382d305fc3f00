"""The calls that collect what `status` and `gather` show."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .backups import LastBackup
from .base import LabRequest, Rpc


@dataclass
class ClusterView:
    """The cluster's state, as its API reports it. In the dictionaries, None means healthy."""

    error: str | None = None
    is_bootstrapped: bool = False
    nodes: dict[str, str | None] = field(default_factory=dict)
    operators: dict[str, str | None] = field(default_factory=dict)
    rollouts: dict[str, str | None] = field(default_factory=dict)
    pending: list[list[str | None]] = field(default_factory=list)  # [CSR, node, objection]
    unserved: list[str] = field(default_factory=list)  # new nodes with no serving certificate
    cordoned: list[str] = field(default_factory=list)  # by the user, and not by us
    held_pools: list[str] = field(default_factory=list)  # not Updated, only due to these cordons
    # The operators and roll-outs that are broken, and not only busy, with the reason.
    degraded: dict[str, str] = field(default_factory=dict)
    # Nodes that we or the cluster are restarting, with the time when Ready last changed.
    rebooting: dict[str, float] = field(default_factory=dict)

    @property
    def approvable(self) -> list[str]:
        """The nodes whose pending CSRs are valid."""
        return [node for _, node, objection in self.pending if node and not objection]


@dataclass
class Observation:
    is_prepared: bool
    has_expired: bool  # the installer's certificates, before the bootstrap could replace them
    is_bootstrapped: bool
    is_installed: bool
    leases: dict[str, str]
    fetches: dict[str, list[str]]
    answering: list[str]
    backends: dict[str, dict[str, str]]  # node, backend, state
    cluster: ClusterView
    version: str | None = None
    age: float = 0  # of the cluster, in seconds
    expiries: dict[str, float] = field(default_factory=dict)  # of certificates, by their owner
    last_backup: LastBackup | None = None
    extras: dict[str, str | None] = field(default_factory=dict)  # add-on faults, by setting
    disk_size: int = 0  # this and the next: of the helper, in bytes
    disk_free: int = 0

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Observation:
        return cls(**{**fields, "cluster": ClusterView(**fields["cluster"])})


OBSERVE = Rpc[LabRequest, Observation]("observe", decode=Observation.from_json)
GATHER = Rpc[LabRequest, dict[str, str]]("gather", "observe")  # file name to content
