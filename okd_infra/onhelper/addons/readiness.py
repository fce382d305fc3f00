"""Says whether an applied object is ready, and if not, the reason that it reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from ..cluster import health, kube
from .discovery import Discovery
from .identity import JOB, SUBSCRIPTION, Identity, identity_of

_UNREADY_PHASES = "Pending", "Progressing", "Installing", "InstallReady", "Error", "Failed"
_WITHOUT_STATUS = (
    *("ConfigMap", "Secret", "ServiceAccount", "Service", "Namespace", "StorageClass"),
    *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "NetworkPolicy"),
)


class Fault(NamedTuple):
    text: str
    is_final: bool = False  # waiting does not help


def can_fail(name: Identity) -> bool:
    return name.kind not in _WITHOUT_STATUS


def fault(discovery: Discovery, name: Identity) -> Fault | None:
    if not (live := discovery.find(name)):
        return None if name.group_kind == JOB else Fault(f"{name} is gone")  # a Job may expire
    if name.group_kind == SUBSCRIPTION and (plan := _unapproved_plan(discovery.api, live)):
        approve = """--type merge -p '{"spec":{"approved":true}}'"""
        return Fault(
            f"{name} waits for a manual approval. Set its installPlanApproval to Automatic, or "
            f"run: okd-infra oc patch installplan {plan} -n {name.namespace} {approve}",
            is_final=True,
        )
    has_failed = name.group_kind == JOB and bool(health.problem(live, {"Failed": False}))
    return Fault(text, has_failed) if (text := problem(discovery.api, live)) else None


def problem(api: kube.Api, live: Any) -> str | None:
    is_known = live["apiVersion"].rpartition("/")[0] in _KNOWN_GROUPS
    check = _CHECKS.get(live["kind"], _by_convention) if is_known else _by_convention
    reason = check(api, live)
    return reason and f"{identity_of(live)}: {reason}"


def last_warning(api: kube.Api, live: Any) -> str | None:
    metadata = live["metadata"]
    query = f"fieldSelector=involvedObject.uid%3D{metadata['uid']},type%3DWarning"
    events = api.items(f"/api/v1/namespaces/{metadata['namespace']}/events?{query}")
    events.sort(key=lambda event: event.get("lastTimestamp") or "")
    return " ".join(events[-1]["message"].split()) if events else None


def _workload(api: kube.Api, live: Any) -> str | None:
    spec, status = live["spec"], live.get("status", {})
    if live["kind"] == "DaemonSet":
        wanted = status.get("desiredNumberScheduled")
        updated, available = "updatedNumberScheduled", "numberAvailable"
    else:
        wanted = spec.get("replicas", 1)
        updated, available = "updatedReplicas", "availableReplicas"
    if spec.get("updateStrategy", {}).get("type") == "OnDelete":  # old pods stay until deleted
        updated = available
    ready = min(status.get(updated, 0), status.get(available, 0))
    is_current = status.get("observedGeneration") == live["metadata"]["generation"]
    if spec.get("paused") or (is_current and ready == wanted == status.get("replicas", wanted)):
        return None
    refused = health.problem(live, {"ReplicaFailure": False})
    namespace, labels = live["metadata"]["namespace"], spec["selector"].get("matchLabels", {})
    reason = refused or _pods_reason(api, namespace, labels) or last_warning(api, live)
    return f"{ready} of {wanted or 0} pods are ready" + (f": {reason}" if reason else "")


def _pods_reason(api: kube.Api, namespace: str, labels: dict[str, str]) -> str | None:
    selector = quote(",".join(f"{key}={value}" for key, value in labels.items()))
    pods = f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
    return next(filter(None, (_pod(api, pod) for pod in api.items(pods))), None)


def _pod(api: kube.Api, pod: Any) -> str | None:
    status = pod.get("status", {})
    if status.get("phase") == "Succeeded" or not health.problem(pod, {"Ready": True}):
        return None
    for container in (
        *status.get("initContainerStatuses", ()),
        *status.get("containerStatuses", ()),
    ):
        if (waiting := container["state"].get("waiting", {})).get("message"):
            return f"{waiting['reason']}: {waiting['message']}"
    return last_warning(api, pod) or f"{pod['metadata']['name']} is not ready"


def _job(api: kube.Api, live: Any) -> str | None:
    is_held = live["spec"].get("suspend")
    wanted = {"Failed": False, "Complete": True}
    return None if is_held else health.problem(live, wanted)


def _catalog(api: kube.Api, live: Any) -> str | None:
    state = live.get("status", {}).get("connectionState", {}).get("lastObservedState")
    if state == "READY":
        return None
    name, namespace = live["metadata"]["name"], live["metadata"]["namespace"]
    reason = _pods_reason(api, namespace, {"olm.catalogSource": name})
    return reason or f"{live['spec'].get('image')} is {state or 'not served'}"


def _subscription(api: kube.Api, live: Any) -> str | None:
    failures = ("ResolutionFailed", "InstallPlanFailed", "BundleUnpackFailed")
    if failure := health.problem(live, dict.fromkeys(failures, False)):
        return failure
    if not (name := live.get("status", {}).get("installedCSV")):
        return "nothing is installed yet"
    root = f"/apis/{live['apiVersion']}/namespaces/{live['metadata']['namespace']}"
    status = (api.find(f"{root}/clusterserviceversions/{name}") or {}).get("status", {})
    if status.get("phase") == "Succeeded":
        return None
    return f"{name} is {status.get('phase', 'missing')}: {status.get('message', '')}"


def _unapproved_plan(api: kube.Api, subscription: Any) -> str | None:
    """The unapproved InstallPlan that blocks an operator's first install. Upgrades are ignored."""
    status = subscription.get("status", {})
    if status.get("installedCSV") or not (plan := status.get("installPlanRef")):
        return None
    root = f"/apis/{subscription['apiVersion']}/namespaces/{plan['namespace']}"
    live = api.find(f"{root}/installplans/{plan['name']}")
    return plan["name"] if live and not live["spec"]["approved"] else None


def _application(api: kube.Api, live: Any) -> str | None:
    """Checks an Argo CD Application's first sync. Argo CD itself reports later problems."""
    status, source = live.get("status", {}), live["spec"].get("source")
    errors = [c["message"] for c in status.get("conditions") or () if c["type"].endswith("Error")]
    operation, sync = status.get("operationState", {}), status.get("sync", {})
    is_current = sync.get("comparedTo", {}).get("source") == source or not source
    has_synced = sync.get("status") == "Synced" or operation.get("phase") == "Succeeded"
    is_manual = "automated" not in live["spec"].get("syncPolicy", {})
    if is_current and not errors and (has_synced or is_manual):
        return None
    return str(next(iter(errors), operation.get("message", "it has not been synced yet")))


def _version(api: kube.Api, live: Any) -> str | None:
    wanted = live["spec"].get("capabilities", {}).get("additionalEnabledCapabilities", ())
    enabled = live["status"].get("capabilities", {}).get("enabledCapabilities", ())
    missing = [name for name in wanted if name not in enabled]
    return f"{', '.join(missing)} is not enabled" if missing else None


def _by_convention(api: kube.Api, live: Any) -> str | None:
    """Checks any other kind by its phase, or by its Ready or Available condition."""
    status = live["status"] if isinstance(live.get("status"), dict) else {}
    conditions = [each for each in status.get("conditions") or () if isinstance(each, dict)]
    positive = {
        each["type"]: True for each in conditions if each.get("type") in ("Ready", "Available")
    }
    if positive:
        return health.problem(live, positive)
    if (phase := status.get("phase")) in _UNREADY_PHASES:
        return f"it is {phase}: {status.get('message', '')}".removesuffix(": ")
    return None


# Other groups have kinds of the same names.
_KNOWN_GROUPS = (
    *("", "apiextensions.k8s.io", "apps", "argoproj.io", "batch", "config.openshift.io"),
    "operators.coreos.com",
)
_CHECKS: dict[str, Callable[[kube.Api, Any], str | None]] = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), _workload),
    "Pod": _pod,
    "Job": _job,
    "CustomResourceDefinition": lambda _, live: health.problem(live, {"Established": True}),
    "PersistentVolumeClaim": lambda _, live: None,  # it may wait for its first pod
    "CatalogSource": _catalog,
    "Subscription": _subscription,
    "Application": _application,
    "ClusterVersion": _version,
}
