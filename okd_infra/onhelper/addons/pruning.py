"""Deletes the objects that add-ons no longer want, in rounds that each list the cluster again."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping

from ..cluster import kube
from ..host.system import Failure, Progress, say
from . import listing, objects, prune_rules, relations
from .discovery import Discovery
from .identity import NAMESPACE, Identity, identity_of
from .inventory import Entry
from .prune_rules import Cluster, KeptObject, LiveObject

_INTERVAL = 0.5


def prune(discovery: Discovery, entries: Collection[Entry], wanted: set[Identity]) -> None:
    """Deletes the entries' leftovers. Those that a later update may delete stay in the entries."""
    if not (entries := [entry for entry in entries if entry.leftovers]):
        return
    for entry in entries:
        _add_dependents(discovery, entry, wanted)
    consent: dict[Identity, bool] = {}
    for entry in entries:
        for name in entry.leftovers:
            consent[name] = consent.get(name, True) and entry.deletes_data
    while True:
        live, unread = listing.everything(discovery)
        cluster = Cluster(live, relations.needs(discovery, live, entries), unread)
        decision = prune_rules.decide(cluster, wanted, consent)
        if not (batch := prune_rules.next_round(decision.delete)):
            break
        _delete(discovery, batch)
        _await_deletion(discovery, cluster, batch, max(entry.timeout for entry in entries))
    for entry in entries:
        _report_and_update(discovery, entry, cluster, decision.stay)


def _add_dependents(discovery: Discovery, entry: Entry, wanted: set[Identity]) -> None:
    """Adds the leftovers' PVCs and operators, while the parents that identify them exist."""
    parents = list(entry.leftovers)
    for child in (child for name in parents for child in relations.dependents(discovery, name)):
        if (name := identity_of(child)) not in wanted and (path := discovery.path(name)):
            objects.annotate(discovery.api, path, {objects.CREATED_BY_US: ""}, objects.MANAGER)
            entry.leftovers.add(name)
    entry.save(discovery.api)


def _delete(discovery: Discovery, batch: list[LiveObject]) -> None:
    for each in batch:
        try:
            if path := discovery.path(each.identity):
                objects.delete(discovery.api, path, each.uid)
        except kube.ApiError as error:
            raise Failure(f"{each.identity} cannot be deleted: {error.reason}") from None
        say(f"deleted {each.identity}")


def _await_deletion(
    discovery: Discovery, cluster: Cluster, batch: list[LiveObject], timeout: int
) -> None:
    """Waits until the objects are gone, and also the PVCs and custom resources that they own."""
    cascade = cluster.deleted_with(batch, has_contents=False).values()
    awaited = {*batch, *(each for each in cascade if each.holds_data)}
    progress, deadline = Progress(), time.monotonic() + timeout
    for each in (each for each in awaited if each.identity.group_kind != NAMESPACE):
        while (live := discovery.find(each.identity)) and live["metadata"]["uid"] == each.uid:
            finalizers = ", ".join(live["metadata"].get("finalizers") or ())
            waiting = f"{each.identity} still exists"
            if finalizers:
                waiting += f", because of the finalizers {finalizers}"
            if time.monotonic() > deadline:
                raise Failure(f"After {timeout} s, {waiting}. The next pulumi up waits again.")
            progress.report(waiting)
            time.sleep(_INTERVAL)


def _report_and_update(
    discovery: Discovery, entry: Entry, cluster: Cluster, stay: Mapping[Identity, KeptObject]
) -> None:
    for name in sorted(entry.leftovers):
        if name in stay:
            say(f"note: {name} stays, as {stay[name].reason}")
        elif name in cluster.objects and (path := discovery.path(name)):
            objects.release_fields(discovery.api, path, entry.manager)  # we did not create it
    has_data = any(stay[name].is_for_data for name in entry.leftovers & stay.keys())
    if has_data and entry.setting.startswith("addons."):  # a preset has no such setting
        say(f"note: to delete that data, set {entry.setting}.deleteData to true")
    entry.leftovers = {
        name
        for name in entry.leftovers
        if name.group in cluster.unread or (name in stay and not stay[name].is_final)
    }
