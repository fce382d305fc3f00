"""Network namespaces. Every address of the lab exists only inside these."""

import contextlib
import ctypes
import itertools
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)
_serials = itertools.count(1)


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

    def override_etc(self, name, text):
        """Show programs started by `command` or `run` this text as /etc/NAME."""
        path = Path("/etc/netns", self.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def plug_into(self, switch, bridge, *, interface="eth0", mac=None, mtu=1500):
        """Run a cable from `interface` in here to a bridge. Returns the bridge's new port."""
        port = f"port{next(_serials)}"
        near_end = ["name", interface, "mtu", mtu, *(["address", mac] if mac else [])]
        cable = ["type", "veth", "peer", *near_end, "netns", self.name]
        switch.ip("link", "add", port, "up", "mtu", mtu, "master", bridge, *cable)
        return port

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
        _remove(self.name)


def unique_prefix():
    """A start for namespace names that no other lab has, and that tells whose they are."""
    return f"okdlab-{os.getpid()}-{next(_serials)}-"


def remove_all(prefix):
    for path in Path("/run/netns").glob(f"{prefix}*"):
        _remove(path.name)


def remove_abandoned():
    """Remove what labs left behind whose process was killed."""
    for path in Path("/run/netns").glob("okdlab-*"):
        if is_abandoned(path.name):
            _remove(path.name)


def is_abandoned(name):
    owner = re.match(r"okdlab-(\d+)-", name)
    return owner is not None and not Path("/proc", owner[1]).exists()


def _remove(name):
    listed = subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True)
    for pid in set(map(int, listed.stdout.split())) - {os.getpid()}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    subprocess.run(["ip", "netns", "delete", name], capture_output=True)
    shutil.rmtree(Path("/etc/netns", name), ignore_errors=True)
