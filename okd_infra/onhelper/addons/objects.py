"""Applies one object with server-side apply, and annotates the objects that we create."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..cluster import health, kube
from ..host.system import Failure
from .discovery import Location
from .identity import JOB, RBAC, annotated, annotations_of

CREATED_BY_US = "okd-infra/made"  # an object without it is never deleted
KEEP = "helm.sh/resource-policy"
KEPT_BY_US = "okd-infra/kept-from-helm"  # we set KEEP, and the chart did not
SYNC = "okd-infra/sync"  # on a hook: the digest of the manifests that it runs for
MANAGER, HELM = "okd-infra", "helm"  # field managers
# These are mostly immutable, and nothing is lost if they are recreated.
_REPLACEABLE = (
    *(JOB, ("storage.k8s.io", "StorageClass")),
    *((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding")),
)
_TEMPORARY = re.compile(
    r"failed calling webhook|being terminated|is terminating|error looking up service account"
    r"|status unknown for quota|unable to find annotation openshift.io/sa.scc"
    r"|etcdserver: (leader changed|request timed out)"
)


class NotYet(Failure):
    """An error that may be temporary, so the caller should retry."""


class Missing(NotYet):
    """The object's kind or namespace does not exist. A retry helps only if something creates it."""


def apply(api: kube.Api, location: Location, wanted: Any, manager: str) -> bool:
    """Applies an object, and returns whether we have created it, now or earlier."""
    try:
        live = api.find(location.path)
        if live and "deletionTimestamp" in live["metadata"]:
            raise NotYet(f"{location.identity} is still being deleted")
        if not live or is_ours(live):
            wanted = annotated(wanted, {CREATED_BY_US: ""})
        is_our_job = live and is_ours(live) and location.identity.group_kind == JOB
        if is_our_job and _must_run_again(live, wanted):
            _delete_to_recreate(api, location, live)
        _write_or_recreate(api, location, wanted, live, manager)
    except kube.ApiError as error:
        raise _error_class(error)(f"{location.identity}: {error.reason}") from None
    return is_ours(wanted)


def write(
    api: kube.Api,
    location: Location,
    wanted: Any,
    manager: str,
    *,
    exists: bool,
    is_dry_run: bool = False,
) -> Any:
    """Writes our fields of an object, and returns the result. It never deletes the object."""
    query = f"?fieldManager={manager}{'&dryRun=All' if is_dry_run else ''}"
    try:
        path = f"{location.path}{query}&force=true"
        return api.call("PATCH", path, wanted, "application/apply-patch+yaml")
    except kube.ApiError as error:
        # Server-side apply refuses a key with no value. Other writes drop it, unless it is valid.
        if 'Invalid value: "null"' in error.reason and (rest := _without_nulls(wanted)) != wanted:
            return write(api, location, rest, manager, exists=exists, is_dry_run=is_dry_run)
        if manager == HELM and "not declared in schema" in error.reason:
            query += "&fieldValidation=Ignore"  # as Helm does
        # Only server-side apply refuses a variable or a port that is listed twice.
        elif "duplicate entries for key" not in error.reason:
            raise
    if exists:
        return api.patch(location.path + query, wanted)
    return api.call("POST", _collection(location) + query, wanted)


def release_fields(api: kube.Api, path: str, manager: str) -> None:
    """Removes the fields that only this manager has set."""
    if not (live := api.find(path)):
        return
    metadata = {key: live["metadata"][key] for key in ("name", "uid")}
    empty = {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
    if any(entry.get("manager") == manager for entry in live["metadata"].get("managedFields", ())):
        try:
            api.apply_at(path, empty, manager)
        except kube.ApiError as error:
            if error.status not in (400, 403, 409, 422):  # the object needs those fields
                raise


def release_patched_fields(api: kube.Api, path: str, manager: str) -> None:
    """Removes the fields that a patching manager, such as Helm, has set.

    The server removes only applied fields, so this first turns the patches into applies.
    """
    metadata = (api.find(path) or {}).get("metadata", {})
    entries = metadata.get("managedFields", [])
    patches = [e for e in entries if (e.get("manager"), e["operation"]) == (manager, "Update")]
    names = [f"{MANAGER}.former-{number}" for number in range(len(patches))]
    for entry, name in zip(patches, names):
        entry.update(manager=name, operation="Apply")
    if patches:
        change = {key: metadata[key] for key in ("managedFields", "resourceVersion")}
        api.patch(path, {"metadata": change})
    for name in names:
        release_fields(api, path, name)


def annotate(api: kube.Api, path: str, annotations: Mapping[str, str | None], manager: str) -> None:
    api.patch(f"{path}?fieldManager={manager}", {"metadata": {"annotations": annotations}})


def delete(api: kube.Api, path: str, uid: str, propagation: str = "Background") -> None:
    """Deletes the object with this UID, and not a newer one of the same name."""
    try:
        api.call("DELETE", path, {"preconditions": {"uid": uid}, "propagationPolicy": propagation})
    except kube.ApiError as error:
        if error.status not in (404, 409):
            raise


def is_ours(live: Any) -> bool:
    return CREATED_BY_US in annotations_of(live)


def is_pinned(live: Any) -> bool:
    """Whether an annotation of Argo CD or Helm says to keep the object."""
    annotations = annotations_of(live)
    options = annotations.get("argocd.argoproj.io/sync-options", "")
    is_kept = annotations.get(KEEP) == "keep" and KEPT_BY_US not in annotations
    return is_kept or bool(re.search(r"\b(Prune|Delete)=(false|confirm)", options))


def _must_run_again(job: Any, wanted: Any) -> bool:
    is_of_another_sync = annotations_of(job).get(SYNC) != annotations_of(wanted).get(SYNC)
    return is_of_another_sync or bool(health.problem(job, {"Failed": False}))


def _write_or_recreate(
    api: kube.Api, location: Location, wanted: Any, live: Any, manager: str
) -> None:
    try:
        write(api, location, wanted, manager, exists=bool(live))
    except kube.ApiError as error:
        is_replaceable = live and is_ours(live) and location.identity.group_kind in _REPLACEABLE
        if error.status == 422 and is_replaceable and _is_valid(api, location, wanted):
            _delete_to_recreate(api, location, live)
        raise


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _is_valid(api: kube.Api, location: Location, wanted: Any) -> bool:
    """Whether the manifest is valid as a new object. The server checks that before the name."""
    try:
        api.call("POST", f"{_collection(location)}?dryRun=All", wanted)
    except kube.ApiError as error:
        return error.status == 409
    return True


def _delete_to_recreate(api: kube.Api, location: Location, live: Any) -> None:
    """Deletes an object that cannot be updated, and raises NotYet so that the retry creates it."""
    uid, is_job = live["metadata"]["uid"], location.identity.group_kind == JOB
    # The objects that a Job has created must stay.
    delete(api, location.path, uid, "Orphan" if is_job else "Background")
    if is_job:
        pods = f"/api/v1/namespaces/{location.identity.namespace}/pods"
        with suppress(kube.ApiError):
            api.delete(f"{pods}?labelSelector=controller-uid%3D{uid}")
    raise NotYet(f"{location.identity} is being recreated")


def _collection(location: Location) -> str:
    return location.path.rpartition("/")[0]


def _error_class(error: kube.ApiError) -> type[Failure]:
    if "denied the request" in error.reason:
        return Failure
    if error.status == 404:
        return Missing
    if error.is_temporary or _TEMPORARY.search(error.reason):
        return NotYet
    return Failure
