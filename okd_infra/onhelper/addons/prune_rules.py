"""Decides which objects to delete, of those that no add-on wants any more.

Deleting an object also deletes the objects that it owns, a namespace's contents, and a CRD's custom
resources. So the decision takes all of those into account.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from . import kinds
from .identity import CATALOG, CRD, CSV, NAMESPACE, OLM, OPERATOR_GROUP, SUBSCRIPTION, Identity

# These kinds are deleted last, because an operator must run until its finalizers are done.
_LAST = SUBSCRIPTION, CSV, OPERATOR_GROUP, CATALOG, CRD, NAMESPACE


@dataclass(frozen=True)
class LiveObject:
    """An object in the cluster."""

    identity: Identity
    uid: str
    owners: tuple[str, ...] = ()  # the owners' UIDs
    crd: Identity | None = None  # the CRD that defines its kind
    is_ours: bool = False  # we created it
    holds_data: bool = False
    is_pinned: bool = False  # an annotation says to keep it
    is_automatic: bool = False  # the cluster creates it in every namespace


class KeptObject(NamedTuple):
    reason: str
    is_for_data: bool = False  # with deleteData it would be deleted
    is_final: bool = False  # the object now belongs to the user, and leaves the inventory


class Decision(NamedTuple):
    delete: list[LiveObject]
    stay: dict[Identity, KeptObject]


class Cluster:
    """All objects of the cluster, and how they depend on each other.

    `needs` lists what must stay as long as an object does. `unread` names API groups that could not
    be listed.
    """

    def __init__(
        self,
        objects: Iterable[LiveObject],
        needs: Mapping[Identity, Collection[Identity]] = {},
        unread: Collection[str] = (),
    ) -> None:
        self.objects, self.unread = {each.identity: each for each in objects}, unread
        self.needed_by: dict[Identity, list[Identity]] = defaultdict(list)
        for dependent in sorted(needs.keys() & self.objects.keys()):
            for needed in needs[dependent]:
                self.needed_by[needed].append(dependent)
        self._dependents: dict[str, list[LiveObject]] = defaultdict(list)
        self._contents: dict[Identity | None, list[LiveObject]] = defaultdict(list)
        for each in self.objects.values():
            for owner in each.owners:
                self._dependents[owner].append(each)
            self._contents[each.crd].append(each)
            self._contents[Identity(*NAMESPACE, "", each.identity.namespace)].append(each)

    def deleted_with(
        self, roots: Iterable[LiveObject], *, has_contents: bool = True
    ) -> dict[Identity, LiveObject]:
        """`roots` and all objects deleted with them. Without `has_contents`, only owned ones."""
        reached: dict[Identity, LiveObject] = {}
        waiting = list(roots)
        while waiting:
            if (each := waiting.pop()).identity not in reached:
                reached[each.identity] = each
                waiting += self._dependents.get(each.uid, ())
                if has_contents:
                    waiting += self._contents.get(each.identity, ())
        return reached


def decide(
    cluster: Cluster, wanted: Collection[Identity], unwanted: Mapping[Identity, bool]
) -> Decision:
    """Splits `unwanted` into what to delete and what to keep. A true value allows data loss."""
    listed = (cluster.objects.get(each) for each in sorted(unwanted) if each not in wanted)
    candidates = {each.identity: each for each in listed if each and each.is_ours}
    stay: dict[Identity, KeptObject] = {}
    while True:  # keeping one object may be a reason to keep another
        rules = _KeepRules(cluster, wanted, unwanted, candidates, stay)
        reasons = {name: rules.reason_to_keep(each) for name, each in candidates.items()}
        kept = {name: reason for name, reason in reasons.items() if reason}
        if not kept:
            return Decision(list(candidates.values()), stay)
        stay |= kept
        candidates = {name: each for name, each in candidates.items() if name not in kept}


def next_round(candidates: Collection[LiveObject]) -> list[LiveObject]:
    """The objects to delete in the next round: custom resources first, and namespaces last."""

    def rank(each: LiveObject) -> int:
        if each.identity.group_kind in _LAST:
            return 2 + _LAST.index(each.identity.group_kind)
        return 0 if each.crd else 1

    first = min(map(rank, candidates), default=0)
    return [each for each in candidates if rank(each) == first]


class _KeepRules:
    """Says why an object must stay, assuming that all the other candidates are deleted."""

    def __init__(
        self,
        cluster: Cluster,
        wanted: Collection[Identity],
        consent: Mapping[Identity, bool],
        candidates: Mapping[Identity, LiveObject],
        stay: Mapping[Identity, KeptObject],
    ) -> None:
        self._cluster, self._wanted, self._consent = cluster, wanted, consent
        self._candidates, self._stay = candidates, stay
        self._owned_by_candidates = cluster.deleted_with(candidates.values(), has_contents=False)

    def reason_to_keep(self, root: LiveObject) -> KeptObject | None:
        name = root.identity
        if root.is_pinned:
            return KeptObject("its annotations say to keep it", is_final=True)
        if root.holds_data and not self._consent[name]:
            return KeptObject("it may hold data", is_for_data=True)
        if self._cluster.unread and _may_own_any_kind(name):
            return KeptObject(f"the objects of {min(self._cluster.unread)} cannot be listed now")
        for dependent in self._cluster.needed_by.get(name, ()):
            if dependent not in self._candidates:
                kept = self._stay.get(dependent, KeptObject(""))
                return kept._replace(reason=f"{dependent} needs it")
        others = [each for each in self._cluster.deleted_with([root]).values() if each is not root]
        losses = sorted(filter(None, (self._loss(each, name) for each in others)))
        return max(losses, key=lambda loss: (loss.is_final, loss.is_for_data), default=None)

    def _loss(self, other: LiveObject, root: Identity) -> KeptObject | None:
        name = other.identity
        if name in self._wanted:
            return KeptObject(f"{name} would be deleted too, and an add-on wants that")
        if name in self._stay:
            return self._stay[name]._replace(reason=f"{name} would be deleted too")
        if name in self._candidates:
            return None
        is_derived = name in self._owned_by_candidates or (other.owners and not other.holds_data)
        if other.is_pinned or not (is_derived or other.is_automatic):
            return KeptObject(f"{name} would be deleted too, and must be kept", is_final=True)
        if other.holds_data and not self._consent[root]:
            return KeptObject(f"{name} would be deleted too, and may hold data", is_for_data=True)
        return None


def _may_own_any_kind(name: Identity) -> bool:
    is_stateless = kinds.is_stateless(*name.group_kind)
    return name.group == OLM or name.group_kind == NAMESPACE or not is_stateless
