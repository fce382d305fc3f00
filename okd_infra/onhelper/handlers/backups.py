"""Makes scheduled backups, lists them, and fetches one from the NFS server."""

from __future__ import annotations

from .. import paths
from ..cluster import backups, peer
from ..host import backup_store, state
from ..host.system import Failure, delete
from ..protocol import (
    BACK_UP,
    ENSURE_BACKUP,
    LIST_BACKUPS,
    RETRIEVE,
    BackupList,
    BackupStores,
    EnsureBackup,
    Retrieve,
    Retrieved,
    ScheduledBackUp,
)

_HOUR = 3600
_SCRATCH = paths.HOME / "retrieved"


@BACK_UP.handled_by
def back_up(request: ScheduledBackUp) -> None:
    # Until an update has set backups up, the helper has no SSH key for the nodes.
    if state.load().finished.get("backup", backups.TURNED_OFF) == backups.TURNED_OFF:
        return
    period, offset = request.get("period_seconds", _HOUR), request.get("offset_seconds", 0)
    with peer.job() as is_ours:
        if is_ours and not backups.is_covered(period, offset):
            backups.run_schedule(request["lab"], request["backup"], period)
        else:
            backups.clear_error()


@ENSURE_BACKUP.handled_by
def ensure_backup(request: EnsureBackup) -> None:
    backups.ensure_backup_of(request["version"], request["lab"], request["backup"])


@LIST_BACKUPS.handled_by
def list_backups(request: BackupStores) -> BackupList:
    with backup_store.locked():
        local = backup_store.local()
        result = BackupList(
            on_helper=local.names(),
            others_on_helper=local.other_names(),
            copies=[],
            other_copies=[],
            error=None,
        )
        try:
            if request["to"]:
                with backup_store.remote(request["to"], request["zone"]) as remote:
                    result["copies"], result["other_copies"] = remote.names(), remote.other_names()
        except (Failure, OSError) as error:
            result["error"] = str(error)
    return result


@RETRIEVE.handled_by
def retrieve(request: Retrieve) -> Retrieved:
    """Copies a backup from the NFS server to a temporary folder, for the workstation to read."""
    assert request["to"]
    with backup_store.locked(), backup_store.remote(request["to"], request["zone"]) as remote:
        delete(_SCRATCH)
        backup_store.BackupStore(_SCRATCH).copy(request["name"], remote)
    return Retrieved(folder=str(_SCRATCH))
