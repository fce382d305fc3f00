"""Debian 13 helpers that run the rendered files under systemd, with no Pulumi and no cluster."""

import contextlib
import csv
import itertools
import subprocess
from pathlib import Path

from okd_infra.render import helper as render_helper
from tests.testbed import netns
from tests.testbed.hardware import Hardware
from tests.testbed.helper import cgroups
from tests.testbed.helper.container import Container
from tests.testbed.helper.seed import Seed
from tests.testbed.site.downloads import APT_MIRROR
from tests.testbed.site.internet import Internet
from tests.testbed.site.network import BRIDGE, Network
from tests.testbed.tools import IMAGES, find, require
from tests.testbed.waiting import wait_until


class Bed(contextlib.ExitStack):
    """A stack's network. Whatever it starts ends with it."""

    def __init__(self, stack, directory):
        require("ip", "nft", "dnsmasq", "nsenter", "pgrep", IMAGES / ".stamp", root=True)
        super().__init__()
        netns.remove_abandoned()
        cgroups.remove_abandoned()
        self.directory = Path(directory)
        self._serials = itertools.count(1)
        self.network = self.own(Network(stack, self.directory))
        self.own(Internet(self.network, "198.51.100.10")).publish(APT_MIRROR, IMAGES / "mirror")

    def own(self, thing):
        self.callback(thing.close)
        return thing

    def folder(self, label):
        path = self.directory / f"{label}-{next(self._serials)}"
        path.mkdir()
        return path

    def host(self, address):
        return self.network.host("host", str(address), resolver=self.network.gateway)

    def helper(self, machine):
        helper = Helper(machine, self.network, self.folder(machine.name))
        self.callback(helper.cut_power)
        helper.wait_for_boot()
        return helper


class Helper(Container):
    def __init__(self, machine, network, directory):
        self.machine = machine
        self._written = {}
        self._installed = set()
        hardware = Hardware(
            vm_id=machine.vm_id,
            name=machine.name,
            host=machine.host,
            mac=machine.mac,
            mtu=network.mtu,
            switch=network.lab_switch,
            bridge=BRIDGE,
            firmware="seabios",
            secure_boot=False,
            has_rng=True,
            cpu_type="host",
            cores=machine.cores,
            memory_mib=machine.memory_mib,
            disks={"scsi0": 20},
            boot_order=("scsi0",),
            cdroms={},
            directory=directory,
        )
        seed = Seed(
            hostname=machine.name,
            mac=machine.mac,
            address=f"{machine.ip}/{network.subnet.prefixlen}",
            gateway=network.gateway,
            nameservers=[network.gateway],
            search_domains=[],
            user="okd",
            ssh_keys=[],
            upgrade=False,
        )
        super().__init__(hardware, seed, network)

    def wait_for_boot(self):
        def is_up():
            self._pid = next(iter(self._init()), None)
            return self._pid and Path(f"/proc/{self._pid}/root/run/dbus/system_bus_socket").exists()

        wait_until(is_up, "the helper's systemd")
        self.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
        wait_until(lambda: self.holds(self.machine.ip), "the helper's address")
        self.run("apt-get", "update", "--error-on=any")

    def run(self, *argv, check=True, stdin=""):
        result = subprocess.run(
            [find("nsenter"), "--all", f"--target={self._pid}", *map(str, argv)],
            env={"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not (check and result.returncode), f"{argv}:\n{result.stdout}{result.stderr}"
        return result

    def write(self, path, content, mode=0o644, group="root"):
        self.run("install", "-D", f"-m{mode:o}", f"-g{group}", "/dev/stdin", path, stdin=content)

    def put(self, file):
        self.write(file.path, file.content, file.mode, file.group)
        self._written[file.path] = file

    def install(self, *packages):
        if not self._installed.issuperset(packages):
            self.run("apt-get", "install", "-y", "--no-install-recommends", *packages)
            self._installed.update(packages)

    def apply(self, plan, credentials, *services):
        """Put these services' files in place, and have them read what changed."""
        every = render_helper.parts(plan, plan.machine(self.machine.name), credentials)
        parts = [part for part in every if part.service.name in services]
        assert len(parts) == len(services)
        self.install(*(package for part in parts for package in part.packages))
        for part in parts:
            changed = [file for file in part.files if self._written.get(file.path) != file]
            for file in changed:
                self.put(file)
            if any(file.path.startswith("/etc/systemd/system/") for file in changed):
                self.run("systemctl", "daemon-reload")
            if changed:
                is_restart = any(file.needs_restart for file in changed)
                self.systemctl("restart" if is_restart else "reload-or-restart", part.service.unit)

    def systemctl(self, *words):
        # Tests start a unit more often than systemd allows.
        self.run("systemctl", "reset-failed")
        self.run("systemctl", *words)

    def holds(self, address):
        return f" {address}/" in self.run("ip", "address", "show", "eth0").stdout

    def servers_up(self, backend):
        page = self.run("curl", "-s", "http://127.0.0.1:9000/;csv", check=False).stdout
        return {
            row["svname"]
            for row in csv.DictReader(page.removeprefix("# ").splitlines())
            if row["pxname"] == backend
            and row["act"] == "1"
            and row["type"] == "2"
            and row["status"].startswith("UP")
        }

    def wait_for_cache(self, status):
        ask = ("curl", "-sk", "-o/dev/null", "-w%{http_code}", "https://127.0.0.1:5000/v2/")
        wait_until(lambda: self.run(*ask, check=False).stdout == str(status), f"HTTP {status}")

    @contextlib.contextmanager
    def unplugged(self):
        """To the network, the same as a power cut."""
        self._hardware.switch.ip("link", "set", self._port, "down")
        try:
            yield
        finally:
            self._hardware.switch.ip("link", "set", self._port, "up")

    @contextlib.contextmanager
    def disk_left(self, mebibytes):
        # fallocate keeps what it got when the disk runs out.
        self.run("fallocate", "--length=1T", "/var/filler", check=False)
        self.run("truncate", f"--size=-{mebibytes}M", "/var/filler")
        try:
            yield
        finally:
            self.run("rm", "/var/filler")
