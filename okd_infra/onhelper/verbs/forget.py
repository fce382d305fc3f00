"""Makes the helper ready for a new cluster. What it has downloaded stays, and so does all data."""

from __future__ import annotations

import os

from .. import paths
from ..boot import offers, once
from ..cluster import volumes
from ..host import jobs, notes, state
from ..host.system import delete, say
from ..protocol import FORGET, VERBS


@FORGET.handled_by
def forget(_: None) -> None:
    for verb in VERBS.values():
        if verb.is_job and not verb.must_end:
            jobs.Job(verb).stop()
    offers.withdraw_all_but([])
    once.settle([])
    delete(*paths.TAKEN.glob("*"))
    delete(paths.INSTALL, paths.ISOS, offers.IGNITION, offers.AGENT, notes.FOLDER, paths.FOR_TIMERS)
    # By its web log the helper knows whether a node holds the install's certificates.
    delete(*paths.WEB_LOG.parent.glob(f"{paths.WEB_LOG.name}?*"))
    if paths.WEB_LOG.exists():
        os.truncate(paths.WEB_LOG, 0)
    _set_volumes_aside()
    state.reset()


def _set_volumes_aside() -> None:
    """Or the new cluster's claims would find the old one's data in them."""
    if used := list(filter(volumes.has_data, paths.VOLUMES.glob(f"{volumes.CLASS}-*"))):
        say(f"the old cluster's volumes are now in {volumes.set_aside(used)} on the helper")
