"""A node from power-on to power-off."""

import contextlib
import threading
import time
import traceback
from functools import partial

from . import disks, firmware, installed, live, qemu
from .guest import Guest
from .ipxe import Failed
from .record import Halt, PoweredOff, Reboot


class Node:
    """A `hardware.Machine`. Each boot has a new `Guest`, so no address or socket survives."""

    def __init__(self, okd, hardware, record):
        self._okd, self._hardware, self._record = okd, hardware, record
        self._lock = threading.Lock()
        self._guest = Guest(hardware, record, self._obey)
        self.running, self._must_reboot = True, False
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def address(self):
        return self._record.address

    def agent_answers(self):
        """The installed system of every release has the guest agent. Not every live system has."""
        return self._record.boots[-1:] == ["disk"] and bool(self.address)

    def shut_down(self):
        self._record.clean_shutdowns += self._power_off(abruptly=False)

    def cut_power(self):
        self._record.power_cuts += self._power_off(abruptly=True)

    def replug(self, changes, up):
        with self._lock, contextlib.suppress(PoweredOff):
            self._guest.replug(changes, up)
            self._hardware = self._guest.hardware

    def _power_off(self, abruptly):
        with self._lock:
            was_running, self.running = self.running, False
            self._guest.close(abruptly=abruptly)
        return was_running

    def _obey(self, verb):
        """systemctl returns first."""
        self._must_reboot = verb == "reboot"
        halt = partial(self._guest.close, abruptly=False) if self._must_reboot else self.shut_down
        threading.Timer(0.3, halt).start()

    def _boot_until_told(self):
        try:
            self._boot(self._guest)
        except Exception:
            if not self._must_reboot:
                raise
        self._must_reboot = False
        raise Reboot

    def _run(self):
        while True:
            try:
                self._boot_until_told()
            except Reboot:
                time.sleep(0.2)  # keeps a machine that reinstalls for ever from spinning
                with self._lock:
                    if self.running:
                        self._guest.close(abruptly=False)
                        self._guest = Guest(self._hardware, self._record, self._obey)
                        continue
            except PoweredOff:
                pass
            except Exception as error:
                if self.running:
                    is_ours = not isinstance(error, Halt)
                    self._record.fail(traceback.format_exc() if is_ours else str(error))
            return

    def _boot(self, guest):
        record = self._record
        guest.wait_for(lambda: self._okd.holds.allow("boot"), "the hold on booting")
        started, failures = time.monotonic(), []
        for device in self._hardware.boot_order:
            if device in self._hardware.disks and (system := disks.System(guest, device)):
                record.boots.append("disk")
                installed.run(self._okd, guest, system)
            try:
                loaded = self._load(guest, device)
            except Failed as failure:
                failures.append(f"{device}: {failure}")
                continue
            if loaded:
                record.boots.append("cdrom" if device in self._hardware.cdroms else "network")
                try:
                    live.run(self._okd, guest, loaded)
                finally:
                    record.boot_seconds += time.monotonic() - started
        problem = f"no bootable device ({'; '.join(failures)})"
        # Proxmox has SeaBIOS start over after a second. OVMF waits for a key.
        if self._hardware.firmware == "ovmf":
            raise Halt(problem)
        guest.sleep(1)
        record.fail(problem)
        raise Reboot

    def _load(self, guest, device):
        is_kernel = self._okd.releases.is_kernel
        if device in self._hardware.cdroms:
            return firmware.boot_from_cd(guest, self._hardware.cdroms[device], is_kernel)
        if device != "net0":
            return None
        if self._hardware.name in self._okd.real_firmware:
            self._okd.nodes[self._hardware.name].ran_qemu = True
            return (self._hardware.own_boot or qemu.boot_from_network)(guest)
        return firmware.boot_from_network(guest, is_kernel)
