"""What became of a node, for tests to read."""

import time
from dataclasses import dataclass, field
from pathlib import Path


class Halt(Exception):
    """A boot that cannot go on. The real machine would sit in an emergency shell."""


class Reboot(Exception):
    pass


class PoweredOff(Exception):
    pass


@dataclass
class Record:
    console: Path  # a log of every step
    boots: list = field(default_factory=list)  # where each came from: network, cdrom or disk
    ran_qemu: bool = False  # for its firmware
    installs: int = 0
    install_disk: str | None = None  # the slot
    build: str | None = None  # of the boot image that installed it
    kernel_arguments: list = field(default_factory=list)  # of its last live boot
    hostname: str | None = None
    address: str | None = None
    gateway: str | None = None
    resolvers: tuple = ()
    time_servers: tuple = ()
    mtu: int | None = None
    files: dict = field(default_factory=dict)  # what Ignition wrote, by path
    has_serving_certificate: bool = False
    clean_shutdowns: int = 0
    power_cuts: int = 0
    kubelet_restarts: int = 0
    is_kubelet_stopped: bool = False
    containers: list = field(default_factory=list)  # a test's own, each (namespace, name)
    stopped_containers: set = field(default_factory=set)
    commands: list = field(default_factory=list)  # run over SSH
    errors: list = field(default_factory=list)
    boot_seconds: float = 0  # in firmware and live systems, their waits included
    waiting_seconds: float = 0  # between attempts at something that was not there yet
    last_line: str = ""

    def restart_kubelet(self):
        self.kubelet_restarts += 1
        self.is_kubelet_stopped = False
        self.stopped_containers.clear()

    def say(self, line):
        if line != self.last_line:
            self.last_line = line
            with self.console.open("a") as file:
                file.write(f"{time.strftime('%T')} {line}\n")

    def fail(self, error):
        self.say(f"error: {error}")
        if error not in self.errors:
            self.errors.append(error)
