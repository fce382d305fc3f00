"""The user's machine. Its resolver is the router, which knows nothing of the cluster's zone."""

import contextlib
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from ..tools import find
from ..waiting import wait_until

COUNT_ACCEPTED_SSH = """table ip watch {
    counter ssh {}
    chain input {
        type filter hook input priority 0
        tcp sport 22 tcp flags & (syn | ack) == (syn | ack) counter name ssh
    }
}"""


class Workstation:
    def __init__(self, network, home, *, routed_to_lab):
        home.mkdir()
        self.home, self.kvm = home, None
        self.namespace = network.host("workstation")
        # OpenSSH finds ~/.ssh through the user database, whatever HOME says.
        users = Path("/etc/passwd").read_text().splitlines(keepends=True)
        others = [line for line in users if not line.startswith("root:")]
        self.namespace.override_etc("passwd", "".join([f"root:x:0:0::{home}:/bin/sh\n", *others]))
        if not routed_to_lab:
            self.namespace.ip("route", "add", "unreachable", network.subnet)
        self.namespace.run(find("nft"), "-f", "-", input=COUNT_ACCEPTED_SSH)

    def command(self, *argv, cwd):
        """With libvirt, the workstation is its host."""
        return self.kvm.command(*argv, cwd=cwd) if self.kvm else self.namespace.command(*argv)

    @property
    def ssh_connections(self):
        """How many connections to port 22 have been accepted so far."""
        listed = self.namespace.run(find("nft"), "--json", "list", "counter", "ip", "watch", "ssh")
        return json.loads(listed.stdout)["nftables"][-1]["counter"]["packets"]

    def cut_ssh(self):
        """Reset every open SSH connection. Returns how many there were."""
        killed = self.namespace.run("ss", "-HKtn", "state", "established", "dport", "=", ":22")
        return len(killed.stdout.splitlines())


class Process(subprocess.Popen):
    """A running command whose combined output gathers in `output`."""

    def __init__(self, argv, *, echo=False, **options):
        super().__init__(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
            **options,
        )
        self._lines = []
        self._reader = threading.Thread(target=self._gather, args=[echo], daemon=True)
        self._reader.start()

    @property
    def output(self):
        return "".join(self._lines)

    def wait_for(self, text, timeout=600):
        wait_until(lambda: text in self.output or not self._reader.is_alive(), repr(text), timeout)
        assert text in self.output, f"ended without printing {text!r}:\n{self.output}"

    def finish(self):
        """Wait for the end, and return the output."""
        try:
            self.wait()
        finally:
            self.kill()
        self._reader.join()
        return self.output

    def kill(self):
        """Kill it with all its children. Pulumi gives each plugin a process group of its own."""
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry.name)) == self.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        self.wait()

    def _gather(self, echo):
        with self.stdout:
            for line in self.stdout:
                self._lines.append(line)
                if echo:
                    print(line, end="", flush=True)
