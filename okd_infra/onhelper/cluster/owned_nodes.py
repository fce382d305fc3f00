"""Tells which Nodes belong to this stack, by the labels and annotations that we put on them."""

from __future__ import annotations

from typing import Any

from ..host import state
from ..protocol import Lab, Node, planned
from . import kube, leases

_POOL = "okd-infra/pool"
_VM = "okd-infra/vm"
_JOINING = "okd-infra/joining"  # until the Node is Ready and has its certificates
_MADE_INFRA = "okd-infra/infra"
INFRA = "node-role.kubernetes.io/infra"


def by_name(api: kube.Api, lab: Lab) -> dict[str, Any]:
    """The Nodes by their names in the plan. A node may have registered with its full name."""
    nodes = api.get(kube.NODES)["items"]
    return {node["metadata"]["name"].removesuffix(f".{lab['zone']}"): node for node in nodes}


def path(node: Any) -> str:
    return f"{kube.NODES}/{node['metadata']['name']}"


def vm_of(node: Any) -> str | None:
    """The UUID of the Node's VM, from our annotation. None if the Node has none."""
    return kube.annotation(node, _VM)


def pool_of(node: Any) -> str | None:
    pool: str | None = node and node["metadata"].get("labels", {}).get(_POOL)
    return pool


def is_on(node: Any, vm: str) -> bool:
    """Whether the Node runs on this VM, as our annotation (maybe outdated) or its kubelet says."""
    return vm_of(node) in (None, vm) or _kubelet_reports(node, vm)


def _kubelet_reports(node: Any, vm: str) -> bool:
    reported: str = node.get("status", {}).get("nodeInfo", {}).get("systemUUID", "")
    return bool(vm) and reported.lower() == vm.lower()


def stale(api: kube.Api, lab: Lab, nodes: dict[str, Any], vms: dict[str, str]) -> set[str]:
    """The Nodes that belong to earlier VMs. A Node with a live kubelet never counts as one.

    If the kubelet is alive, only the UUID of its VM has changed.
    """
    suspects = [name for name in vms.keys() & nodes.keys() if not is_on(nodes[name], vms[name])]
    return leases.silent(api, lab, suspects, nodes)


def delete_unchanged(api: kube.Api, node: Any) -> bool:
    """Deletes a Node. Returns False if it has changed since it was read, as by a new kubelet."""
    preconditions = {key: node["metadata"][key] for key in ("uid", "resourceVersion")}
    try:
        api.call("DELETE", path(node), {"preconditions": preconditions})
    except kube.ApiError as error:
        if error.status not in (404, 409):
            raise
        return error.status == 404
    return True


def removed_from_plan(lab: Lab, nodes: dict[str, Any]) -> dict[str, Any]:
    staying = {node["name"] for node in lab["nodes"]}
    return {k: node for k, node in nodes.items() if k not in staying and vm_of(node) is not None}


def is_joining(node: Any, vm: str) -> bool:
    return vm_of(node) != vm or _JOINING in node["metadata"]["annotations"]


def is_unchanged(node: Any) -> bool:
    """Whether the Node has joined, and its kubelet still reports the VM that it joined from."""
    return has_joined(node) and _kubelet_reports(node, vm_of(node) or "")


def has_joined(node: Any) -> bool:
    return vm_of(node) is not None and _JOINING not in node["metadata"]["annotations"]


def known_names(lab: Lab) -> set[str]:
    nodes, recorded = _members(lab)
    return nodes.keys() | recorded.keys()


def blank(lab: Lab, vms: dict[str, str]) -> list[Node]:
    """The nodes that need an install: they have never joined, or their VM was recreated."""
    nodes, recorded = _members(lab)
    joined = nodes.keys() - stale(kube.client(lab), lab, nodes, vms)
    joined |= {name for name, vm in recorded.items() if name not in nodes and vm == vms.get(name)}
    return [node for node in planned(lab) if node["name"] not in joined]


def _members(lab: Lab) -> tuple[dict[str, Any], dict[str, str]]:
    """The cluster's Nodes, and each member's VM as the helper has recorded it.

    The helper's record is needed while the cluster is down, and for a deleted Node, whose machine
    the cluster cannot tell from a blank one.
    """
    recorded = state.load().members
    api = kube.await_api(lab) if recorded is None else kube.client(lab)
    nodes = by_name(api, lab) if recorded is None or api.answers() else {}
    return nodes, {name: vm for name, vm in (recorded or {}).items() if vm}


def annotate(api: kube.Api, planned_node: Node, node: Any, vm: str, *, is_joining: bool) -> None:
    """Labels a Node with its pool and role, and annotates it with its VM."""
    metadata = {"labels": {}, "annotations": {}} | node["metadata"]
    labels = {_POOL: planned_node["pool"], _MADE_INFRA: "" if planned_node["is_infra"] else None}
    # The infra label is taken away only from a node that got it from us.
    if planned_node["is_infra"] or _MADE_INFRA in metadata["labels"]:
        labels[INFRA] = labels[_MADE_INFRA]
    wanted = {"labels": labels, "annotations": {_VM: vm, _JOINING: "" if is_joining else None}}
    if any(metadata[kind].get(k) != v for kind in wanted for k, v in wanted[kind].items()):
        api.patch(path(node), {"metadata": wanted})
