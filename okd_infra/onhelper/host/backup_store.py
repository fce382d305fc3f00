"""Stores scheduled backups, in a folder on the helper's disk and in one on an NFS server."""

from __future__ import annotations

import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .. import paths, snapshots
from . import state, system
from .system import Failure, delete, run, succeeds

_MOUNT = paths.JOBS.parent / "okd-infra-backups"  # not below a folder that we ever delete
_SEQUENCE = "sequence"  # orders the backups, since their names depend on the clock
_NAMES = "[0-9]*-[0-9]*-*"


def locked() -> AbstractContextManager[None]:
    return system.locked("backups")


class BackupStore:
    """A folder of backups. Each backup's name ends with the id of its cluster's install."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        identity = state.load().identity
        self._install_id = identity["token"][:8] if identity else ""

    def names(self) -> list[str]:
        """This cluster's backups, the oldest first."""
        listed = (path.name for path in self.folder.glob(_NAMES))
        own = [name for name in listed if name.endswith(f"-{self._install_id}")]
        return sorted(own, key=lambda name: (self._sequence(name), name))

    def other_names(self) -> list[str]:
        """The backups of other clusters, such as the one before a reinstall."""
        return sorted({path.name for path in self.folder.glob(_NAMES)} - set(self.names()))

    def new_name(self) -> str:
        times = map(time.gmtime, itertools.count(int(time.time())))
        names = (f"{time.strftime('%Y%m%d-%H%M%S', at)}-{self._install_id}" for at in times)
        return next(name for name in names if not (self.folder / name).exists())

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """Yields a folder to fill, which is renamed to `name` once its backup has been verified."""
        partial = self.folder / f".partial-{self._install_id}"
        delete(partial)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        partial.mkdir(mode=0o700)
        try:
            yield partial
            last = max(map(self._sequence, self.names()), default=0)
            (partial / _SEQUENCE).write_text(f"{last + 1}\n")
            os.sync()
            snapshots.verify(partial / snapshots.ARCHIVE)
            partial.replace(self.folder / name)
        except snapshots.Damaged as error:
            raise Failure(f"The backup {name} is damaged: {error}.") from None
        finally:
            delete(partial)

    def copy(self, name: str, source: BackupStore) -> None:
        with self.adding(name) as folder:
            for file in (source.folder / name).iterdir():
                if file.name not in (_SEQUENCE, paths.BACKUP_DOWNLOADED):
                    (folder / file.name).touch(0o600)
                    shutil.copyfile(file, folder / file.name)

    def prune(self, keep: int) -> None:
        """Deletes this cluster's oldest backups, and never another cluster's."""
        delete(*(self.folder / name for name in self.names()[:-keep]))

    def _sequence(self, name: str) -> int:
        """A backup's position in its store. It is 0 for a backup that 0.2.0 made."""
        try:
            return int((self.folder / name / _SEQUENCE).read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return 0


def local() -> BackupStore:
    return BackupStore(paths.BACKUPS)


@contextmanager
def remote(export: str, zone: str) -> Iterator[BackupStore]:
    """Mounts the NFS export for the block. The mount is soft, so a dead server hangs nothing."""
    _MOUNT.mkdir(mode=0o700, exist_ok=True)
    succeeds("umount", "--lazy", _MOUNT)
    run("mount", "-t", "nfs", "-o", "soft,retry=0,nosuid,nodev,noexec", export, _MOUNT)
    try:
        yield BackupStore(_MOUNT / zone)
    finally:
        if succeeds("umount", "--lazy", _MOUNT):
            _MOUNT.rmdir()
