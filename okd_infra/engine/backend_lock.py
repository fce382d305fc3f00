"""Reads Pulumi's lock on a stack, and decides whether a killed `pulumi` has left it behind.

A lock names a host and a process id. That proves nothing in a shared backend, because two laptops
or containers can have the same host name. So each update leaves a note of its engine on the
workstation, and a lock is ours only if it matches a note.
"""

import os
import re
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from okd_infra.config.project import Project
from okd_infra.engine.workspace import backend_url, pulumi_home

_HOLDER = re.compile(
    r": created by (?P<user>.*)@(?P<host>[^@\s]+) \(pid (?P<pid>\d+)\) at (?P<since>\S+)"
)
_NOTE_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Holder:
    user: str
    host: str
    pid: int
    since: str

    def __str__(self) -> str:
        return f"{self.user}@{self.host} (pid {self.pid}) since {self.since}"


def holders(refusal: str) -> list[Holder]:
    """Lists the holders that Pulumi's error names. Any other error has none."""
    return [Holder(u, host, int(pid), since) for u, host, pid, since in _HOLDER.findall(refusal)]


def is_abandoned(holder: Holder) -> bool:
    """Tells whether the holder is proved to be an ended process of this machine."""
    is_local = _is_noted(holder) or _is_backend_private()
    return holder.host == socket.gethostname() and is_local and _has_ended(holder.pid)


def note_engine() -> None:
    """Notes the `pulumi` that started this process. Call it only while that holds the lock.

    It needs Linux's /proc. Without a note, the user has to run `pulumi cancel` after a kill.
    """
    with suppress(OSError):
        note = _note(_engine_pid())
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
        for old in note.parent.iterdir():
            if old.stat().st_mtime < time.time() - _NOTE_SECONDS:
                old.unlink()


def _engine_pid() -> int:
    pid = os.getppid()
    while Path(f"/proc/{pid}/comm").read_bytes() != b"pulumi\n":  # above init, there is no file
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return pid


def _note(pid: int) -> Path:
    """Names a process uniquely, even if machines or containers share Pulumi's home folder."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    namespace = Path("/proc/self/ns/pid").stat().st_ino
    return pulumi_home() / "okd-infra-updates" / f"{boot}-{namespace}-{pid}"


def _is_noted(holder: Holder) -> bool:
    try:
        # A lock that is newer than the note is that of another process with the same id.
        return datetime.fromisoformat(holder.since).timestamp() <= _note(holder.pid).stat().st_mtime
    except (OSError, ValueError):
        return False


def _is_backend_private() -> bool:
    """Tells whether the state is in the user's own ~/.pulumi, where `init` puts it."""
    return backend_url(Project.nearest()) in ("file://~", f"file://{Path.home()}")


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
