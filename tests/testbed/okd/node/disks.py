"""A machine's disks: the names that Linux gives them, and the system installed on one."""

import json
import shutil

from .record import Halt


def slot_of(hardware, device):
    """The slot behind a device name, on q35 with a VirtIO SCSI controller for each disk."""
    slots = sorted(hardware.disks, key=lambda slot: (len(slot), slot))
    slots = [slot for slot in slots if slot.startswith("scsi")]
    names = {}
    # Controllers are probed in parallel, so any disk may become sda. Here the last one does.
    for letter, slot in zip("abcdefghijklmnopqrstuvwxyz", reversed(slots), strict=False):
        index = int(slot.removeprefix("scsi"))
        names[f"/dev/sd{letter}"] = slot
        names[f"/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-{slot}"] = slot
        names[f"/dev/disk/by-path/pci-0000:09:{index + 1:02x}.0-scsi-0:0:0:{index}"] = slot
    if not (
        slot := (hardware.devices or names).get(
            device if device.startswith("/") else f"/dev/{device}"
        )
    ):
        raise Halt(f"there is no disk {device}")
    return slot


class System(dict):
    """What an installed system keeps across power cuts."""

    def __init__(self, guest, slot):
        self._guest = guest
        self._path = guest.hardware.directory / f"{slot}.json"
        super().__init__(json.loads(self._path.read_text()) if self._path.exists() else {})

    def save(self, **changes):
        self.update(changes)
        with self._guest.powered():
            self._path.write_text(json.dumps(self))


def install(guest, device, build, **contents):
    slot = slot_of(guest.hardware, device)
    if slot not in guest.hardware.boot_order:
        guest.record.fail(f"{device} is {slot}, which the machine does not boot from")
    system = System(guest, slot)
    system.clear()
    shutil.rmtree(guest.root, ignore_errors=True)
    system.save(**contents)
    guest.record.installs += 1
    guest.record.install_disk, guest.record.build = slot, build
    guest.record.say(f"installed {build} on {slot}")
