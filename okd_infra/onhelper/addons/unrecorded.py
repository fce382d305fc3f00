"""Records the manifests of an add-on that was applied before they were kept, and applies nothing.

Applying it again could upgrade a chart or an operator that has no fixed version.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..host.system import Failure, say
from ..protocol import Addon, ApplyAddons
from . import charts, last_applied, objects, operators
from .discovery import Discovery
from .identity import JOB, SUBSCRIPTION, Identity
from .inventory import Entry
from .last_applied import AppliedObject, LastApplied


def record(discovery: Discovery, request: ApplyAddons, addon: Addon, entry: Entry) -> None:
    # An add-on with files needs nothing: the first request of this release applies it again.
    if addon["files"] or last_applied.load(discovery.api, entry.name):
        return
    try:
        found = [*_own(discovery, addon, entry), *_of_chart(discovery, request, entry)]
    except Failure:  # this must not block an update, which may be a recovery
        say(f"note: {entry.setting} could not be read, so its fields are not compared for drift")
        return
    lasting = [each for each in found if each.identity.group_kind != JOB]
    last_applied.save(discovery.api, entry.name, LastApplied(lasting, addon["secrets"]))


def _own(discovery: Discovery, addon: Addon, entry: Entry) -> Iterator[AppliedObject]:
    for manifest in (*addon["first"], *_subscription(discovery, addon), *addon["objects"]):
        if location := discovery.locate(manifest, addon["namespace"]):
            live = discovery.api.find(location.path)
            is_ours = not live or objects.is_ours(live)
            yield AppliedObject(location.identity, manifest, entry.manager, is_ours)


def _subscription(discovery: Discovery, addon: Addon) -> list[Any]:
    if not (operator := addon["operator"]):
        return []
    # A catalog's default channel may have moved on since then.
    if live := discovery.find(Identity(*SUBSCRIPTION, addon["namespace"], operator["package"])):
        operator = operator.copy()
        operator["channel"] = operator["channel"] or live["spec"].get("channel")
        operator["catalog"] = operator["catalog"] or live["spec"]["source"]
    return operators.subscription(discovery.api, operator, addon["namespace"])


def _of_chart(discovery: Discovery, request: ApplyAddons, entry: Entry) -> Iterator[AppliedObject]:
    if entry.has_chart:
        release = charts.Release(discovery, request, entry.name, entry.namespace)
        for location, manifest in release.deployed():
            if not charts.is_hook(manifest):
                yield AppliedObject(location.identity, release.owned(manifest), objects.HELM, False)
