"""Compares the add-ons' objects with what was last applied, and puts them back.

The API server does the comparing, by a dry run of our apply. So its defaults, its spelling of
values and the fields of others never count as drift.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from .. import placeholders
from ..cluster import kube
from ..host.system import Failure
from ..protocol import AddonDrift, ObjectDifference
from . import fields, inventory, kinds, last_applied, objects
from .discovery import Discovery
from .identity import CRD, JOB, PVC, Identity, annotated
from .inventory import Entry
from .last_applied import AppliedObject

_REQUESTS_AT_ONCE = 8
_MOST_FIELDS = 5
_REPAIR_SECONDS = 60  # for a deletion to end, and for a kind to be served again
_NODE_KINDS = (
    *("MachineConfig", "KubeletConfig", "ContainerRuntimeConfig", "MachineConfigPool"),
    *("ImageDigestMirrorSet", "ImageTagMirrorSet", "Image", "Proxy"),
)
_APPLY_AGAIN = "edit any add-on, such as its timeout, and run pulumi up"


class _Finding(NamedTuple):
    message: str
    fix: str = ""  # empty if `repair` can put the object back
    is_known: bool = True


def find(api: kube.Api, settings: Mapping[str, str]) -> AddonDrift:
    """Changes nothing. `settings` names the add-ons that the stack has applied."""
    discovery, found = Discovery(api), AddonDrift(differences=[], unknown=[])
    entries = inventory.load(discovery)
    for name in sorted(settings.keys() - entries.keys()):
        found["differences"].append(_lost_record(settings[name]))
    for entry in _finished(entries):
        if applied := last_applied.load(api, entry.name):
            findings = {each.identity: f for each, f in _compare_all(discovery, applied.objects)}
        elif entry.is_inexact:
            findings = dict(_deleted_watched_objects(discovery, entry))
        else:
            found["differences"].append(_lost_record(entry.setting))
            continue
        masked = partial(placeholders.masked, secrets=applied.secrets if applied else {})
        for identity, (message, fix, is_known) in findings.items():
            if is_known:
                difference = ObjectDifference(
                    setting=entry.setting,
                    object=masked(str(identity)),
                    message=masked(message),
                    fix=fix,
                    restarts_nodes=identity.kind in _NODE_KINDS,
                )
                found["differences"].append(difference)
            else:
                found["unknown"].append(masked(f"{entry.setting}: {identity} {message}"))
    return found


def repair(api: kube.Api) -> None:
    """Puts back what can be put back in place, and checks that. It deletes nothing."""
    discovery = Discovery(api)
    loaded = (last_applied.load(api, each.name) for each in _finished(inventory.load(discovery)))
    addons = list(filter(None, loaded))
    applied = [each for addon in addons for each in addon.objects]

    def drifted() -> list[AppliedObject]:
        return [
            e for e, found in _compare_all(discovery, applied) if found.is_known and not found.fix
        ]

    # A namespace that was being deleted takes more objects with it, so there is a second round.
    errors: list[str] = []
    for is_last_look in (False, False, True):
        if not (pending := drifted()):
            return
        if is_last_look:
            errors = [f"{each.identity}: something changes it again" for each in pending]
        elif errors := _put_back_all(discovery, pending):
            break
    text = "\n  ".join(["These objects were not put back:", *errors])
    for addon in addons:
        text = placeholders.masked(text, addon.secrets)
    raise Failure(text)


def _put_back_all(discovery: Discovery, pending: list[AppliedObject]) -> list[str]:
    """Retries those that fail, since one may need another. Returns the errors that remain."""
    deadline = time.monotonic() + _REPAIR_SECONDS
    while True:
        failed = [(each, error) for each in pending if (error := _put_back(discovery, each))]
        if not failed or time.monotonic() > deadline:
            return [f"{each.identity}: {error}" for each, error in failed]
        pending = [each for each, _ in failed]
        time.sleep(1)


def _finished(entries: Mapping[str, Entry]) -> list[Entry]:
    """Leaves out an add-on whose update did not finish: it is partly old and partly new."""
    return [entry for entry in entries.values() if entry.digest and not entry.is_removed]


def _lost_record(setting: str) -> ObjectDifference:
    return ObjectDifference(
        setting=setting,
        object=f"its record in the namespace {inventory.NAMESPACE}",
        message="was deleted",
        fix=_APPLY_AGAIN,
        restarts_nodes=False,
    )


def _deleted_watched_objects(
    discovery: Discovery, entry: Entry
) -> Iterator[tuple[Identity, _Finding]]:
    """For an inventory of 0.2.0, which has no manifests and is exact only for watched objects."""
    for name in sorted(entry.watched):
        if name.group_kind != JOB and not discovery.find(name):
            yield name, _Finding("was deleted", "run pulumi up, and then okd-infra repair")


def _compare_all(
    discovery: Discovery, applied: list[AppliedObject]
) -> list[tuple[AppliedObject, _Finding]]:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        findings = pool.map(partial(_compare, discovery), applied)
        return [(each, finding) for each, finding in zip(applied, findings) if finding]


def _compare(discovery: Discovery, applied: AppliedObject) -> _Finding | None:
    try:
        return _compare_once(discovery, applied)
    except kube.ApiError as error:
        if error.status is None:
            raise
        if error.status != 422:
            return _Finding(f"cannot be compared: {error.reason}", is_known=False)
    fix = "edit the add-on to match it, and run pulumi up"
    if kinds.is_stateless(*applied.identity.group_kind):
        fix = "delete it, and run okd-infra repair"
    return _Finding("was changed, and the API refuses to change it back", fix)


def _compare_once(discovery: Discovery, applied: AppliedObject) -> _Finding | None:
    api, name = discovery.api, applied.identity
    location = discovery.locate(applied.manifest, name.namespace)
    live = api.find(location.path) if location else discovery.find(name)
    if not live:
        return _Finding("was deleted, with its data" if name.group_kind == PVC else "was deleted")
    if "deletionTimestamp" in live["metadata"]:
        return _Finding("is being deleted")
    # Helm never updates a chart's CRDs, and a later release may not serve the manifest's version.
    if not location or (applied.manager, name.group_kind) == (objects.HELM, CRD):
        return None
    wanted = _wanted(applied, live)
    result = objects.write(api, location, wanted, applied.manager, exists=True, is_dry_run=True)
    if result["metadata"].get("resourceVersion") != live["metadata"].get("resourceVersion"):
        live = api.find(location.path) or live  # a controller has written it in between
    if not (paths := list(fields.changed(live, result))):
        return None
    more = f", and {len(paths) - _MOST_FIELDS} more" if len(paths) > _MOST_FIELDS else ""
    return _Finding(f"was changed at {', '.join(paths[:_MOST_FIELDS])}{more}")


def _put_back(discovery: Discovery, applied: AppliedObject) -> str | None:
    """Returns the reason if the object cannot be written yet."""
    if not (location := discovery.locate(applied.manifest, applied.identity.namespace)):
        return f"the cluster knows no such kind in {applied.manifest['apiVersion']}"
    try:
        live = discovery.api.find(location.path)
        if live and "deletionTimestamp" in live["metadata"]:
            return "it is still being deleted; run okd-infra repair when it is gone"
        wanted = _wanted(applied, live)
        objects.write(discovery.api, location, wanted, applied.manager, exists=bool(live))
    except kube.ApiError as error:
        return error.reason
    return None


def _wanted(applied: AppliedObject, live: Any) -> Any:
    """The manifest to apply. Only an object that we created is annotated for pruning."""
    manifest, is_ours = applied.manifest, applied.was_created_by_us
    if live:
        manifest = fields.still_ours(manifest, live, applied.manager)
        is_ours = objects.is_ours(live)
    return annotated(manifest, {objects.CREATED_BY_US: ""}) if is_ours else manifest
