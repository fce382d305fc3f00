"""The helper as a container, with systemd as PID 1 and a disk of the VM's size."""

import contextlib
import dataclasses
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

from ..tools import IMAGES, find
from . import cgroups, guest_agent

BOOT_SCRIPT = Path(__file__).with_name("boot-container.sh")
SYSTEMD_POWER_OFF = signal.SIGRTMIN + 4
# reboot(2) in a PID namespace kills its init, and reports a restart to the parent as SIGHUP.
REBOOTED = -signal.SIGHUP


class Container:
    """A `hardware.Machine`. With no seed, cloud-init finds no data."""

    def __init__(self, hardware, seed, network):
        self._hardware = hardware
        self._network = network
        self._switched_off = False
        self._lock = threading.Lock()
        self._process = self._port = None
        self._prepare_disk()
        shutil.rmtree(hardware.directory / "seed", ignore_errors=True)
        if seed:
            # Netplan matches a permanent address, which a veth does not have.
            dataclasses.replace(seed, mac=None).write(hardware.directory / "seed")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def running(self):
        return self._thread.is_alive()

    def agent_answers(self):
        return any(
            guest_agent.answers(f"/proc/{pid}/root/run/qemu-ga.sock") for pid in self._init()
        )

    def shut_down(self):
        # Again and again, because an init that has only just started is deaf to it.
        while self.running:
            self._signal_init(SYSTEMD_POWER_OFF)
            self._thread.join(1)

    def cut_power(self):
        with self._lock:
            self._switched_off = True
            # The cable first, or peers would hear every connection close.
            self._unplug()
        while self.running:
            self._signal_init(signal.SIGKILL)
            self._thread.join(0.1)

    def replug(self, changes, up):
        with self._lock:
            self._hardware = self._hardware.rewired(self._port, changes, up)

    def _prepare_disk(self):
        disk = self._hardware.directory / "disk.ext4"
        size = next(iter(self._hardware.disks.values())) << 30
        if not disk.exists():
            features = ["-O", "^has_journal,sparse_super2", "-m", "0", "-T", "largefile"]
            command = [find("mkfs.ext4"), "-q", *features, "-N", "200000", disk, f"{size >> 30}G"]
            subprocess.run(command, check=True, capture_output=True)
        elif disk.stat().st_size < size:
            os.truncate(disk, size)
            subprocess.run([find("resize2fs"), "-f", disk], check=True, capture_output=True)

    def _run(self):
        while self._boot() == REBOOTED:
            pass

    def _boot(self):
        """Run until init ends. Each boot has a new namespace, so no address or rule survives."""
        hardware = self._hardware
        with (
            contextlib.closing(self._network.namespace("helper")) as namespace,
            cgroups.cgroup(namespace.name) as cgroup,
            (hardware.directory / "console.log").open("a") as console,
        ):
            with self._lock:
                if self._switched_off:
                    return None
                self._port = namespace.plug_into(
                    hardware.switch, hardware.bridge, mac=hardware.mac, mtu=hardware.mtu
                )
                self._process = subprocess.Popen(
                    [
                        *("sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup / "cgroup.procs"),
                        *("nsenter", f"--net={namespace.path}"),
                        *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup"),
                        *("--kill-child", "sh", BOOT_SCRIPT, IMAGES / "root", hardware.directory),
                        self._network.nas,
                    ],
                    env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    start_new_session=True,
                    umask=0o022,
                )
            status = self._process.wait()
            with self._lock:
                self._unplug()
            return status

    def _unplug(self):
        if self._port:
            self._hardware.switch.ip("link", "delete", self._port)
            self._port = None

    def _init(self):
        """The id of the container's init as this machine sees it, in a list of one or none."""
        if not self._process or self._process.returncode is not None:
            return []
        found = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True)
        return [int(pid) for pid in found.stdout.split()]

    def _signal_init(self, number):
        for pid in self._init():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
