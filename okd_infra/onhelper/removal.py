"""Takes okd-infra off a machine that outlives the stack. Packages and NFS volumes stay."""

from __future__ import annotations

from . import paths, transaction
from .setup import TRUST
from .system import delete, succeeds


def remove(_: object) -> None:
    succeeds("systemctl", "stop", "okd-infra-*.service")
    for name in (transaction.DAEMONS, TRUST):
        transaction.apply(name, [])
    logs = paths.WEB_LOG.parent.glob(f"{paths.WEB_LOG.name}*")
    delete(paths.WEB, paths.CONFIG, paths.HOME, paths.JOBS, paths.LIBRARY, *logs)
