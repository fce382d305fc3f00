"""Applies one add-on and waits until it is ready. Objects that fail are retried after the rest."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from .. import placeholders
from ..cluster import kube
from ..host.system import Failure, Progress, digest, say
from ..protocol import Addon, ApplyAddons
from . import charts, kinds, manifests, objects, operators, pvcs, readiness, waves
from .discovery import Discovery, Location
from .identity import (
    CRD,
    JOB,
    NAMESPACE,
    OPERATOR_GROUP,
    SUBSCRIPTION,
    Identity,
    annotated,
    group_kind,
    identity_of,
)
from .inventory import Entry
from .last_applied import AppliedObject, LastApplied
from .objects import Missing, NotYet

T = TypeVar("T")
_INTERVAL = 0.5
_REQUESTS_AT_ONCE = 4
_GRACE_SECONDS = 20  # to wait for a missing kind or namespace, once nothing could create it
# These kinds run code that may define a kind, or define one themselves.
_KINDS_THAT_ADD_KINDS = (
    *(SUBSCRIPTION, CRD, JOB, ("apps", "Deployment"), ("apps", "StatefulSet")),
    ("argoproj.io", "Application"),
)


class Run:
    """Applies one add-on.

    Each object is added to the inventory before it is applied, so an interrupted run forgets none.
    """

    def __init__(
        self, discovery: Discovery, request: ApplyAddons, addon: Addon, previous: Entry
    ) -> None:
        self._discovery, self._api, self._request = discovery, discovery.api, request
        self.addon, self.previous = addon, previous
        self.entry = replace(
            previous,
            setting=addon["setting"],
            namespace=previous.namespace if previous.has_chart else addon["namespace"],
            after=addon["after"],
            deletes_data=addon["deletes_data"],
            driver=addon["driver"],
            timeout=addon["timeout"],
            is_removed=False,
            digest="",
            objects=set(previous.objects),
            of_chart=set(previous.of_chart),
            watched=set(),
        )
        self.manifests: list[Any] = []
        self.applied: set[Identity] = set()  # the objects that we applied, without Helm's
        self.of_chart: set[Identity] = set()
        self.all_runs: Sequence[Run] = ()
        self.is_busy = False  # it may still create a kind or namespace that another add-on needs
        self._unready: list[Identity] = []
        self._written: dict[tuple[Identity, str], AppliedObject] = {}  # by object and field manager

    @property
    def wanted(self) -> set[Identity]:
        return self.applied | self.of_chart

    @property
    def last_applied(self) -> LastApplied:
        """The objects that must stay as they are. A Job may expire, and must not run twice."""
        lasting = [each for each in self._written.values() if each.identity.group_kind != JOB]
        return LastApplied(lasting, self.addon["secrets"])

    @property
    def may_define_kinds(self) -> bool:
        return bool(self.of_chart) or any(
            name.group_kind in _KINDS_THAT_ADD_KINDS
            or not (kinds.is_built_in(name.group) or kinds.is_stateless(*name.group_kind))
            for name in self.applied.copy()
        )

    def build(self) -> None:
        self.manifests = manifests.build(self.addon, self._request, self._discovery)

    def apply(self) -> None:
        self._progress, self._began, self.is_busy = Progress(), time.monotonic(), True
        try:
            self.entry.save(self._api)  # without a digest, so that a reverted edit is applied too
            self._apply_prerequisites()
            self._apply_chart()
            self._apply_manifests()
            with ExitStack() as cleanup:
                for name in self.addon["classes"]:
                    cleanup.callback(pvcs.delete_test_pvcs, self._api, name)
                    self._retry(partial(pvcs.verify_class, self._api, name))
        finally:
            self.is_busy = False
        say(f"{self._progress.elapsed} {self.entry.setting}: ready")

    def _apply_prerequisites(self) -> None:
        """Applies the namespace and the operator. A user's object of the same name wins."""
        addon = self.addon
        own = {identity_of(each): each for each in self.manifests}
        self._apply_wave([own.get(identity_of(each), each) for each in addon["first"]])
        if operator := addon["operator"]:
            needed = [e for e in self.manifests if group_kind(e) in (NAMESPACE, OPERATOR_GROUP)]
            self._apply_wave(needed)
            subscribe = partial(operators.subscription, self._api, operator, addon["namespace"])
            self._apply_wave(self._retry(subscribe))
        self._await_ready()

    def _apply_chart(self) -> None:
        addon, entry = self.addon, self.entry
        if not (chart := addon["chart"]):
            return
        if entry.namespace != addon["namespace"]:
            raise Failure("A chart cannot change its namespace. Remove the add-on first.")
        release = charts.Release(self._discovery, self._request, entry.name, entry.namespace)
        if not entry.has_chart:
            entry.has_chart, entry.is_release_foreign = True, release.exists
            entry.save(self._api)
            release.read_existing(is_ours=False)
        for location, manifest in self._retry(partial(release.install, addon, chart)):
            self.of_chart.add(location.identity)
            if not charts.is_hook(manifest):
                self._watch(location.identity)
                self._note(location, release.owned(manifest), objects.HELM, is_ours=False)
        entry.objects |= self.of_chart
        entry.of_chart |= self.of_chart

    def _apply_manifests(self) -> None:
        sync = digest(self.manifests)
        chosen = [each for each in self.manifests if not waves.is_hook(each)]
        hooks = [each for each in self.manifests if waves.is_hook(each)]
        if self.previous.is_inexact:  # 0.2.0 has already run the hooks, as ordinary objects
            chosen, hooks = self.manifests, []
        elif sync != self.previous.synced:
            chosen += [annotated(each, {objects.SYNC: sync}) for each in hooks]
        remaining = waves.in_waves([*self.addon["objects"], *chosen])
        while remaining:
            wave, *remaining = remaining
            # A resource may be in an earlier wave than the operator that defines its kind.
            can_defer = any(group_kind(e) == SUBSCRIPTION for later in remaining for e in later)
            if deferred := self._apply_wave(wave, can_defer=can_defer):
                remaining[0] += deferred
            self._await_ready()
        for hook in filter(waves.is_hook, self.manifests):
            self._after_hook(hook, has_run=hook in hooks)
        self.entry.synced = sync
        self.entry.save(self._api)

    def _after_hook(self, hook: Any, *, has_run: bool) -> None:
        """Records whether a hook stays. One that does not is pruned like any other object."""
        if not (location := self._discovery.locate(hook, self.addon["namespace"])):
            return
        self.entry.watched.discard(location.identity)
        if has_run and location.identity in self.applied and waves.is_deleted_after_success(hook):
            self.applied.discard(location.identity)
        else:
            self.applied.add(location.identity)  # it ran in this sync or an earlier one

    def _apply_wave(self, wave: list[Any], *, can_defer: bool = False) -> list[Any]:
        """Applies a wave. With `can_defer`, returns the objects that lack a kind or namespace."""
        pending = wave

        def attempt() -> None:
            nonlocal pending
            while pending:
                failed = self._apply_each(pending)
                is_stuck, pending = len(failed) == len(pending), [each for each, _ in failed]
                errors = [error for _, error in failed]
                if is_stuck and can_defer and all(isinstance(e, Missing) for e in errors):
                    return
                if is_stuck:
                    raise self._main_error(errors)

        self._retry(attempt)
        return pending

    def _apply_each(self, wanted: list[Any]) -> list[tuple[Any, Failure]]:
        locations = [self._discovery.locate(each, self.addon["namespace"]) for each in wanted]
        if new := {location.identity for location in locations if location} - self.entry.objects:
            self.entry.objects |= new
            self.entry.save(self._api)
        failed = []
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            # Kinds are applied in order. Objects of one kind are applied in parallel.
            for _, same_kind in groupby(zip(wanted, locations), lambda pair: pair[0]["kind"]):
                tries = [(each, pool.submit(self._apply_one, each, at)) for each, at in same_kind]
                failed += [(each, error) for each, future in tries if (error := future.result())]
        return failed

    def _apply_one(self, manifest: Any, location: Location | None) -> Failure | None:
        if not location:
            return _unknown_kind(manifest)
        try:
            is_ours = objects.apply(self._api, location, manifest, self.entry.manager)
        except Failure as error:
            return error
        self.applied.add(location.identity)
        self._watch(location.identity)
        if not waves.is_hook(manifest):
            self._note(location, manifest, self.entry.manager, is_ours=is_ours)
        return None

    def _note(self, location: Location, manifest: Any, manager: str, *, is_ours: bool) -> None:
        name = location.identity
        self._written[name, manager] = AppliedObject(name, manifest, manager, is_ours)

    def _main_error(self, errors: list[Failure]) -> Failure:
        if refusals := [str(error) for error in errors if not isinstance(error, NotYet)]:
            return Failure("\n  ".join(refusals[:10]))
        first = min(errors, key=lambda error: isinstance(error, Missing))
        # For a missing kind, the fault of the operator that should define it explains more.
        cause = self._first_fault() if isinstance(first, Missing) else None
        return type(first)(f"{first}; {cause}") if cause else first

    def _watch(self, name: Identity) -> None:
        if readiness.can_fail(name):
            self.entry.watched.add(name)
            self._unready.append(name)

    def _await_ready(self) -> None:
        def check() -> None:
            if fault := self._first_fault():
                raise NotYet(fault)

        if self._unready:
            self.entry.save(self._api)  # for okd-infra status
        self._retry(check)

    def _first_fault(self) -> str | None:
        """Says why the add-on is not ready, or returns None.

        A permanent fault is raised, unless a Job is still running, because that Job may fix it.
        """
        checked = ((name, readiness.fault(self._discovery, name)) for name in self._unready)
        faults = {name: fault for name, fault in checked if fault}
        self._unready = list(faults)
        final = [fault.text for fault in faults.values() if fault.is_final]
        if final and all(f.is_final for name, f in faults.items() if name.group_kind == JOB):
            raise Failure(final[0])
        return next((fault.text for fault in faults.values()), None)

    def _retry(self, attempt: Callable[[], T]) -> T:
        """Retries `attempt` until the add-on's timeout, as long as its error may be temporary."""
        last_temporary_at, timeout = time.monotonic(), self.addon["timeout"]
        while True:
            try:
                result = attempt()
            except (NotYet, kube.ApiError) as error:
                now = time.monotonic()
                last_temporary_at = now if self._may_be_temporary(error) else last_temporary_at
                if now - last_temporary_at > _GRACE_SECONDS:
                    raise
                if now - self._began > timeout:
                    raise Failure(f"not ready after {timeout} s: {error}") from None
                reason = placeholders.masked(str(error), self.addon["secrets"])
                self._progress.report(f"{self.entry.setting}: {reason}")
                time.sleep(_INTERVAL)
            else:
                self.is_busy = True
                return result

    def _may_be_temporary(self, error: Failure) -> bool:
        if not isinstance(error, Missing):
            return not isinstance(error, operators.NotOffered)
        before = [run for run in self.all_runs if run.entry.name in self.entry.after]
        self.is_busy = any(run.may_define_kinds for run in (self, *before))
        return any(run.is_busy for run in self.all_runs)


def _unknown_kind(manifest: Any) -> Failure:
    name = identity_of(manifest)
    message = f"{name}: the cluster knows no such kind in {manifest['apiVersion']}"
    return Failure(message) if kinds.is_built_in(name.group) else Missing(message)
