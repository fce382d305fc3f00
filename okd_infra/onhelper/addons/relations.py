"""Finds the dependencies between objects that no owner reference shows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from . import objects
from .discovery import Discovery
from .identity import (
    CATALOG,
    CSV,
    OLM,
    OPERATOR_GROUP,
    PVC,
    STATEFUL_SET,
    SUBSCRIPTION,
    Identity,
    identity_of,
)
from .inventory import Entry
from .prune_rules import LiveObject


def dependents(discovery: Discovery, parent: Identity) -> Iterator[Any]:
    """A StatefulSet's PVCs, or a Subscription's operator, if we created the parent."""
    if parent.group_kind not in (STATEFUL_SET, SUBSCRIPTION):
        return
    if not ((live_parent := discovery.find(parent)) and objects.is_ours(live_parent)):
        return
    if parent.group_kind == STATEFUL_SET:
        pvcs = discovery.api.items(f"/api/v1/namespaces/{parent.namespace}/persistentvolumeclaims")
        children = [each for each in pvcs if _is_pvc_of(live_parent, each["metadata"]["name"])]
        children = [{"apiVersion": "v1", "kind": PVC[1], **each} for each in children]
    else:
        children = [discovery.find(name) for name in _installed_by(live_parent)]
    since = live_parent["metadata"]["creationTimestamp"]
    for child in filter(None, children):
        if objects.is_ours(child) or child["metadata"]["creationTimestamp"] >= since:
            yield child


def needs(
    discovery: Discovery, live: Collection[LiveObject], entries: Collection[Entry]
) -> dict[Identity, set[Identity]]:
    """For each object, the objects that must stay as long as it does."""
    needed: dict[Identity, set[Identity]] = defaultdict(set)
    unwanted = {name for entry in entries for name in entry.leftovers}
    pvcs = [name for name in unwanted if name.group_kind == PVC]
    stateful_sets = discovery.api.items("/apis/apps/v1/statefulsets") if pvcs else []
    for each in stateful_sets:
        dependent = Identity(*STATEFUL_SET, each["metadata"]["namespace"], each["metadata"]["name"])
        near = (name for name in pvcs if name.namespace == dependent.namespace)
        needed[dependent].update(name for name in near if _is_pvc_of(each, name.name))

    groups = [each.identity for each in live if each.identity.group_kind == OPERATOR_GROUP]
    operators: dict[str, set[Identity]] = defaultdict(set)  # by the CRDs that they serve
    for each in discovery.api.items(f"/apis/{OLM}/v1alpha1/subscriptions"):
        dependent, spec = identity_of(each), each["spec"]
        needed[dependent].add(Identity(*CATALOG, spec["sourceNamespace"], spec["source"]))
        its_groups = [group for group in groups if group.namespace == dependent.namespace]
        if unwanted.issuperset(its_groups):
            needed[dependent].update(its_groups)
        for csv in _installed_by(each):
            needed[dependent].add(csv)
            if csv in unwanted:
                needed[csv].add(dependent)
                for crd in _served_by(discovery.find(csv)):
                    operators[crd].add(dependent)

    for each in live:
        if each.crd and each.holds_data and each.identity in unwanted:
            needed[each.identity] |= operators[each.crd.name]
            needed[each.identity].update(_possible_operators(each.identity, each.crd, entries))
    return needed


def _possible_operators(
    resource: Identity, crd: Identity, entries: Collection[Entry]
) -> Iterator[Identity]:
    """The objects that may be a custom resource's operator, even if it does not list that CRD."""
    holders = [entry for entry in entries if resource in entry.leftovers]
    near = {name for entry in holders for name in (entry.name, *entry.after)}
    for entry in entries:
        if crd in entry.leftovers:  # an operator that came as a chart or as manifests
            yield from entry.leftovers
        elif entry.name in near:
            yield from (name for name in entry.leftovers if name.group_kind == SUBSCRIPTION)


def _is_pvc_of(stateful_set: Any, pvc: str) -> bool:
    templates = stateful_set["spec"].get("volumeClaimTemplates") or ()
    stems = (f"{each['metadata']['name']}-{stateful_set['metadata']['name']}" for each in templates)
    return any(re.fullmatch(rf"{re.escape(stem)}-\d+", pvc) for stem in stems)


def _installed_by(subscription: Any) -> set[Identity]:
    status, namespace = subscription.get("status", {}), subscription["metadata"]["namespace"]
    names = filter(None, (status.get("installedCSV"), status.get("currentCSV")))
    return {Identity(*CSV, namespace, name) for name in names}


def _served_by(csv: Any) -> list[str]:
    listed = (csv or {}).get("spec", {}).get("customresourcedefinitions", {})
    return [each["name"] for part in ("owned", "required") for each in listed.get(part) or ()]
