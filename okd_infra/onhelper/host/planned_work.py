"""Tells whether machines are down on purpose: during a command, or after a stop or a drain."""

from __future__ import annotations

import fcntl
import time

from .. import paths
from . import notes

_DRAIN_SECONDS = 4 * 3600  # after this time, a host that is still drained needs a person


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


def set_drained(host: str, machines: list[str]) -> None:
    drains = notes.read("drained") or {}
    drains[host] = {"machines": machines, "until": time.time() + _DRAIN_SECONDS}
    notes.write("drained", {name: each for name, each in drains.items() if each["machines"]})


def drained_machines() -> set[str]:
    """The machines that `okd-infra drain-host` has shut down, unless that is too long ago."""
    drains = (notes.read("drained") or {}).values()
    return {name for each in drains if time.time() < each["until"] for name in each["machines"]}
