"""Detects a lock on a stack that a killed `pulumi` has left behind."""

import os
import re
import socket

_HOLDER = re.compile(r": created by .*@(?P<host>[^@\s]+) \(pid (?P<pid>\d+)\) at ")


def is_abandoned(refusal: str) -> bool:
    """Tells whether every lock holder in Pulumi's message is an ended process of this machine."""
    holders = list(_HOLDER.finditer(refusal))
    return bool(holders) and all(
        holder["host"] == socket.gethostname() and _has_ended(int(holder["pid"]))
        for holder in holders
    )


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
