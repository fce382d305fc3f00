"""Tests a storage class with a PVC, and refuses to remove a driver that volumes still need."""

from __future__ import annotations

import time
from typing import Any

from ..cluster import health, kube
from ..host.system import Failure
from . import inventory, objects, readiness

_PVCS = f"/api/v1/namespaces/{inventory.NAMESPACE}/persistentvolumeclaims"
_NODE, _SINCE = "volume.kubernetes.io/selected-node", "okd-infra/selected-at"
_ZONE = "topology.kubernetes.io/zone"
_SECONDS_PER_HOST = 5


def verify_class(api: kube.Api, name: str) -> None:
    """Creates a test PVC. Raises NotYet until it is bound, and then deletes it."""
    path = f"{_PVCS}/proof-{name}"
    if not (pvc := api.find(path)):
        size = {"requests": {"storage": "1Gi"}}
        spec = {"storageClassName": name, "accessModes": ["ReadWriteOnce"], "resources": size}
        metadata = {"name": f"proof-{name}", "annotations": _next_host(api, None)}
        pvc = api.call("POST", _PVCS, {"metadata": metadata, "spec": spec})
    if pvc["status"]["phase"] != "Bound" or "deletionTimestamp" in pvc["metadata"]:
        reason, selection = readiness.last_warning(api, pvc), pvc["metadata"].get("annotations", {})
        # The storage may exist on only some hosts, so try the next one.
        if reason and time.time() - float(selection.get(_SINCE, 0)) > _SECONDS_PER_HOST:
            api.patch(path, {"metadata": {"annotations": _next_host(api, selection.get(_NODE))}})
        reason = reason or "its driver has not answered"
        raise objects.NotYet(f"a PVC of the class {name} is not bound: {reason}")
    delete_test_pvcs(api, name)


def delete_test_pvcs(api: kube.Api, name: str) -> None:
    """Deletes the test PVC and the volumes of all tests, whatever the reclaim policy is."""
    pvc_name = f"proof-{name}"
    for volume in api.items(kube.VOLUMES):
        spec, pvc = volume["spec"], volume["spec"].get("claimRef", {})
        is_test = pvc.get("namespace") == inventory.NAMESPACE and pvc["name"] == pvc_name
        # A manually created volume can bind to the test PVC too, and may hold data.
        is_made_for_it = volume["metadata"]["name"] == f"pvc-{pvc.get('uid')}"
        if is_test and is_made_for_it and spec["persistentVolumeReclaimPolicy"] != "Delete":
            change = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
            api.patch(f"{kube.VOLUMES}/{volume['metadata']['name']}", change)
    api.delete(f"{_PVCS}/{pvc_name}")


def refuse_if_used(api: kube.Api, driver: str) -> None:
    pvcs = [
        kube.pvc_name(volume)
        for volume in filter(kube.is_bound, api.items(kube.VOLUMES))
        if volume["spec"].get("csi", {}).get("driver") == driver
        and volume["spec"]["claimRef"]["namespace"] != inventory.NAMESPACE
    ]
    if names := ", ".join(sorted(pvcs)):
        raise Failure(f"These PVCs still need {driver}: {names}. Delete them first.")


def _next_host(api: kube.Api, last: str | None) -> dict[str, str]:
    """Annotations that select a node, as the scheduler does for a class that waits for a pod."""
    nodes = _one_per_host({node["metadata"]["name"]: node for node in api.items(kube.NODES)})
    if not nodes:
        raise objects.NotYet("no node is Ready")
    index = nodes.index(last) + 1 if last in nodes else 0
    return {_NODE: nodes[index % len(nodes)], _SINCE: str(time.time())}


def _one_per_host(nodes: dict[str, Any]) -> list[str]:
    by_zone: dict[str | None, str] = {}
    ready = sorted(health.ready(nodes))
    for name in sorted(ready, key=lambda name: bool(nodes[name]["spec"].get("taints"))):
        by_zone.setdefault(nodes[name]["metadata"].get("labels", {}).get(_ZONE), name)
    # An existing machine has no zone label, and cannot attach the hypervisor's disks.
    return [name for zone, name in by_zone.items() if zone] or list(by_zone.values())
