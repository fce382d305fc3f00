"""Applies the `finish` settings. Each is applied only when it changes, so manual edits stay.

A step whose setting is off still looks for objects that it once created, because a restore can
bring them back.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..addons import readiness
from ..cluster import admins, backups, capabilities, kube, login, volumes
from ..host import notes, state
from ..host.system import Failure, Progress, digest, say, wait_for
from ..protocol import AWAIT_REGISTRY, FINISH, Finish, LabRequest

Step = Callable[[kube.Api, Any], None]
_REGISTRY = "/apis/imageregistry.operator.openshift.io/v1/configs/cluster"
_OPERATOR_HUB = f"{kube.CONFIG}/operatorhubs/cluster"
_PVCS = "/api/v1/namespaces/openshift-image-registry/persistentvolumeclaims"
_PVC = "okd-infra-registry"
_APPLIED = "okd-infra/finish"  # an annotation: the digest of the setting that was last applied
_BIND_SECONDS = 120
_PROVISION_SECONDS = 600  # GitOps may still have to create the storage class
_BOUND = "registry-claim"  # a key in `State.finished`


@FINISH.handled_by
def finish(request: Finish) -> None:
    lab, wanted = request["lab"], request["steps"]
    passwords, done = wanted["passwords"], set()
    # A cluster that is down must not block other edits, unless it has just been restored.
    cleans_up = notes.read("restored") or kube.client(lab).answers()
    keeping_last = partial(_keeping_last_value, request)
    steps: dict[str, tuple[Any, Step]] = {
        "nfs": (wanted["nfs"], volumes.reconcile),
        "registry": (wanted["registry"], keeping_last("registry", _REGISTRY, _set_registry)),
        "catalogs": (wanted["catalogs"], keeping_last("catalogs", _OPERATOR_HUB, _set_catalogs)),
        "admins": (wanted["admins"], lambda api, new: admins.reconcile(api, lab, new, passwords)),
        "backup": (wanted["backup"], lambda api, new: backups.reconcile(api, lab, new)),
    }
    for name, (setting, step) in steps.items():
        before = state.load().finished.get(name)
        off = backups.TURNED_OFF if name == "backup" and before else None
        wanted_digest = digest(setting) if setting else off
        if before != wanted_digest:
            say(f"finishing: {name}")
        elif setting or not cleans_up:
            continue
        step(kube.await_api(lab), setting)
        done.add(name)
        _record(name, wanted_digest)
    # kubeadmin stays removed, even if a restore brings it back after the setting is gone.
    if wanted["removes_kubeadmin"] or (cleans_up and "kubeadmin" in state.load().finished):
        if admins.has_kubeadmin(api := kube.await_api(lab)):
            # This cannot be undone, so first test that an administrator can log in now.
            if wanted["removes_kubeadmin"] and "admins" not in done:
                login.verify_password(api, lab, *min(passwords.items()))
            admins.remove_kubeadmin(api)
        _record("kubeadmin", "removed")
    notes.write("restored", None)


@AWAIT_REGISTRY.handled_by
def await_registry(request: LabRequest) -> None:
    """Waits until the registry's PVC is bound, once after each change of finish.registry."""
    if _BOUND in state.load().finished:
        return
    api, progress = kube.await_api(request["lab"]), Progress()

    def is_bound() -> bool:
        if obstacle := _why_unbound(api):
            progress.report(f"finish.registry: waiting for its PVC: {obstacle}")
        return not obstacle

    if not wait_for(is_bound, _PROVISION_SECONDS, interval=1) and (obstacle := _why_unbound(api)):
        raise Failure(
            f"finish.registry: the PVC {_PVC} is not bound after {_PROVISION_SECONDS} s: "
            f"{obstacle}.\nGive the cluster a default storage class with {volumes.SIZE} free, "
            "or set finish.registry: emptyDir. Then run pulumi up."
        )
    _record(_BOUND, "bound")


def _why_unbound(api: kube.Api) -> str | None:
    """Why the PVC is not bound. None if it is, or if the user gave the registry other storage."""
    try:
        spec = api.get(_REGISTRY)["spec"]
        in_use = spec.get("storage", {}).get("pvc", {}).get("claim")
        if in_use != _PVC or spec["managementState"] != "Managed":
            return None
        pvc = api.get(f"{_PVCS}/{_PVC}")
        if pvc["status"]["phase"] == "Bound":
            return None
        if not (name := pvc["spec"].get("storageClassName")):
            return "the cluster has no default storage class"
        return readiness.last_warning(api, pvc) or f"the class {name} has given it no volume"
    except kube.ApiError as error:
        return str(error)


def _record(name: str, wanted_digest: str | None) -> None:
    with state.changing() as saved:
        saved.finished = {k: v for k, v in {**saved.finished, name: wanted_digest}.items() if v}


def _keeping_last_value(request: Finish, name: str, path: str, apply: Step) -> Step:
    """Wraps a step to reapply its last value after a restore, even if the setting was removed."""

    def step(api: kube.Api, setting: Any) -> None:
        if not setting:
            setting, resource = notes.read(f"finish.{name}"), api.find(path)
            if not (setting and resource):
                return
            if kube.annotation(resource, _APPLIED) == digest(setting):
                return
        capabilities.enable(api, request.get("capabilities"), path)
        apply(api, setting)
        api.patch(path, {"metadata": {"annotations": {_APPLIED: digest(setting)}}})
        notes.write(f"finish.{name}", setting)

    return step


def _set_catalogs(api: kube.Api, spec: dict[str, Any]) -> None:
    api.patch(_OPERATOR_HUB, {"spec": spec})


def _set_registry(api: kube.Api, storage: str) -> None:
    _record(_BOUND, None)
    if storage == "removed":
        # The operator deletes the storage that it manages, with the images in it.
        keep = {"managementState": "Unmanaged"}
        api.patch(_REGISTRY, {"spec": {"managementState": "Removed", "storage": keep}})
    else:
        # One replica with the strategy Recreate works with every kind of volume.
        spec = {"managementState": "Managed", "replicas": 1, "rolloutStrategy": "Recreate"}
        backing = {"emptyDir": {}} if storage == "emptyDir" else _create_pvc(api)
        # The operator refuses two kinds of storage, and would keep the old managementState.
        earlier = dict.fromkeys(api.get(_REGISTRY)["spec"].get("storage", {}))
        api.patch(_REGISTRY, {"spec": {**spec, "storage": {**earlier, **backing}}})


def _create_pvc(api: kube.Api) -> dict[str, Any]:
    path = f"{_PVCS}/{_PVC}"
    if not api.find(path):
        size = {"requests": {"storage": volumes.SIZE}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
        api.call("POST", _PVCS, {"metadata": {"name": _PVC}, "spec": spec})
    # Another class may bind only once a pod uses the PVC, or be created later by an add-on.
    is_ours = api.get(path)["spec"].get("storageClassName") == volumes.CLASS
    if is_ours and not wait_for(lambda: api.get(path)["status"]["phase"] == "Bound", _BIND_SECONDS):
        raise Failure("The registry's PVC finds no free volume. Raise finish.nfsVolumes.")
    return {"pvc": {"claim": _PVC}}
