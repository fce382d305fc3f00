"""Uninstalls okd-infra from an existing helper. Packages, volumes and backups stay."""

from __future__ import annotations

from .. import paths
from ..host import state, transaction
from ..host.system import Failure, delete, succeeds
from ..protocol import REMOVE


@REMOVE.handled_by
def remove(owner: str | None) -> None:
    if owner and (actual_owner := state.load().owner) not in ("", owner):
        raise Failure(f"This helper serves the stack {actual_owner}.")
    succeeds("systemctl", "stop", "okd-infra-*.timer", "okd-infra-*.service")
    for name in (transaction.DAEMONS, transaction.TRUST):
        transaction.apply(name, [])
    logs = paths.WEB_LOG.parent.glob(f"{paths.WEB_LOG.name}*")
    delete(paths.WEB, paths.CONFIG, paths.JOBS, paths.LIBRARY, paths.TAKEN, *logs)
    if any(paths.BACKUPS.glob("[!.]*")):
        delete(*(path for path in list(paths.HOME.iterdir()) if path != paths.BACKUPS))
    else:
        delete(paths.HOME)
