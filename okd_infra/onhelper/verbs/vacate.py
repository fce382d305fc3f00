"""Lets go of what leaves the plan, while DNS and the balancer still serve it."""

from __future__ import annotations

import time
from functools import partial

from ..cluster import drain, kube, members, node_volumes, placement, volumes
from ..host import state
from ..host.system import Failure
from ..protocol import (
    NODE_VOLUMES,
    RETIRE,
    VACATE,
    VOLUMES,
    Departure,
    Look,
    NodeVolumes,
    Retire,
    Vacate,
    Vacated,
    Volumes,
    planned,
)


@VACATE.handled_by
def vacate(request: Vacate) -> Vacated:
    lab, saved = request["lab"], state.load()
    if not saved.is_installed:
        return {}
    drops_nfs = "nfs" in saved.finished and not request["keeps_nfs"]
    drops_nodes = bool((saved.members or {}).keys() - {node["name"] for node in lab["nodes"]})
    api = kube.reach(lab) if drops_nfs or drops_nodes else kube.client(lab)
    if not api.answers():
        return {}  # a cluster that is down may be waiting for this very helper
    if drops_nfs:
        volumes.refuse_if_bound(api)
    nodes = members.by_name(api, lab)
    departed = members.departed(lab, nodes)
    for name in nodes.keys() - departed.keys():
        drain.uncordon(api, nodes[name], drain.REMOVAL)  # its removal was called off
    if not departed:
        return {}
    # The pods need somewhere to go.
    placement.open_masters(api, request["placement"])
    staying = [node for node in planned(lab) if node["name"] in nodes]
    move_routers = partial(placement.apply, api, placement.among(staying, request["placement"]))
    drain.drain(api, list(departed.values()), drain.REMOVAL, request["timeout"], move_routers)
    with state.changing() as saved:
        saved.converged_digest = ""
    return {"drained_at": time.time()}


@VOLUMES.handled_by
def volumes_in_use(request: Look) -> Volumes:
    return Volumes(are_in_use=bool(volumes.claims(kube.client(request["lab"]))))


@NODE_VOLUMES.handled_by
def volumes_of_nodes(request: Departure) -> NodeVolumes:
    return node_volumes.look_up(kube.client(request["lab"]), request["lab"], request["nodes"])


@RETIRE.handled_by
def retire(request: Retire) -> None:
    """The last word before a node's VM is deleted. In an ordinary removal, the Node has gone."""
    lab, name = request["lab"], request["name"]
    if not state.load().is_installed:
        return
    api = kube.reach(lab)
    found = members.by_name(api, lab).get(name)
    if not found or members.vm_of(found) not in (None, request["vm"]):
        return
    if request["role"] != "worker":
        raise Failure(
            f"{name} stays: it is in the control plane, whose quorum must be checked first. "
            f"Run pulumi up without --replace, and then okd-infra replace {name}."
        )
    # Should the VM stay after all, the next update uncordons it.
    with state.changing() as saved:
        saved.converged_digest = ""
    drain.drain(api, [found], drain.REMOVAL, request["timeout"])
    if members.vm_of(found) is None:  # its update was cut short, and no later one would know it
        api.delete(members.path(found))
