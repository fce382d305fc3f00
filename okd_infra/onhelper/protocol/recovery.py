"""Replacing nodes and their etcd members, and restoring a backup."""

from __future__ import annotations

from typing import Optional, TypedDict

from .base import About, Lab, Look, Maintain, Verb


class Census(TypedDict):
    lab: Lab
    vms: dict[str, str]  # of the nodes that are asked about


class Standing(TypedDict):
    has_api: bool
    about: About | None
    blank: list[str]  # nodes whose VM has never joined
    joining: list[str]
    unguarded_for: str | None  # the nodes that are being replaced, or the snapshot being restored


class SomeNodes(TypedDict):
    lab: Lab
    nodes: list[str]


class Registrations(TypedDict):
    chassis_ids: dict[str, str]  # as OVN-Kubernetes has noted them on the Nodes; or empty
    unregistered: list[str]  # we have deleted their Nodes, and their kubelets have made no new one


class DeleteNode(TypedDict):
    lab: Lab
    name: str
    chassis_id: str  # a Node with another one stays


class UnfinishedRestore(TypedDict):
    """A restore that has started etcd from a backup, but has not yet reached a healthy cluster."""

    backup: str
    checksum: str
    was_latest: bool  # the user asked for it by that word
    rebuilt: list[str]
    node: str  # where etcd was restored
    others: list[str]  # whose members were stopped
    restored_at: float


class Restored(TypedDict):
    lab: Lab
    restore: UnfinishedRestore
    redeploys: bool  # all of the control plane and the network, and not only etcd


STANDING = Verb[Census, Standing]("standing", "recover")
UNGUARD = Verb[SomeNodes, None]("unguard", "recover")
UNSEAT = Verb[SomeNodes, None]("unseat", "recover")
GUARD = Verb[Look, None]("guard", "recover")
RESTORED = Verb[Restored, None]("restored", "recover")
UNFINISHED_RESTORE = Verb[None, Optional[UnfinishedRestore]](
    "unfinished-restore", "recover", decode=lambda found: found or None
)
END_RESTORE = Verb[None, None]("end-restore", "recover")
DELETE_STALE_NODES = Verb[Census, list[str]]("delete-stale-nodes", "kubelets", decode=list)
REGISTRATIONS = Verb[Look, Registrations]("registrations", "kubelets")
DELETE_FOREIGN_NODE = Verb[DeleteNode, None]("delete-foreign-node", "kubelets")
SILENT_KUBELETS = Verb[SomeNodes, list[str]]("silent-kubelets", "kubelets", decode=list)
AWAIT_KUBELETS = Verb[Maintain, None]("await-kubelets", "kubelets")
