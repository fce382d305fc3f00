"""Cordons, drains and uncordons nodes for the commands that switch machines off and on."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import Any

from .. import readiness
from ..cluster import csr, drain, kube, leases, owned_nodes, served, version, waiting
from ..cluster.approver import approving
from ..host import planned_work
from ..host.system import say, wait_for
from ..protocol import (
    CERTIFICATES,
    CORDON,
    DRAIN,
    REJOIN,
    SET_DRAINED,
    UNCORDON,
    CertificateDates,
    ClusterView,
    DrainedHost,
    Lab,
    LabRequest,
    TimedNodesRequest,
)

# A kubelet asks for its serving certificate every 32 s at worst, and not while it has a valid one.
_SERVING_REQUEST_SECONDS = 45
_NEED_THE_ROUTERS = {
    *(f"operator {name}" for name in ("authentication", "console", "ingress")),
    "cluster version",
}


@CERTIFICATES.handled_by
def certificates(request: LabRequest) -> CertificateDates:
    api = kube.await_api(request["lab"])
    return {"installed_at": version.installed_at(api), "expire_at": version.signer_expiry(api)}


@CORDON.handled_by
def cordon(request: TimedNodesRequest) -> None:
    api = kube.await_api(request["lab"])
    for node in _requested_nodes(api, request):
        drain.cordon(api, node, drain.MAINTENANCE)


@DRAIN.handled_by
def drain_nodes(request: TimedNodesRequest) -> None:
    api = kube.await_api(request["lab"])
    drain.drain(api, _requested_nodes(api, request), drain.MAINTENANCE, request["timeout"])


@SET_DRAINED.handled_by
def set_drained(request: DrainedHost) -> None:
    planned_work.set_drained(request["host"], request["machines"])


@UNCORDON.handled_by
def uncordon(request: TimedNodesRequest) -> None:
    """Waits until the nodes are Ready, and uncordons them. Other nodes may be down."""
    _bring_back(request, awaits_health=False)


@REJOIN.handled_by
def rejoin(request: TimedNodesRequest) -> None:
    """Waits until the nodes are Ready, uncordons them, and waits until the cluster is healthy."""
    _bring_back(request, awaits_health=True)


def _bring_back(request: TimedNodesRequest, *, awaits_health: bool) -> None:
    lab, names, began = request["lab"], set(request["nodes"]), time.time()
    api = kube.client(lab)

    def is_back(cluster: ClusterView, nodes: dict[str, Any]) -> bool:
        # A Node stays Ready for a while after its machine has stopped. Its lease is more current.
        current = leases.by_node(api, lab)
        alive = {name for name in current if kube.seconds(current[name]["renewTime"]) > began}
        back = names & alive - readiness.missing(lab, cluster).keys()
        for name in back:
            drain.uncordon(api, nodes[name], drain.MAINTENANCE)
        faults = readiness.unhealthy_apart_from_cordons(cluster) if awaits_health else {}
        if back != names or cluster.approvable:
            return False
        return not faults or _are_due_to_an_expired_certificate(faults, lab)

    for name in waiting.until(api, lab, request["timeout"], is_back).cordoned:
        say(f"note: {name} stays cordoned, since okd-infra did not cordon it")
    _await_serving_requests(api, lab, names)


def _await_serving_requests(api: kube.Api, lab: Lab, names: set[str]) -> None:
    """Approves serving CSRs, which a kubelet with expired certificates sends once it is Ready."""

    def are_approved() -> bool:
        return names.isdisjoint(csr.awaiting_serving_csr(lab, api.items(csr.CSRS)))

    with approving(api, lab), suppress(kube.ApiError):
        wait_for(are_approved, _SERVING_REQUEST_SECONDS)


def _are_due_to_an_expired_certificate(faults: dict[str, str], lab: Lab) -> bool:
    """Whether the routers' expired certificate explains all faults, so that waiting is useless."""
    if not faults.keys() <= _NEED_THE_ROUTERS:
        return False
    has_expired = served.expiries(lab).get(served.ROUTERS, math.inf) < time.time()
    if has_expired:
        say(f"note: the routers' certificate has expired, which affects {', '.join(faults)}")
    return has_expired


def _requested_nodes(api: kube.Api, request: TimedNodesRequest) -> list[Any]:
    nodes = owned_nodes.by_name(api, request["lab"])
    return [nodes[name] for name in request["nodes"] if name in nodes]
