"""A VM: its config, the changes that wait for a power cycle, and its power."""

import contextlib
import math
import shutil
import threading
import time

from . import boot, drives, hotplug, migration, options
from .errors import Refusal

LOCK_TIMEOUT = 10


class Vm:
    def __init__(self, proxmox, vm_id, host):
        self.proxmox, self.id, self.host = proxmox, vm_id, host
        self.directory = proxmox.directory / "vms" / str(vm_id)
        self.directory.mkdir(parents=True)
        self.config = {}
        self.pending = {}  # None deletes the option
        self.snapshots, self.snapshot_configs = {}, {}
        self.pool = None
        self.machine = None
        self._lock = threading.RLock()
        self._statistics, self._changed_at = {}, None

    @property
    def name(self):
        return self.config.get("name", f"VM {self.id}")

    @property
    def managed_by_ha(self):
        """If so, its host neither starts it at boot nor shuts it down."""
        return self.proxmox.ha.manages(self.id)

    @property
    def config_file(self):
        return f"nodes/{self.host}/qemu-server/{self.id}.conf"

    @property
    def running(self):
        return bool(self.machine and self.machine.running)

    @property
    def lock(self):
        """Such as backup, or None. While it is set, the API changes nothing of the VM."""
        return self.config.get("lock")

    @lock.setter
    def lock(self, reason):
        others = {option: value for option, value in self.config.items() if option != "lock"}
        self.config = others | ({"lock": reason} if reason else {})

    @property
    def summary(self):
        status = "running" if self.running else "stopped"
        entry = {"name": self.name, "status": status, "cpus": self.cores}
        return entry | {
            "maxmem": self.memory_mib << 20,
            "mem": self.running * self.memory_mib << 20,
        }

    def statistics(self):
        """The summary as pvestatd last sent it round. It is empty for a new VM."""
        if not (host := self.proxmox.hosts[self.host]).online:
            age = time.monotonic() - host.went_off_at if host.went_off_at else math.inf
            return self._statistics if age < self.proxmox.statistics_expire else {}
        if self._changed_at is None or time.monotonic() - self._changed_at >= self.proxmox.lag:
            self._statistics = self.summary
        return self._statistics

    def outrun_statistics(self, *, is_new=False):
        self._statistics = {} if is_new else self.statistics()
        self._changed_at = time.monotonic()

    def check_lock(self):
        if self.lock:
            raise Refusal(f"VM is locked ({self.lock})")

    @property
    def cores(self):
        return int(self.config.get("cores", 1)) * int(self.config.get("sockets", 1))

    @property
    def memory_mib(self):
        return int(self.config.get("memory", 512))

    @property
    def next_config(self):
        return {k: v for k, v in {**self.config, **self.pending}.items() if v is not None}

    @property
    def drives(self):
        slots = sorted(filter(options.DRIVE.fullmatch, self.config))
        return {slot: drives.parse(self.config[slot]) for slot in slots}

    @property
    def disks(self):
        """The volume in each slot that holds a disk."""
        return {
            slot: self.proxmox.volume(self.host, drive["file"])
            for slot, drive in self.drives.items()
            if not drives.is_cdrom(drive)
        }

    @property
    def agent_enabled(self):
        return options.properties(self.config.get("agent", ""), "enabled").get("enabled") == "1"

    @property
    def can_snapshot(self):
        storages = self.proxmox.storages
        return all(storages[v.id.partition(":")[0]].can_snapshot(v) for v in self.disks.values())

    @contextlib.contextmanager
    def locked(self):
        if not self._lock.acquire(timeout=LOCK_TIMEOUT):
            raise lock_timeout(self.id)
        try:
            yield
        finally:
            self._lock.release()

    def configure(self, changes):
        for option, value in changes.items():
            if value is None and option not in self.next_config:
                continue
            if value is not None and options.DRIVE.fullmatch(option):
                value = drives.create(self, option, value)
            self.pending[option] = value
            if not self.running or self._plugs_in(option, value):
                self._apply(option)
            elif option.startswith("net") and hotplug.is_enabled(self):
                hotplug.change_nic(self, option, value)

    def start(self):
        with self.locked():
            if self.running:
                raise Refusal(f"VM {self.id} already running")
            self.outrun_statistics()
            self._release_machine()
            for option in list(self.pending):
                self._apply(option)
            self.machine = boot.power_on(self)
            self.record("start")

    def shut_down(self, timeout=180):
        with self.locked():
            if not self.running:
                return
            self.record("shutdown")
            self.outrun_statistics()
            button = threading.Thread(target=self.machine.shut_down, daemon=True)
            button.start()
            button.join(timeout)
            if self.running:
                raise Refusal("VM quit/powerdown failed - got timeout")
            self._release_machine()

    def cut_power(self):
        if self.running:
            self.record("stop")
            self.outrun_statistics()
        self._release_machine()

    def migrate(self, host):
        """As by hand in the web interface: online if it runs, and with its local disks."""
        log = []
        try:
            migration.Migration(self, host, with_local_disks=True).run(log.append)
        except Refusal as refusal:
            raise Refusal("\n".join([*log, refusal.message])) from None

    def recover_on(self, host):
        """Move only the config, as HA does from a dead host. Local disks stay behind."""
        self.record("recover", {"from": self.host, "to": host})
        self.host = host

    def destroy(self, *, unreferenced=False):
        """Also what a test calls to delete the VM behind Pulumi's back."""
        self.record("destroy")  # first, so that a listener sees what goes with it
        with self.proxmox.ha.lock:
            self.discard(unreferenced=unreferenced)
            if self.id in self.proxmox.ha.resources:
                self.proxmox.ha.remove(self.id)

    def discard(self, *, unreferenced=True):
        """Of the volumes with its id, those in its config go. So do its permissions."""
        self._release_machine()
        texts = [*self.config.values(), *filter(None, self.pending.values())]
        referenced = {text.partition(",")[0] for text in texts}
        for storage in self.proxmox.storages.values():
            volumes = storage.volumes(self.host)
            for volume in [v for v in list(volumes.values()) if v.vm_id == self.id]:
                if unreferenced or volume.id in referenced:
                    del volumes[volume.id]
        for token in self.proxmox.tokens:
            token.assigned.pop(f"/vms/{self.id}", None)
        shutil.rmtree(self.directory)
        del self.proxmox.vms[self.id]

    def record(self, action, detail=None):
        self.proxmox.record(self, action, detail)

    def _release_machine(self):
        if machine := self.machine:
            machine.cut_power()
            self.machine = None

    def _apply(self, option):
        if (value := self.pending.pop(option)) is None:
            self.config.pop(option, None)
        else:
            self.config[option] = value

    def _plugs_in(self, option, value):
        old = self.config.get(option)
        if value == old or option in options.TAKES_EFFECT_AT_ONCE or options.is_cloud_init(option):
            return True
        if not options.DRIVE.fullmatch(option):
            return False
        if old and value:
            return drives.is_cdrom(drives.parse(old)) and drives.is_cdrom(drives.parse(value))
        return option.startswith(("scsi", "virtio"))


def lock_timeout(vm_id):
    return Refusal(f"can't lock file '/var/lock/qemu-server/lock-{vm_id}.conf' - got timeout")
