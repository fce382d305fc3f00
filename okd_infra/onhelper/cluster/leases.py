"""Tells from its lease whether a kubelet is alive. A Node stays Ready for a while after it dies."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any

from ..protocol import Lab
from . import kube

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_DEFAULT_SECONDS = 40  # a kubelet renews its lease four times in this period


class Watch:
    """Tells which leases were renewed since the watch began. It compares no clocks."""

    def __init__(self, api: kube.Api, lab: Lab) -> None:
        self._api, self._lab = api, lab
        self.initial = by_node(api, lab)

    def renewed(self) -> set[str]:
        return {
            name
            for name, lease in by_node(self._api, self._lab).items()
            if lease.get("renewTime") != self.initial.get(name, {}).get("renewTime")
        }


def by_node(api: kube.Api, lab: Lab) -> dict[str, Any]:
    """The spec of each kubelet's lease, by the node's name in the plan."""
    leases, suffix = api.items(_LEASES), f".{lab['zone']}"
    return {lease["metadata"]["name"].removesuffix(suffix): lease["spec"] for lease in leases}


def silent(api: kube.Api, lab: Lab, names: Collection[str], nodes: dict[str, Any]) -> set[str]:
    """The nodes in `names` whose kubelets renew no lease. May wait for a lease's duration."""
    if not names:
        return set()
    watch, began = Watch(api, lab), time.monotonic()
    leases = {name: watch.initial.get(name, {}) for name in names}
    dead = {name for name in names if _is_known_dead(nodes.get(name, {}), leases[name])}
    not_renewed = set(names) - dead
    while not_renewed and time.monotonic() - began < max(_lifetime(leases[n]) for n in not_renewed):
        time.sleep(0.5)
        not_renewed -= watch.renewed()
    return dead | not_renewed


def _is_known_dead(node: Any, lease: Any) -> bool:
    """Whether both the node controller and our own clock say that the kubelet is gone."""
    conditions = node.get("status", {}).get("conditions") or []
    is_unknown = any((c["type"], c["status"]) == ("Ready", "Unknown") for c in conditions)
    renewed_at = kube.seconds(lease["renewTime"]) if "renewTime" in lease else 0
    return is_unknown and renewed_at + _lifetime(lease) < time.time()


def _lifetime(lease: Any) -> int:
    return int(lease.get("leaseDurationSeconds") or _DEFAULT_SECONDS)
