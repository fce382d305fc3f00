"""Drains nodes, as far as their pods' disruption budgets allow.

This does not use `oc adm drain`. A new helper drains before it has `oc`, and `oc` gives up on a pod
at the first error from an API server, which restarts when nodes do.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ..host.system import Failure, Progress, wait_for
from . import health, kube, owned_nodes

REMOVAL, MAINTENANCE = "removal", "maintenance"  # the values of the annotation below
_CORDONED = "okd-infra/cordoned"


def cordon(api: kube.Api, node: Any, reason: str) -> None:
    """Cordons a node and records why. A node that the user has cordoned is left as it is."""
    if not node["spec"].get("unschedulable"):
        change = {"metadata": {"annotations": {_CORDONED: reason}}, "spec": {"unschedulable": True}}
        api.patch(owned_nodes.path(node), change)


def uncordon(api: kube.Api, node: Any, reason: str) -> None:
    if kube.annotation(node, _CORDONED) == reason:
        change = {"metadata": {"annotations": {_CORDONED: None}}, "spec": {"unschedulable": None}}
        api.patch(owned_nodes.path(node), change)


def is_cordoned_by_user(node: Any) -> bool:
    is_ours = _CORDONED in node["metadata"].get("annotations", {})
    return bool(node["spec"].get("unschedulable")) and not is_ours


def is_leaving(node: Any) -> bool:
    return kube.annotation(node, _CORDONED) == REMOVAL


def pods_to_evict(pods: list[Any], initial: Collection[str], dead: Collection[str]) -> list[Any]:
    """The pods to evict next. `initial` has the UIDs of the pods that the drain began with.

    Routers are evicted last, so that a drain which another pod blocks interrupts no traffic.
    """
    left = [
        pod
        for pod in pods
        # A pod that tolerates the cordon comes back as often as it is evicted.
        if pod["metadata"]["uid"] in initial
        and not _belongs_to_the_node(pod)
        # A dead kubelet never confirms that a pod has ended.
        and not (pod["spec"]["nodeName"] in dead and "deletionTimestamp" in pod["metadata"])
    ]
    return [pod for pod in left if not _is_router(pod)] or left


def drain(
    api: kube.Api,
    nodes: list[Any],
    reason: str,
    timeout: int,
    before_routers: Callable[[], object] = lambda: None,
) -> None:
    """Drains all of the nodes. If that fails, it uncordons all of them again."""
    names = ", ".join(node["metadata"]["name"] for node in nodes)
    progress = Progress()
    obstacles: list[str] = []

    def is_empty() -> bool:
        try:
            problems = health.problems(api.items(kube.NODES), health.NODE)
            dead = {name for name, problem in problems.items() if problem}
            pods = pods_to_evict(_pods_on(api, nodes), initial, dead)
            if all(map(_is_router, pods)):
                before_routers()
            obstacles[:] = [_evict(api, pod["metadata"]) for pod in pods]
        except kube.ApiError as error:
            obstacles[:] = [str(error)]
        progress.report(f"draining {names}: {len(obstacles)} pods left")
        return not obstacles

    for node in nodes:
        cordon(api, node, reason)
    initial = {pod["metadata"]["uid"] for pod in _pods_on(api, nodes)}
    if wait_for(is_empty, timeout, interval=1):
        return
    for node in nodes:
        with suppress(kube.ApiError):
            uncordon(api, api.get(owned_nodes.path(node)), reason)
    lines = "".join(f"  {text}\n" for text in obstacles[:20])
    raise Failure(
        f"{names} could not be drained in {timeout} s, and stays as it is:\n{lines}"
        "Move these pods or relax their budgets, or raise cluster.drainTimeout."
    )


def _pods_on(api: kube.Api, nodes: list[Any]) -> list[Any]:
    query = "/api/v1/pods?fieldSelector=spec.nodeName="
    return [pod for node in nodes for pod in api.items(query + node["metadata"]["name"])]


def _is_router(pod: Any) -> bool:
    return bool(pod["metadata"]["namespace"] == "openshift-ingress")


def _evict(api: kube.Api, pod: Any) -> str:
    """Requests a pod's eviction, and returns why the pod is still there."""
    namespace, name = pod["namespace"], pod["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        if "deletionTimestamp" not in pod:
            api.call("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
    except kube.ApiError as error:
        return f"{namespace}/{name} stays: {error.reason}"
    return f"{namespace}/{name} is ending"


def _belongs_to_the_node(pod: Any) -> bool:
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    is_static = "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})
    return is_static or "DaemonSet" in owners
