"""Makes the cluster match the list of add-ons. An add-on with unchanged inputs is skipped."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from graphlib import TopologicalSorter

from .. import placeholders
from ..cluster import kube
from ..host.system import Failure, digest, say
from ..protocol import Addon, ApplyAddons
from . import charts, inventory, last_applied, objects, pruning, pvcs, renames, unrecorded
from .applying import Run
from .discovery import Discovery
from .identity import NAMESPACE, Identity
from .inventory import Entry


def converge(api: kube.Api, request: ApplyAddons) -> None:
    """Applies all changed add-ons, and prunes afterwards, because an object may have moved."""
    discovery = Discovery(api)
    addons, entries = {each["name"]: each for each in request["addons"]}, inventory.load(discovery)
    leaving = [entry for name, entry in entries.items() if not (name in addons or entry.is_removed)]
    for driver in filter(None, (entry.driver for entry in leaving)):
        pvcs.refuse_if_used(api, driver)
    for name in addons.keys() & entries.keys():
        if not (entries[name].is_inexact or last_applied.load(api, name)):
            entries[name].digest = ""  # its record was deleted, and applying it writes a new one
    to_apply = _to_apply(addons, entries, leaving)
    for entry in (*leaving, *(entries[name] for name in to_apply if name in entries)):
        _read_existing(discovery, request, entry)
    runs = {n: Run(discovery, request, addons[n], entries.get(n) or Entry(n)) for n in to_apply}
    for run in runs.values():
        run.all_runs = list(runs.values())
    _in_parallel(runs, Run.build)
    renames.refuse_if_data_is_stranded(discovery, request, runs.values(), leaving)
    if runs:
        inventory.ensure_namespace(api)
    _in_parallel(runs, Run.apply, follows_after=True)

    entries |= {name: run.entry for name, run in runs.items()}
    unchanged = [entries[name] for name in addons if name not in runs]
    wanted = {name for run in runs.values() for name in run.wanted}
    wanted.update(*(entry.objects for entry in unchanged))
    of_charts = {name for run in runs.values() for name in run.of_chart}
    of_charts.update(*(entry.of_chart for entry in unchanged))
    for entry in (*leaving, *(run.entry for run in runs.values())):
        _release_unwanted(discovery, request, entry, runs.get(entry.name), wanted, of_charts)
    for entry in entries.values():
        entry.leftovers -= wanted
    pruning.prune(discovery, entries.values(), wanted)

    for name, run in runs.items():
        last_applied.save(api, name, run.last_applied)
    for entry in (entry for entry in unchanged if entry.is_inexact):
        unrecorded.record(discovery, request, addons[entry.name], entry)
    for entry in leaving:
        last_applied.delete(api, entry.name)
    for name, entry in entries.items():
        entry.digest = digest(addons[name]) if name in addons else ""
        entry.deletes_data = entry.deletes_data and name in addons
        if name in addons or entry.leftovers:
            entry.save(api)
        else:
            entry.delete(api)
    for entry in leaving:
        say(f"{entry.setting}: removed")


def _to_apply(
    addons: Mapping[str, Addon], entries: Mapping[str, Entry], leaving: list[Entry]
) -> list[str]:
    """The add-ons to apply: those that have changed, and those that share an object with one."""
    edited = [n for n, a in addons.items() if n not in entries or entries[n].digest != digest(a)]
    changing = (*leaving, *(entries[name] for name in edited if name in entries))
    touched = {name for entry in changing for name in entry.objects}
    return [
        name
        for name, addon in addons.items()
        if name in edited
        or ((addon["files"] or addon["objects"]) and entries[name].objects & touched)
    ]


def _read_existing(discovery: Discovery, request: ApplyAddons, entry: Entry) -> None:
    if entry.has_chart:
        release = charts.Release(discovery, request, entry.name, entry.namespace)
        locations = release.read_existing(is_ours=not entry.is_release_foreign)
        entry.of_chart |= {location.identity for location in locations}
        entry.objects |= entry.of_chart
        entry.save(discovery.api)


def _in_parallel(
    runs: Mapping[str, Run], work: Callable[[Run], None], *, follows_after: bool = False
) -> None:
    """Does `work` for all add-ons in parallel, and reports all failures together."""
    started: dict[str, Future[None]] = {}

    def attempt(run: Run) -> None:
        before = [started[name] for name in run.entry.after if name in runs and follows_after]
        try:
            if any(future.exception() for future in before):
                raise Failure("skipped, because an add-on that it depends on has failed.")
            work(run)
        except Failure as error:
            message = placeholders.masked(str(error), run.addon["secrets"])
            raise Failure(f"{run.entry.setting}: {message}") from None

    order = TopologicalSorter({name: run.entry.after for name, run in runs.items()}).static_order()
    with ThreadPoolExecutor(len(runs) or 1) as pool:
        for name in order:
            if name in runs:
                started[name] = pool.submit(attempt, runs[name])
    errors = [error for future in started.values() if (error := future.exception())]
    if unexpected := [error for error in errors if not isinstance(error, Failure)]:
        raise unexpected[0]
    if errors:
        raise Failure("\n".join(["", *map(str, errors), "Fix that, and run pulumi up."]))


def _release_unwanted(
    discovery: Discovery,
    request: ApplyAddons,
    entry: Entry,
    run: Run | None,
    wanted: Collection[Identity],
    of_charts: Collection[Identity],
) -> None:
    """Releases the objects that an add-on no longer wants. `run` is None if it was removed."""
    api = discovery.api
    # An object that has moved, or is shared, loses the fields that only this add-on had set.
    for name in sorted((entry.objects | entry.leftovers) - (run.applied if run else set())):
        if name in wanted and (path := discovery.path(name)):
            objects.release_fields(api, path, entry.manager)
    for name in sorted(entry.of_chart):
        if name in wanted and name not in of_charts and (path := discovery.path(name)):
            objects.release_patched_fields(api, path, objects.HELM)
            objects.release_fields(api, path, objects.HELM)

    unwanted = {name for name in entry.objects if name not in wanted}
    if entry.is_inexact:  # another namespace may be one that an earlier update left to the user
        unwanted = {n for n in unwanted if n.group_kind != NAMESPACE or n.name == entry.namespace}
    entry.leftovers = entry.leftovers | unwanted
    entry.objects, entry.of_chart = (run.wanted, run.of_chart) if run else (set(), set())
    entry.digest, entry.is_inexact = "", False
    entry.save(api)
    if entry.has_chart and not (run and run.addon["chart"]):
        if not entry.is_release_foreign:
            charts.Release(discovery, request, entry.name, entry.namespace).delete_history()
        entry.has_chart = entry.is_release_foreign = False
    entry.is_removed = run is None
