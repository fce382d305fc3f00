"""A control group for each container, which its systemd needs to call its own."""

import contextlib
import functools
import subprocess
from pathlib import Path

from .. import netns


@functools.cache
def _hierarchy():
    command = ["findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET"]
    return Path(subprocess.check_output(command, text=True).strip())


@contextlib.contextmanager
def cgroup(name):
    path = _hierarchy() / name
    path.mkdir()
    try:
        yield path
    finally:
        _remove(path)


def remove_abandoned():
    for path in _hierarchy().glob("okdlab-*"):
        if netns.is_abandoned(path.name):
            _remove(path)


def _remove(path):
    subprocess.run(["find", path, "-depth", "-type", "d", "-delete"], capture_output=True)
