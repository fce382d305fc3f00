"""Resets the helper for a new cluster. Its downloads and all data stay."""

from __future__ import annotations

import os

from .. import paths
from ..boot import offers, once
from ..cluster import volumes
from ..host import jobs, state
from ..host.system import delete, say
from ..protocol import RESET, RPCS


@RESET.handled_by
def reset(_: None) -> None:
    for rpc in RPCS.values():
        if rpc.is_job and not rpc.must_finish:
            jobs.Job(rpc).stop()
    offers.withdraw_all_but([])
    once.record_installed([])
    delete(*paths.TAKEN.glob("*"))
    delete(paths.INSTALL, paths.ISOS, offers.IGNITION, offers.AGENT, paths.NOTES, paths.FOR_TIMERS)
    # The web log would suggest that a node has already fetched the new install's certificates.
    delete(*paths.WEB_LOG.parent.glob(f"{paths.WEB_LOG.name}?*"))
    if paths.WEB_LOG.exists():
        os.truncate(paths.WEB_LOG, 0)
    _move_volumes_aside()
    state.reset()


def _move_volumes_aside() -> None:
    """Moves the old cluster's NFS data away, so that the new cluster's PVCs start empty."""
    if used := list(filter(volumes.has_data, paths.VOLUMES.glob(f"{volumes.CLASS}-*"))):
        say(f"the old cluster's volumes are now in {volumes.move_aside(used)} on the helper")
