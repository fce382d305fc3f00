"""Helps a kubelet rejoin the cluster, by checking and repairing its Node, lease and CSRs."""

from __future__ import annotations

from typing import Any

from ..cluster import csr, deleted_nodes, kube, leases, owned_nodes, waiting
from ..protocol import (
    AWAIT_KUBELETS,
    DELETE_FOREIGN_NODE,
    DELETE_STALE_NODES,
    REGISTRATIONS,
    SILENT_KUBELETS,
    ClusterView,
    DeleteNode,
    NodesRequest,
    NodeVms,
    Registrations,
    TimedNodesRequest,
)

_CHASSIS_ID = "k8s.ovn.org/node-chassis-id"


@DELETE_STALE_NODES.handled_by
def delete_stale_nodes(request: NodeVms) -> list[str]:
    api, deleted = kube.await_api(request["lab"]), []
    while True:
        nodes = owned_nodes.by_name(api, request["lab"])
        stale = sorted(owned_nodes.stale(api, request["lab"], nodes, request["vms"]))
        gone = [name for name in stale if owned_nodes.delete_unchanged(api, nodes[name])]
        deleted += gone
        if gone == stale:
            return deleted


@REGISTRATIONS.handled_by
def registrations(request: NodeVms) -> Registrations:
    api = kube.await_api(request["lab"])
    nodes = owned_nodes.by_name(api, request["lab"])
    unregistered = deleted_nodes.unregistered(api, nodes, request["vms"])
    ids = {name: _chassis_id(node) for name, node in nodes.items()}
    return Registrations(chassis_ids=ids, unregistered=unregistered)


@DELETE_FOREIGN_NODE.handled_by
def delete_foreign_node(request: DeleteNode) -> None:
    api, name = kube.await_api(request["lab"]), request["name"]
    deleted_nodes.remember(api, name, request["vm"])
    while True:
        node = owned_nodes.by_name(api, request["lab"]).get(name)
        is_foreign = node and _chassis_id(node) == request["chassis_id"]
        if not is_foreign or owned_nodes.delete_unchanged(api, node):
            return


@SILENT_KUBELETS.handled_by
def silent_kubelets(request: NodesRequest) -> list[str]:
    api, lab = kube.await_api(request["lab"]), request["lab"]
    return sorted(leases.silent(api, lab, request["nodes"], owned_nodes.by_name(api, lab)))


@AWAIT_KUBELETS.handled_by
def await_kubelets(request: TimedNodesRequest) -> None:
    """Approves the nodes' CSRs until each renews its lease and has both certificates."""
    lab, names = request["lab"], set(request["nodes"])
    api = kube.await_api(lab)
    watch = leases.Watch(api, lab)

    def are_back(cluster: ClusterView, _: dict[str, Any]) -> bool:
        awaiting = csr.awaiting_serving_csr(lab, api.items(csr.CSRS))
        return names <= watch.renewed() - awaiting and not cluster.approvable

    waiting.until(api, lab, request["timeout"], are_back)


def _chassis_id(node: Any) -> str:
    return kube.annotation(node, _CHASSIS_ID) or ""
