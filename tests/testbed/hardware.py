"""What a hypervisor tells a test machine, and what it may ask of one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from .netns import Namespace


@dataclass(frozen=True)
class Hardware:
    """A VM's settings at power-on."""

    vm_id: int
    name: str
    host: str
    mac: str
    mtu: int
    switch: Namespace  # holds `bridge`; a machine plugs a veth or a tap into it
    bridge: str
    firmware: str  # seabios or ovmf
    secure_boot: bool
    has_rng: bool
    cpu_type: str
    cores: int
    memory_mib: int
    disks: dict[str, int]  # slot, such as scsi0, to GiB
    boot_order: tuple[str, ...]
    cdroms: dict[str, Path]  # slot to ISO
    directory: Path  # what the disks hold: survives power cuts, goes with the VM
    uuid: str = ""
    further_macs: tuple[str, ...] = ()
    devices: dict[str, str] | None = None  # Linux's names for the slots, unless they are Proxmox's
    own_boot: Callable | None = None  # takes the guest, and has real firmware load a live system

    def rewired(self, port, changes, up):
        """Moves the first NIC's `port` to its new switch, and sets its link unless `up` is None."""
        new = replace(self, **changes)
        if port and new.switch is not self.switch:
            self.switch.ip("link", "set", port, "netns", new.switch.name)
        if port and up is not None:
            new.switch.ip("link", "set", port, "master", new.bridge, "up" if up else "down")
        return new


class Machine(Protocol):
    """One run of a VM, from power-on to power-off. Making it powers it on, without waiting."""

    @property
    def running(self) -> bool: ...

    def shut_down(self) -> None:
        """Press the power button and wait until the guest is off."""

    def cut_power(self) -> None: ...
