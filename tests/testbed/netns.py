"""Network namespaces. Every address of the lab exists only inside these."""

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
from pathlib import Path

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _join(namespace_file):
    if _libc.setns(namespace_file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Namespace:
    """A named network namespace that starts with loopback alone."""

    def __init__(self, name):
        self.name = name
        self.path = Path("/run/netns", name)
        subprocess.run(["ip", "netns", "add", name], check=True)
        self.ip("link", "set", "lo", "up")

    def ip(self, *words):
        return subprocess.run(
            ["ip", "-n", self.name, *map(str, words)], check=True, capture_output=True, text=True
        ).stdout

    def command(self, *argv):
        """The argument list that runs `argv` in here."""
        return ["ip", "netns", "exec", self.name, *map(str, argv)]

    def run(self, *argv, **options):
        options = {"capture_output": True, "text": True, "check": True, **options}
        return subprocess.run(self.command(*argv), **options)

    @contextlib.contextmanager
    def entered(self):
        """Move the calling thread in. Sockets, threads and processes that it makes stay in."""
        with Path("/proc/thread-self/ns/net").open() as home, self.path.open() as here:
            _join(here)
            try:
                yield
            finally:
                _join(home)

    def thread(self, target, *args):
        with self.entered():
            thread = threading.Thread(target=target, args=args, daemon=True)
            thread.start()
        return thread

    def close(self):
        listed = subprocess.run(["ip", "netns", "pids", self.name], capture_output=True, text=True)
        for pid in set(map(int, listed.stdout.split())) - {os.getpid()}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        subprocess.run(["ip", "netns", "delete", self.name], capture_output=True)
