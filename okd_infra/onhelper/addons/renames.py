"""Refuses to rename or move an add-on if its application would then start without its data."""

from __future__ import annotations

from collections.abc import Collection

from ..host.system import Failure
from ..protocol import ApplyAddons
from . import charts, kinds
from .applying import Run
from .discovery import Discovery
from .identity import STATEFUL_SET, Identity, identity_of
from .inventory import Entry


def refuse_if_data_is_stranded(
    discovery: Discovery, request: ApplyAddons, runs: Collection[Run], leaving: Collection[Entry]
) -> None:
    for run in runs:
        for former in (run.previous, *leaving):
            _check_folder(discovery, run, former)
        if (chart := run.addon["chart"]) and not run.previous.has_chart:
            for former in (entry for entry in leaving if entry.has_chart):
                release = charts.Release(discovery, request, former.name, former.namespace)
                data = sorted(name for name in former.of_chart if _has_data(discovery, name))
                if data and release.exists and release.is_of_chart(chart["address"]):
                    raise _refusal(run, former, data[0], f"Keep the name {former.name}")


def _check_folder(discovery: Discovery, run: Run, former: Entry) -> None:
    """Checks the manifests that name no namespace, since they move with the add-on's namespace.

    The add-on's namespace defaults to its name, so a rename changes it too.
    """
    if former.namespace == run.addon["namespace"]:
        return
    for name in (name for name in map(identity_of, run.manifests) if not name.namespace):
        old, new = (name._replace(namespace=n) for n in (former.namespace, run.addon["namespace"]))
        if old in former.objects and new not in run.previous.objects and _has_data(discovery, old):
            raise _refusal(run, former, old, f"Set its namespace to {former.namespace}")


def _has_data(discovery: Discovery, name: Identity) -> bool:
    if name.group_kind == STATEFUL_SET:
        return bool((discovery.find(name) or {}).get("spec", {}).get("volumeClaimTemplates"))
    is_stateful = name.namespace and not kinds.is_stateless(*name.group_kind)
    return bool(is_stateful and discovery.find(name))


def _refusal(run: Run, former: Entry, data: Identity, fix: str) -> Failure:
    return Failure(
        f"{run.entry.setting} would start without the data of {data}, so no add-on was changed.\n"
        f"{fix}. To start afresh, remove {former.setting} in one update, and add it in the next."
    )
