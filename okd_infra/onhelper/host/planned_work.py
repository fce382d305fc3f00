"""Tells whether machines are down on purpose: during a command, or after `okd-infra stop`."""

from __future__ import annotations

import fcntl
import time

from .. import paths
from . import notes


def is_command_running() -> bool:
    """Whether a command such as `restart` or `upgrade` holds the operation lock."""
    try:
        with paths.OPERATION_LOCK.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def is_stopped() -> bool:
    return bool(notes.read("stopped"))


def set_stopped(stopped: bool) -> None:
    if is_stopped() and not stopped:
        notes.write("started", time.time())
    notes.write("stopped", stopped)


def started_at() -> float:
    """When the last planned stop ended, or 0."""
    return float(notes.read("started") or 0)
