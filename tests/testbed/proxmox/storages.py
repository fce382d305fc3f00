"""Storages and their volumes. Rules: pve-storage, src/PVE/Storage.pm and its plugins."""

from dataclasses import dataclass, field
from pathlib import Path

from .errors import Refusal

FILE_BASED = {"dir", "nfs", "cifs", "cephfs"}
SNAPSHOTTING = {"lvmthin", "zfspool", "rbd"}
THICK = {"lvm"}


@dataclass
class Volume:
    id: str
    content: str
    format: str
    size: int
    file: Path | None = None  # an ISO or image; for a disk, the image that it was imported from
    vm_id: int | None = None


@dataclass
class Storage:
    name: str
    type: str
    content: set[str]
    total_gib: int = 4096
    used_gib: int = 0  # by others
    shared: bool = False
    enabled: bool = True
    hosts: set[str] | None = None  # None is all
    _volumes: dict = field(default_factory=dict, repr=False)

    def volumes(self, host):
        """By id. Each host has its own, unless the storage is shared."""
        return self._volumes.setdefault(None if self.shared else host, {})

    def is_on(self, host):
        return self.hosts is None or host in self.hosts

    def used(self, host):
        volumes = list(self.volumes(host).values())
        allocated = (v.size for v in volumes if v.content != "images" or self.type in THICK)
        return (self.used_gib << 30) + sum(allocated)

    def available(self, host):
        return max((self.total_gib << 30) - self.used(host), 0)

    def can_snapshot(self, volume):
        return self.type in SNAPSHOTTING or volume.format == "qcow2"

    def allocate(self, host, vm_id, size, disk_format=None, *, name=None):
        disk_format = disk_format or "raw"
        if disk_format != "raw" and self.type not in FILE_BASED:
            raise Refusal(f"unsupported format '{disk_format}'")
        if self.type in THICK and size > self.available(host):
            raise Refusal(f'lvcreate error: Volume group "{self.name}" has insufficient free space')
        volumes = self.volumes(host)
        for stem in [name] if name else (f"disk-{n}" for n in range(len(volumes) + 1)):
            path = f"vm-{vm_id}-{stem}"
            if self.type in FILE_BASED:
                path = f"{vm_id}/{path}.{disk_format}"
            if (volume_id := f"{self.name}:{path}") not in volumes:
                volumes[volume_id] = Volume(volume_id, "images", disk_format, size, vm_id=vm_id)
                return volumes[volume_id]
        raise Refusal(f"volume '{volume_id}' already exists")


def disk_storage(name):
    """A storage for disks, of the type that its name suggests."""
    if "ceph" in name:
        return Storage(name, "rbd", {"images"}, shared=True)
    return Storage(name, "zfspool" if "zfs" in name else "lvmthin", {"images", "rootdir"})


def file_storage(name):
    """A fresh Proxmox lacks `import` here; this one is as the manual asks for it."""
    return Storage(name, "dir", {"backup", "import", "iso", "vztmpl"}, total_gib=96)
