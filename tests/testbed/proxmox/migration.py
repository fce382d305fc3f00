"""Moves a VM to another host. Rules: qemu-server, src/PVE/QemuMigrate.pm and its Helpers.pm."""

import time
from dataclasses import dataclass

from . import boot, drives, options
from .errors import Refusal

COPIED_WITH_SNAPSHOTS = {"zfspool"}


@dataclass
class Reference:
    """How a VM uses one volume, in its config, its pending changes and its snapshots."""

    volume_id: str
    slot: str
    cdrom: bool
    attached: bool = False
    in_snapshot: bool = False

    @property
    def storage(self):
        return self.volume_id.partition(":")[0]


def references(vm):
    found = {}
    snapshots = [vm.snapshot_configs.get(name, vm.config) for name in vm.snapshots]
    for position, config in enumerate([vm.config, vm.pending, *snapshots]):
        for slot in sorted(filter(options.DRIVE.fullmatch, config)):
            if config[slot] and ":" in (drive := drives.parse(config[slot]))["file"]:
                new = Reference(drive["file"], slot, drives.is_cdrom(drive))
                reference = found.setdefault(drive["file"], new)
                reference.attached |= position == 0
                reference.in_snapshot |= position > 1
    return list(found.values())


def local_references(vm):
    return [each for each in references(vm) if not vm.proxmox.storages[each.storage].shared]


def mapped_devices(vm):
    return {
        option: options.properties(value)["mapping"]
        for option, value in sorted(vm.config.items())
        if option.startswith("hostpci")
    }


def missing_devices(vm, host):
    mappings = vm.proxmox.pci_mappings
    return [slot for slot, name in mapped_devices(vm).items() if host not in mappings.get(name, ())]


class Migration:
    """The task. Its exit status says little: the reason for a failure is only in its log."""

    def __init__(self, vm, target, *, with_local_disks, target_storage=None):
        self._vm, self._proxmox = vm, vm.proxmox
        self._source, self._target = vm.proxmox.hosts[vm.host], vm.proxmox.hosts[target]
        self._with_local_disks, self._target_storage = with_local_disks, target_storage

    def run(self, log):
        vm = self._vm
        try:
            with vm.locked():
                self._prepare()
                log(f"starting migration of VM {vm.id} to node '{self._target.name}'")
                vm.lock = "migrate"
        except Refusal as refusal:
            raise _aborted(log, refusal) from None
        try:
            self._transfer(log)
        finally:
            if self._source.online:  # or nobody is left to remove the lock
                vm.lock = None
        log("migration finished successfully (duration 00:00:01)")

    def _prepare(self):
        vm, target = self._vm, self._target.name
        vm.check_lock()
        if missing := ", ".join(missing_devices(vm, target)):
            raise Refusal(f"can't migrate to '{target}': missing mapped devices {missing}")
        if vm.running and (devices := mapped_devices(vm)):
            names = ", ".join(f"{slot}:{name}" for slot, name in devices.items())
            raise Refusal(
                f"can't live migrate running VM which uses following mapped devices: {names}"
            )
        for reference in references(vm):
            self._destination(reference)
        if not self._target.online:
            raise Refusal("Can't connect to destination address using public key")

    def _transfer(self, log):
        vm, is_live = self._vm, self._vm.running
        try:
            self._scan_volumes(log)
            if not is_live:
                self._send()
        except Refusal as refusal:
            raise _aborted(log, refusal) from None
        if is_live:
            try:
                boot.check_host(vm, self._target)
                self._send()
            except Refusal as refusal:
                log(f"[{self._target.name}] {refusal.message}")
                log("ERROR: online migrate failure - remote command failed with exit code 255")
                raise Refusal("migration problems") from None
        with vm.locked():
            self._move_volumes()
            vm.host = self._target.name
            vm.record("migrate", {"from": self._source.name, "to": vm.host, "online": is_live})
            # Nothing compares the two CPUs, so the guest dies at an instruction that is missing.
            if boot.cpu_type(vm) == "host" and self._source.cpu_flags - self._target.cpu_flags:
                vm.cut_power()

    def _scan_volumes(self, log):
        problems = {each.volume_id: self._problem(each) for each in local_references(self._vm)}
        for volume_id, problem in sorted(problems.items()):
            if problem:
                log(f"can't migrate local disk '{volume_id}': {problem}")
        if any(problems.values()):
            raise Refusal("Problem found while scanning volumes - can't migrate VM - check log")

    def _problem(self, reference):
        vm = self._vm
        try:
            volume = self._proxmox.volume(vm.host, reference.volume_id)
        except Refusal as refusal:
            return refusal.message
        if reference.cdrom:
            return None if "cloudinit" in volume.id else "local cdrom image"
        if vm.running and reference.attached and not self._with_local_disks:
            return "can't live migrate attached local disks without with-local-disks option"
        if not reference.in_snapshot:
            return None
        if vm.running:
            return "online storage migration not possible if non-replicated snapshot exists"
        kind = self._proxmox.storages[reference.storage].type
        is_copied = kind in COPIED_WITH_SNAPSHOTS or volume.format == "qcow2"
        return None if is_copied else "non-migratable snapshot exists"

    def _send(self):
        deadline = time.monotonic() + self._proxmox.migration_seconds
        while self._source.online and self._target.online:
            if time.monotonic() >= deadline:
                return
            time.sleep(0.01)
        raise Refusal("Connection timed out")

    def _destination(self, reference):
        storage = self._proxmox.storage_on(self._source.name, reference.storage)
        name = storage.name if storage.shared else self._target_storage or storage.name
        return self._proxmox.storage_on(self._target.name, name)

    def _move_volumes(self):
        """A copy keeps its name, unless that is taken or the storage is another."""
        vm, target = self._vm, self._target.name
        for reference in local_references(vm):
            source = self._proxmox.storages[reference.storage]
            destination = self._destination(reference)
            volume = source.volumes(vm.host).pop(reference.volume_id)
            if destination is source and volume.id not in destination.volumes(target):
                destination.volumes(target)[volume.id] = volume
                continue
            name = "cloudinit" if reference.cdrom else None
            copy = destination.allocate(target, vm.id, volume.size, name=name)
            copy.file = volume.file
            for config in (vm.config, vm.pending, *vm.snapshot_configs.values()):
                if text := config.get(reference.slot):
                    config[reference.slot] = text.replace(volume.id, copy.id)


def _aborted(log, refusal):
    log(f"ERROR: migration aborted (duration 00:00:00): {refusal.message}")
    return Refusal("migration aborted")
