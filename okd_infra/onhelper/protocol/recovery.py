"""The calls for replacing nodes and their etcd members, and for restoring a backup."""

from __future__ import annotations

from typing import Optional, TypedDict

from .base import ClusterInfo, Lab, LabRequest, NodesRequest, Rpc, TimedNodesRequest


class NodeVms(TypedDict):
    lab: Lab
    vms: dict[str, str]  # of the nodes that are asked about


class Membership(TypedDict):
    has_api: bool
    about: ClusterInfo | None
    blank: list[str]  # nodes whose VM has never joined
    joining: list[str]
    unguarded_for: str | None  # why the quorum guard is off: node names, or a snapshot's checksum


class Registrations(TypedDict):
    chassis_ids: dict[str, str]  # from OVN-Kubernetes' annotation on each Node; may be empty
    unregistered: list[str]  # nodes whose Node we deleted, and that have not registered again


class DeleteNode(TypedDict):
    lab: Lab
    name: str
    vm: str  # the one that has taken the Node over
    chassis_id: str  # a Node with a different chassis id is not deleted


class UnfinishedRestore(TypedDict):
    """A restore that has started etcd from a backup, but has not yet reached a healthy cluster."""

    backup: str
    checksum: str
    was_latest: bool  # the user named the backup as `latest`
    rebuilt: list[str]
    node: str  # where etcd was restored
    others: list[str]  # the nodes whose etcd members were stopped
    restored_at: float


class Restored(TypedDict):
    lab: Lab
    restore: UnfinishedRestore
    redeploys: bool  # also restart the other control-plane pods, and the network's


MEMBERSHIP = Rpc[NodeVms, Membership]("membership", "recovery")
DISABLE_QUORUM_GUARD = Rpc[NodesRequest, None]("disable-quorum-guard", "recovery")
DELETE_MEMBER_CERTIFICATES = Rpc[NodesRequest, None]("delete-member-certificates", "recovery")
ENABLE_QUORUM_GUARD = Rpc[LabRequest, None]("enable-quorum-guard", "recovery")
RESTORED = Rpc[Restored, None]("restored", "recovery")
UNFINISHED_RESTORE = Rpc[None, Optional[UnfinishedRestore]](
    "unfinished-restore", "recovery", decode=lambda found: found or None
)
END_RESTORE = Rpc[None, None]("end-restore", "recovery")
DELETE_STALE_NODES = Rpc[NodeVms, list[str]]("delete-stale-nodes", "kubelets", decode=list)
REGISTRATIONS = Rpc[NodeVms, Registrations]("registrations", "kubelets")
DELETE_FOREIGN_NODE = Rpc[DeleteNode, None]("delete-foreign-node", "kubelets")
SILENT_KUBELETS = Rpc[NodesRequest, list[str]]("silent-kubelets", "kubelets", decode=list)
AWAIT_KUBELETS = Rpc[TimedNodesRequest, None]("await-kubelets", "kubelets")
