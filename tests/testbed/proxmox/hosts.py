"""A Proxmox host. Tests change its fields to make the host that they need."""

from dataclasses import dataclass, field

X86_64_V2 = frozenset({"cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"})
X86_64_V3 = frozenset({"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"})
CPU_FLAGS = frozenset({"fpu", "lm", "sse", "sse2", "aes", "vmx"}) | X86_64_V2 | X86_64_V3


@dataclass
class Bridge:
    mtu: int = 1500
    vlan_aware: bool = True
    address: str | None = None  # the host's own, with prefix length; IPv6 if it has no other
    gateway: str | None = None


@dataclass
class Vnet:
    """Rules: pve-network, src/PVE/Network/SDN/Zones/."""

    zone: str = "lab"
    zone_type: str = "vxlan"
    zone_mtu: int | None = None
    vlan_aware: bool = False

    @property
    def mtu(self):
        return self.zone_mtu or (1450 if self.zone_type in ("vxlan", "evpn") else 1500)


@dataclass
class Host:
    name: str
    bridges: dict[str, Bridge]
    online: bool = True  # set to False, the host was cut off long ago, and its guests run on
    went_off_at: float | None = None
    awaits_quorum: bool = False  # has booted, and has not started its guests yet
    reports: bool = True  # False if pvestatd hangs: the API answers, and the status is unknown
    cpus: int = 64
    cpu_flags: set[str] = field(default_factory=lambda: set(CPU_FLAGS))
    memory_mib: int = 512 << 10
    own_memory_mib: int = 2 << 10  # in use with no VM running
    clock_offset: int = 0  # seconds ahead of the truth
