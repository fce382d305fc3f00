"""Stopping an install at a known point, so that a test can interfere there."""

import threading

PHASES = {
    "boot": "nodes are powered on and have fetched nothing",
    "bootstrap": "the control plane has joined, and bootstrap is not complete",
    "join": "workers are installed and have filed no CSR",
    "operators": "most operators are available, and the rest are not",
    "etcd": "a control-plane node is Ready, and has no etcd member",
    "keys": "the SSH keys in a MachineConfig have changed, and no node has them yet",
    "upgrade": "the cluster has accepted a release, and is half-way there",
}


class Hold:
    """Also a context manager, which releases at its end."""

    def __init__(self, phase):
        self.phase = phase
        self.reached = threading.Event()
        self.released = False

    def wait(self, timeout=300):
        if not self.reached.wait(timeout):
            raise TimeoutError(f"waited {timeout} s until {PHASES[self.phase]}")

    def release(self):
        self.released = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()


class Holds:
    def __init__(self):
        self._holds = []

    def add(self, phase):
        if phase not in PHASES:
            raise ValueError(f"{phase!r} is not one of {', '.join(PHASES)}")
        self._holds.append(hold := Hold(phase))
        return hold

    def allow(self, phase):
        """Say that the install has reached `phase`, and learn whether it may go on."""
        active = [hold for hold in self._holds if hold.phase == phase and not hold.released]
        for hold in active:
            hold.reached.set()
        return not active
