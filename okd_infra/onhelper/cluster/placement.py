"""Sets where workloads and routers may run."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from ..host.system import Progress, say, wait_for
from ..protocol import Node, Placement
from . import kube, owned_nodes

_ROUTERS = (
    "/apis/operator.openshift.io/v1/namespaces/openshift-ingress-operator"
    "/ingresscontrollers/default"
)
_DEPLOYMENT = "/apis/apps/v1/namespaces/openshift-ingress/deployments/router-default"
_SCHEDULER = f"{kube.CONFIG}/schedulers/cluster"
_APPLIED = "okd-infra/placement"
_ROLLOUT_SECONDS = 300


def make_masters_schedulable(api: kube.Api, placement: Placement) -> None:
    if placement["masters_schedulable"]:
        api.patch(_SCHEDULER, {"spec": {"mastersSchedulable": True}})


def limited_to(nodes: list[Node], placement: Placement) -> Placement:
    """Limits the router count to what these nodes can run. Extra routers would block a drain."""
    if placement["routers_on_infra"]:
        hosts = [node for node in nodes if node["is_infra"]]
    else:
        hosts = [n for n in nodes if n["role"] == "worker" or placement["masters_schedulable"]]
    return {**placement, "router_count": max(min(placement["router_count"], len(hosts)), 1)}


def apply(api: kube.Api, placement: Placement) -> bool:
    """Places the routers, or returns False if there are none yet. Only a change is applied."""
    if not (routers := api.find(_ROUTERS)):
        return False
    wanted = json.dumps(placement, sort_keys=True)
    applied = kube.annotation(routers, _APPLIED)
    if applied == wanted:
        return True
    previous = json.loads(applied or "{}")
    make_masters_schedulable(api, placement)
    spec: dict[str, object] = {"replicas": placement["router_count"]}
    if placement["routers_on_infra"]:
        selector = {"matchLabels": {owned_nodes.INFRA: ""}}
        node_placement: dict[str, object] = {"nodeSelector": selector}
        if "tolerations" in placement or "tolerations" in previous:
            node_placement["tolerations"] = placement.get("tolerations")
        spec["nodePlacement"] = node_placement
    elif previous.get("routers_on_infra"):
        spec["nodePlacement"] = None
    api.patch(_ROUTERS, {"metadata": {"annotations": {_APPLIED: wanted}}, "spec": spec})
    return True


def await_routers(api: kube.Api) -> None:
    """Waits for the routers' roll-out. A time-out only warns, since a manual edit may cause it."""
    progress = Progress()

    def is_rolled_out() -> bool:
        with suppress(kube.ApiError):
            if _is_rolled_out(api.get(_ROUTERS)["spec"], api.get(_DEPLOYMENT)):
                return True
        progress.report("waiting for the routers")
        return False

    if not wait_for(is_rolled_out, _ROLLOUT_SECONDS):
        say("note: the routers are not ready yet; see okd-infra oc get pods -n openshift-ingress")


def _is_rolled_out(wanted: Any, deployment: Any) -> bool:
    spec, status = deployment["spec"], deployment["status"]
    selector = wanted.get("nodePlacement", {}).get("nodeSelector", {}).get("matchLabels", {})
    deployed = spec["template"]["spec"].get("nodeSelector", {})
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
    return (
        (owned_nodes.INFRA in selector) == (owned_nodes.INFRA in deployed)
        and status.get("observedGeneration") == deployment["metadata"]["generation"]
        and counts == {spec["replicas"]} == {wanted.get("replicas", spec["replicas"])}
    )
