"""The facts about each hypervisor that the plan needs."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from okd_infra.config.models import LibvirtSettings, ProxmoxSettings, Settings

_PROXMOX_ONLY_SETTINGS = (
    "vmId",
    "host",
    "hosts",
    "pci",
    "nics.vlan",
    "storage.proxmox",
    "finish.snapshot",
)


@dataclass(frozen=True)
class Hardware:
    """One hypervisor's facts. The defaults describe a lab that has no hypervisor."""

    section: Literal["proxmox", "libvirt", ""] = ""
    hosts: tuple[str, ...] = ("",)
    storage: str = ""
    switch: str = ""  # the bridge and VLAN of the first NICs, as messages and the record name them
    firmware: str = ""
    cpu_model: str = "host"
    sole_disk: str = "/dev/sda"  # the install disk of a VM that has one disk
    first_of_disks: str = "/dev/sda"  # the install disk of a VM that has several
    lacks: tuple[str, ...] = _PROXMOX_ONLY_SETTINGS  # settings that are refused
    secrets: tuple[str, ...] = ()
    is_nat: bool = False  # the network is the stack's own, and exists only on the host
    is_remote: bool = False


def of(settings: Settings) -> Hardware:
    if settings.proxmox:
        return _proxmox(settings.proxmox)
    return _libvirt(settings.libvirt) if settings.libvirt else Hardware()


def _proxmox(given: ProxmoxSettings) -> Hardware:
    return Hardware(
        section="proxmox",
        hosts=given.hosts,
        storage=given.storage,
        switch=f"{given.bridge}, VLAN {given.vlan}" if given.vlan else given.bridge,
        firmware=given.firmware,
        cpu_model=given.cpu_type,
        # Linux names SCSI disks in the order in which they answer, so sda is only safe alone.
        # This is scsi0, on q35 with one VirtIO SCSI controller for each disk.
        first_of_disks="/dev/disk/by-path/pci-0000:09:01.0-scsi-0:0:0:0",
        lacks=(),
        secrets=("proxmoxToken",),
    )


def _libvirt(given: LibvirtSettings) -> Hardware:
    return Hardware(
        section="libvirt",
        hosts=("libvirt",),
        storage=given.pool,
        switch=given.bridge or "the stack's NAT network",
        firmware=given.firmware,
        sole_disk="/dev/vda",
        first_of_disks="/dev/vda",  # the others are SCSI disks
        is_nat=not given.bridge,
        is_remote=bool(urlsplit(given.uri).hostname),
    )
