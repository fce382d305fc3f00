"""One planned machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Interface
from typing import Literal, NamedTuple

Role = Literal["helper", "bootstrap", "control-plane", "worker"]


@dataclass(frozen=True)
class Disk:
    size_gib: int
    storage: str


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @classmethod
    def parse(cls, text: str) -> "Taint":
        start, _, effect = text.rpartition(":")
        key, _, value = start.partition("=")
        return cls(key, value, effect)

    def __str__(self) -> str:
        start = f"{self.key}={self.value}" if self.value else self.key
        return f"{start}:{self.effect}"


@dataclass(frozen=True)
class Nic:
    bridge: str
    vlan: int | None
    mtu: int
    mac: str
    address: IPv4Interface | None


@dataclass(frozen=True)
class Machine:
    name: str
    fqdn: str
    role: Role
    pool: str
    ip: IPv4Address
    mac: str
    vm_id: int
    host: str
    cores: int
    memory_mib: int
    disks: tuple[Disk, ...]
    is_infra: bool
    # For messages: the setting that sets, or would set, each of name, ip, mac, cores and so on.
    keys: Mapping[str, str] = field(compare=False, repr=False)
    # Which of ip, mac, vmId and host the user has not set.
    derived: frozenset[str] = field(compare=False, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    taints: tuple[Taint, ...] = ()
    pci: tuple[str, ...] = ()  # the names of resource mappings
    nics: tuple[Nic, ...] = ()  # the extra NICs
    is_existing: bool = False  # the user's own; such a node has no VM id, host or sizes
    install_disk: str | None = None  # of such a node
    moved_to: str = ""  # where its VM is, if that was ever migrated; a new VM is made on `host`

    @property
    def current_host(self) -> str:
        return self.moved_to or self.host

    @property
    def repels_pods(self) -> bool:
        """Whether a taint keeps pods that do not tolerate it off this node."""
        return any(taint.effect != "PreferNoSchedule" for taint in self.taints)

    @property
    def disk_gib(self) -> int:
        return self.disks[0].size_gib

    @property
    def places(self) -> dict[str, str | int]:
        """The IP address, MAC and VM id, by their settings' names. No two machines share one."""
        return {"ip": str(self.ip), "mac": self.mac, "vmId": self.vm_id}

    def summary(self) -> dict[str, str | int]:
        who = {"name": self.name, "role": self.role}
        if self.install_disk:
            return {**who, "ip": str(self.ip), "mac": self.mac, "installDisk": self.install_disk}
        return {
            **who,
            **self.places,
            "host": self.current_host,
            "cores": self.cores,
            "memoryMiB": self.memory_mib,
            "diskGiB": self.disk_gib,
        }
