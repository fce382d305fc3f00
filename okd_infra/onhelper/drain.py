"""Moves a node's pods away, as far as their disruption budgets allow."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from . import health, kube, members
from .system import Failure, Progress, wait_for

_CORDONED = "okd-infra/cordoned"


def cordon(api: kube.Api, node: Any, reason: str) -> None:
    """A node that its owner has cordoned gets no mark, and so is never uncordoned by us."""
    if not node["spec"].get("unschedulable"):
        change = {"metadata": {"annotations": {_CORDONED: reason}}, "spec": {"unschedulable": True}}
        api.patch(members.path(node), change)


def uncordon(api: kube.Api, node: Any, reason: str) -> None:
    if node["metadata"].get("annotations", {}).get(_CORDONED) == reason:
        change = {"metadata": {"annotations": {_CORDONED: None}}, "spec": {"unschedulable": None}}
        api.patch(members.path(node), change)


def drain(api: kube.Api, nodes: list[Any], reason: str, timeout: int) -> None:
    """All of them, or none: a failure uncordons them again."""
    progress = Progress()
    obstacles: list[str] = []

    def is_empty() -> bool:
        try:
            obstacles[:] = [text for node in nodes for text in _evict_from(api, node)]
        except kube.ApiError as error:
            obstacles[:] = [str(error)]
        progress.tell(f"draining {names}: {len(obstacles)} pods left")
        return not obstacles

    names = ", ".join(node["metadata"]["name"] for node in nodes)
    for node in nodes:
        cordon(api, node, reason)
    if wait_for(is_empty, timeout, interval=1):
        return
    for node in nodes:
        with suppress(kube.ApiError):
            uncordon(api, api.get(members.path(node)), reason)
    raise Failure(
        "\n".join(
            [
                f"{names} could not be drained in {timeout} s, and stays as it is:",
                *(f"  {text}" for text in obstacles[:20]),
                "Move these pods or relax their budgets, or raise cluster.drainTimeout.",
            ]
        )
    )


def _evict_from(api: kube.Api, node: Any) -> list[str]:
    """Asks each pod to go, and returns why each that is left still is."""
    is_dead = bool(health.complaint(api.get(members.path(node)), health.NODE))
    obstacles = []
    for pod in api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={node['metadata']['name']}"):
        metadata = pod["metadata"]
        is_leaving = "deletionTimestamp" in metadata
        # A dead kubelet never confirms that a pod has ended.
        if _belongs_to_the_node(pod) or (is_leaving and is_dead):
            continue
        reason = "is ending" if is_leaving else _evict(api, metadata["namespace"], metadata["name"])
        obstacles.append(f"{metadata['namespace']}/{metadata['name']} {reason}")
    return obstacles


def _evict(api: kube.Api, namespace: str, name: str) -> str:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        api.call("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
    except kube.ApiError as error:
        return f"stays: {str(error).partition(': ')[2]}"
    return "is ending"


def _belongs_to_the_node(pod: Any) -> bool:
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    is_static = "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})
    return is_static or "DaemonSet" in owners
