"""Holds the operation lock for as long as the workstation sends heartbeats.

The arguments are the lock file, the seconds to wait for a heartbeat, and the holder as JSON.
The first line of output says whether the lock was taken, and who had it before or has it now.
Each heartbeat is echoed.
"""

import fcntl
import json
import os
import select
import sys
import time

_HANDOVER_SECONDS = 2  # the session of an operation that was just killed takes a moment to end


def take(descriptor: int) -> bool:
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            time.sleep(0.05)
    return False


def write(descriptor: int, holder: str) -> None:
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, holder.encode(), 0)


def hold(path: str, timeout: str, holder: str) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    is_taken = take(descriptor)
    other = os.read(descriptor, 4096).decode()
    if is_taken:
        write(descriptor, holder)
    print(json.dumps({"is_taken": is_taken, "other": other}), flush=True)
    has_begun = False
    while is_taken and select.select([0], [], [], float(timeout))[0] and (beat := os.read(0, 64)):
        has_begun = True
        os.write(1, beat)
    if is_taken and not has_begun:  # the other helper has refused it, so it has changed nothing
        write(descriptor, other)


if __name__ == "__main__":
    hold(*sys.argv[1:])
