"""Drains the nodes that leave the plan, while DNS and the load balancer still serve them."""

from __future__ import annotations

from functools import partial
from typing import Any

from .. import data_loss
from ..cluster import deleted_nodes, drain, kube, node_volumes, owned_nodes, placement, volumes
from ..host import consent, state
from ..host.system import Failure
from ..protocol import (
    DRAIN_REMOVED,
    NODE_VOLUMES,
    PRE_DELETE,
    VOLUMES,
    Deletion,
    DrainRemoved,
    LabRequest,
    NodesRequest,
    NodeVolumes,
    Volumes,
    planned,
)


@DRAIN_REMOVED.handled_by
def drain_removed(request: DrainRemoved) -> None:
    lab, saved = request["lab"], state.load()
    consent.update(request["delete_data"], [node["name"] for node in lab["nodes"]])
    if not saved.is_installed:
        return
    drops_nfs = "nfs" in saved.finished and not request["keeps_nfs"]
    drops_nodes = bool((saved.members or {}).keys() - {node["name"] for node in lab["nodes"]})
    api = kube.await_api(lab) if drops_nfs or drops_nodes else kube.client(lab)
    if not api.answers():
        return  # a cluster that is down may need this helper's files to come back
    if drops_nfs:
        volumes.refuse_if_bound(api)
    nodes = owned_nodes.by_name(api, lab)
    removed = owned_nodes.removed_from_plan(lab, nodes)
    for name in nodes.keys() - removed.keys():
        drain.uncordon(api, nodes[name], drain.REMOVAL)  # its removal was cancelled
    if not removed:
        return
    bound = node_volumes.look_up(api, lab, removed)
    pools = {name: owned_nodes.pool_of(node) for name, node in removed.items()}
    refusals = [_refusal(name, pool, [], bound) for name, pool in pools.items()]
    if any(refusals):
        raise Failure("\n".join(filter(None, refusals)))
    # The pods need somewhere to go.
    placement.make_masters_schedulable(api, request["placement"])
    staying = [node for node in planned(lab) if node["name"] in nodes]
    routers = placement.limited_to(staying, request["placement"])
    move_routers = partial(placement.apply, api, routers)
    drain.drain(api, list(removed.values()), drain.REMOVAL, request["timeout"], move_routers)
    with state.changing() as saved:
        saved.converged_digest = ""


@VOLUMES.handled_by
def volumes_in_use(request: LabRequest) -> Volumes:
    return Volumes(are_in_use=bool(volumes.pvcs(kube.client(request["lab"]))))


@NODE_VOLUMES.handled_by
def volumes_of_nodes(request: NodesRequest) -> NodeVolumes:
    return node_volumes.look_up(kube.client(request["lab"]), request["lab"], request["nodes"])


@PRE_DELETE.handled_by
def pre_delete(deletion: Deletion) -> None:
    """The pre-delete hook of a node's VM. It refuses to lose data, and drains the Node."""
    request = deletion["node"]
    lab, name = request["lab"], request["name"]
    if not state.load().is_installed:
        return
    api = kube.await_api(lab)
    node = owned_nodes.by_name(api, lab).get(name)
    if node and owned_nodes.vm_of(node) not in (None, request["vm"]):
        node = None  # the Node belongs to another VM
    if request["role"] == "worker":
        _refuse_to_lose_data(api, deletion, node)
    elif node:
        raise Failure(
            f"{name} was not deleted: it is in the control plane, so quorum must be checked first. "
            f"Run pulumi up without --replace, and then okd-infra replace {name}."
        )
    if not node:
        return
    # If the VM is not deleted after all, the next update uncordons its Node.
    with state.changing() as saved:
        saved.converged_digest = ""
    drain.drain(api, [node], drain.REMOVAL, request["timeout"])
    if owned_nodes.vm_of(node) is None:  # unannotated, so no later update would delete it
        deleted_nodes.remember_removal(api, name, request["vm"])
        api.delete(owned_nodes.path(node))


def _refuse_to_lose_data(api: kube.Api, deletion: Deletion, node: Any) -> None:
    request, saved_consent = deletion["node"], consent.load()
    name, pool = request["name"], request.get("pool") or owned_nodes.pool_of(node)
    if saved_consent.is_given_for(pool):
        return
    # 0.2.0 saved no pool. The update that removes a node from the plan has checked its disks.
    if "pool" not in request and not saved_consent.has_left_the_plan(name):
        raise Failure(
            f"{name} was not deleted: its pre-delete hook is from an earlier okd-infra, and cannot "
            "check its disks for data. Run pulumi up without --replace or --target first."
        )
    if node:  # otherwise two nodes that leave together could each rely on the other
        drain.cordon(api, node, drain.REMOVAL)
    bound = node_volumes.look_up(api, request["lab"], [name] if node else [])
    if refusal := _refusal(name, pool, deletion["disks"], bound):
        if node:
            drain.uncordon(api, api.get(owned_nodes.path(node)), drain.REMOVAL)
        raise Failure(refusal)


def _refusal(name: str, pool: str | None, disks: list[str], bound: NodeVolumes) -> str:
    """The error if removing the node would lose data without deleteData. Otherwise empty."""
    loss = data_loss.describe(name, disks, bound)
    if not loss or consent.load().is_given_for(pool):
        return ""
    return (
        f"{loss}, so it stays. To lose that data, set workers.{pool or 'POOL'}.deleteData to true "
        "and run pulumi up without --target. To remove the pool, also set its count: 0."
    )
