"""Applies, compares and repairs the nodes' keys, logins, CAs, mirrors and other settings."""

from __future__ import annotations

from ..cluster import kube
from ..host import jobs
from ..nodes import objects
from ..nodes.update import Update
from ..protocol import (
    APPLY_NODE_SETTINGS,
    NODE_SETTINGS_DRIFT,
    SERVERS,
    UPDATE_NODE_SETTINGS,
    NodeDifference,
    NodeDrift,
    NodeOutcome,
    NodeSettings,
)


@UPDATE_NODE_SETTINGS.handled_by
def update(request: NodeSettings) -> NodeOutcome:
    outcome = NodeOutcome(is_compared=False, waiting=[], warnings=[], revoked_keys=[])
    named = request["named"]
    if named == [] and not kube.client(request["lab"]).answers():
        return outcome  # nothing was edited, so a cluster that is down must not block the update
    jobs.Job(APPLY_NODE_SETTINGS).stop()  # an interrupted repair has the older settings
    run = Update(kube.await_api(request["lab"]), request)
    outcome["is_compared"] = True
    if run.is_first and named is not None:
        found = run.differences(*run.edited())
        # All of them wait, because one may need another, as a proxy needs its CA.
        if any(difference["setting"] not in named for difference in found):
            if SERVERS in named:  # cannot wait, as this update may go on to delete a helper
                run.apply_servers_alone()
                found = [each for each in found if each["setting"] != SERVERS]
            return {**outcome, "waiting": found, "warnings": run.warnings}
    revoked = run.revoked_keys()
    run.apply_edits()
    return {**outcome, "warnings": run.warnings, "revoked_keys": revoked}


@NODE_SETTINGS_DRIFT.handled_by
def drift(request: NodeSettings) -> NodeDrift:
    run = Update(kube.client(request["lab"]), request)
    changed = list(map(_line, run.differences(*run.unedited())))
    settings, keys = run.edited()
    if run.is_first:
        waiting = list(map(_line, run.differences(settings, keys)))
    else:
        unfinished = [*settings, *map(objects.identity, keys)]
        waiting = [f"{name}: an update has not finished" for name in unfinished]
    return NodeDrift(changed=changed, waiting=waiting)


def _line(difference: NodeDifference) -> str:
    return f"{difference['setting']}: {difference['text']}"


@APPLY_NODE_SETTINGS.handled_by
def repair(request: NodeSettings) -> None:
    run = Update(kube.await_api(request["lab"]), request)
    if not run.is_first:  # until then, a difference may be an edit that no preview has named
        run.repair()
