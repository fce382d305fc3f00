"""A typed client for what we do in Proxmox without the provider. Every change is safe to repeat."""

import io
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum, auto
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import Any

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import power_state
from okd_infra.hypervisors.proxmox.api import Api, Method, Refused

MIB, GIB = 1024**2, 1024**3
PARALLEL_READS = 8
SLOT = "ide2"  # of the CD drive
EMPTY_DRIVE = "none"  # an empty string would mean the host's physical drive
TUNNEL_MTU = 1450  # of a VXLAN or EVPN zone that sets none, over ordinary Ethernet


@dataclass(frozen=True)
class ListedVm:
    vm_id: int
    name: str
    host: str
    is_running: bool
    tags: frozenset[str]
    memory_mib: int
    kind: str = "qemu"  # or lxc: containers share the VMs' ids, memory and networks
    pool: str | None = None  # also None if the token may not audit that pool
    lock: str | None = None  # such as backup
    is_reachable: bool = True  # False if its host does not answer; its power is then unknown


class HostState(Enum):
    ONLINE = auto()
    OFFLINE = auto()
    # Proxmox shows both of these as "unknown".
    UNREPORTED = auto()  # it answers, but sends no statistics
    SILENT = auto()  # it does not answer

    @property
    def answers(self) -> bool:
        return self in (HostState.ONLINE, HostState.UNREPORTED)


@dataclass(frozen=True)
class Host:
    name: str
    memory_mib: int
    free_mib: int
    threads: int
    cpu_model: str
    cpu_flags: frozenset[str]
    has_kvm: bool


@dataclass(frozen=True)
class Storage:
    name: str
    kind: str
    content: frozenset[str]
    free_gib: int
    is_active: bool = True
    is_shared: bool = False

    @property
    def holds_files(self) -> bool:
        return self.kind in {"dir", "nfs", "cifs", "cephfs", "btrfs", "glusterfs"}

    @property
    def can_allocate(self) -> bool:
        """Whether new disks can be created. An iSCSI target only offers the LUNs that it has."""
        return self.kind not in {"iscsi", "iscsidirect"}


@dataclass(frozen=True)
class Bridge:
    name: str
    kind: str = "bridge"  # or OVSBridge, or vnet
    is_active: bool = True
    mtu: int | None = None
    ports: frozenset[str] = frozenset()
    vlans: tuple[range, ...] | None = None  # None unless it is VLAN aware
    address: IPv4Interface | None = None
    gateway: IPv4Address | None = None
    zone: str | None = None  # of a vnet; reading this and `zone_kind` needs SDN.Audit
    zone_kind: str | None = None

    @property
    def may_be_tunnel(self) -> bool:
        return self.kind == "vnet" and self.zone_kind in (None, "vxlan", "evpn")


@dataclass(frozen=True)
class TagPolicy:
    allowed: frozenset[str]  # to this token; in the mode free, so is every unregistered tag
    mode: str | None  # free, existing, list or none; None if the token may not see it
    allow_list: frozenset[str]
    registered: frozenset[str]


class Proxmox:
    def __init__(self, endpoint: str, token: str, insecure: bool) -> None:
        self._api = Api(endpoint, token, insecure)
        self.token_id = self._api.token_id

    def hosts(self) -> dict[str, bool]:
        """Whether each host of the Proxmox cluster answers."""
        return {host: state.answers for host, state in self.host_states().items()}

    def host_states(self) -> dict[str, HostState]:
        return {node["node"]: self._state(node) for node in self._api.get("nodes")}

    def _state(self, node: Mapping[str, Any]) -> HostState:
        if node["status"] in ("online", "offline"):
            return HostState[node["status"].upper()]
        return (
            HostState.UNREPORTED if self._get_or_none(node["node"], "version") else HostState.SILENT
        )

    def _get_or_none(self, host: str, what: str) -> Any:
        """Asks a host, and returns None if it does not answer."""
        try:
            return self._api.get("nodes", host, what)
        except UserError:
            return None

    def version(self, host: str) -> str:
        return str(self._api.get("nodes", host, "version")["version"])

    def clock(self, host: str) -> int:
        """Returns the host's time, in seconds since the epoch."""
        return int(self._api.get("nodes", host, "time")["time"])

    def grants(self, path: str) -> dict[str, bool]:
        """Returns the token's privileges on `path`, each with whether it propagates."""
        granted = self._api.get("access", "permissions", path=path).get(path, {})
        return {name: bool(int(propagates or 0)) for name, propagates in granted.items()}

    def tag_policy(self) -> TagPolicy:
        options = self._api.get("cluster", "options")
        access = options.get("user-tag-access", {})
        return TagPolicy(
            allowed=frozenset(options.get("allowed-tags", ())),
            mode=access.get("user-allow", "free") if "Sys.Audit" in self.grants("/") else None,
            allow_list=frozenset(access.get("user-allow-list", ())),
            registered=frozenset(options.get("registered-tags", ())),
        )

    def cpu_models(self, host: str) -> set[str]:
        models = self._api.get("nodes", host, "capabilities", "qemu", "cpu")
        return {model["name"] for model in models}

    def pci_mappings(self) -> dict[str, list[str]]:
        """Returns the host of each device, by the name of its PCI mapping."""
        return {
            mapping["id"]: re.findall(r"(?:^|,)node=([^,]+)", ",".join(mapping["map"]))
            for mapping in self._api.get("cluster", "mapping", "pci")
        }

    def pools(self) -> set[str]:
        return {pool["poolid"] for pool in self._api.get("pools")}

    def host(self, name: str) -> Host:
        status = self._api.get("nodes", name, "status")
        memory, cpu = status["memory"], status["cpuinfo"]
        return Host(
            name=name,
            memory_mib=memory["total"] // MIB,
            free_mib=(memory["total"] - memory["used"]) // MIB,
            threads=cpu["cpus"],
            cpu_model=cpu["model"],
            cpu_flags=frozenset(cpu.get("flags", "").split()),
            has_kvm=str(cpu.get("hvm", 1)) == "1",
        )

    def storages(self, host: str) -> dict[str, Storage]:
        return {
            entry["storage"]: Storage(
                name=entry["storage"],
                kind=entry["type"],
                content=words_in(entry.get("content")) - {"none"},
                free_gib=entry.get("avail", 0) // GIB,
                is_active=bool(entry.get("active")),
                is_shared=bool(entry.get("shared")),
            )
            for entry in self._api.get("nodes", host, "storage")
        }

    def bridges(self, host: str) -> dict[str, Bridge]:
        entries = self._api.get("nodes", host, "network", type="any_bridge")
        found = {entry["iface"]: _bridge(entry) for entry in entries}
        if any(bridge.kind == "vnet" for bridge in found.values()):
            zones = {z["zone"]: z for z in self._api.get("cluster", "sdn", "zones", running=1)}
            for vnet in self._api.get("cluster", "sdn", "vnets", running=1):
                if (name := vnet["vnet"]) in found:
                    zone = zones.get(vnet["zone"], {})
                    found[name] = replace(
                        found[name], zone=vnet["zone"], zone_kind=zone.get("type"), mtu=_mtu(zone)
                    )
        return found

    def vms(self) -> dict[int, ListedVm]:
        """Every guest that the token may see.

        The cluster's list lags: a new VM has no name in it, and a stopped one still runs. So each
        host is asked for its VMs too.
        """
        entries = self._api.get("cluster", "resources", type="vm")
        online = {node["node"] for node in self._api.get("nodes") if node["status"] != "offline"}
        hosts = online & {entry["node"] for entry in entries}
        with ThreadPoolExecutor(PARALLEL_READS) as threads:
            lists = dict(threads.map(lambda host: (host, self._get_or_none(host, "qemu")), hosts))
        fresh = {int(vm["vmid"]): vm for found in lists.values() for vm in found or ()}
        return {
            entry["vmid"]: _listed_vm(
                entry | fresh.get(entry["vmid"], {}), lists.get(entry["node"]) is not None
            )
            for entry in entries
        }

    def is_id_free(self, vm_id: int) -> bool:
        return is_id_free(self._api, vm_id)

    def config(self, vm: ListedVm) -> dict[str, Any]:
        """Returns the VM's config, as it will be once pending changes apply."""
        return dict(self._api.get(*path_of(vm), "config"))

    def has_pending(self, vm: ListedVm) -> bool:
        return has_pending(self._api, vm.host, vm.vm_id)

    def is_running(self, vm: ListedVm) -> bool:
        """Asks for the current power state. `ListedVm.is_running` may be out of date."""
        return power_state.read(self._api, vm).is_running

    def located(self, vm: ListedVm) -> ListedVm:
        """Returns the VM with its current host and power state. HA may move it at any time."""
        state = power_state.read(self._api, vm)
        return replace(vm, host=state.host, is_running=state.is_running)

    def start(self, vm: ListedVm) -> None:
        power_state.change(self._api, vm, "start")

    def shut_down(self, vm: ListedVm, timeout: int) -> None:
        """Asks the guest to halt, and cuts its power after `timeout` seconds."""
        power_state.change(self._api, vm, "shutdown", timeout)

    def set_agent(self, vm: ListedVm, option: str) -> None:
        self._change("turn on the guest agent of", vm, "put", "config", agent=option)

    def insert(self, vm: ListedVm, slot: str, volume: str) -> None:
        self._api.change(
            f"change the CD of {vm.name}",
            lambda: self._api.send(
                "put", *path_of(vm), "config", **{slot: f"{volume},media=cdrom"}
            ),
            is_repeatable=True,
        )

    def can_snapshot(self, vm: ListedVm) -> bool:
        return bool(self._api.get(*path_of(vm), "feature", feature="snapshot")["hasFeature"])

    def snapshots(self, vm: ListedVm) -> dict[str, bool]:
        """Returns the names of the VM's snapshots, each with whether it is complete."""
        entries = self._api.get(*path_of(vm), "snapshot")
        return {e["name"]: "snapstate" not in e for e in entries if e["name"] != "current"}

    def snapshot(self, vm: ListedVm, name: str, description: str) -> None:
        """Takes a snapshot unless it exists. An incomplete one of that name is replaced."""
        found = self.snapshots(vm)
        if found.get(name):
            return
        if name in found:
            # Forced, because some of its disks may have no snapshot to delete.
            self._change("drop a half-made snapshot of", vm, "delete", "snapshot", name, force="1")
        self._change("snapshot", vm, "post", "snapshot", snapname=name, description=description)

    def volumes(self, host: str, storage: str, content: str) -> set[str]:
        """Lists volume ids, such as local:iso/debian.iso."""
        found = self._api.get("nodes", host, "storage", storage, "content", content=content)
        return {entry["volid"] for entry in found}

    def upload_iso(self, host: str, storage: str, name: str, path: Path, sha256: str) -> None:
        """Uploads an ISO, replacing any of that name."""
        # Proxmox reads the fields in this order, and names the volume after the file.
        fields = {"content": "iso", "checksum-algorithm": "sha256", "checksum": sha256}

        def upload() -> Any:
            with io.FileIO(path) as file:
                file.name = name
                target = ("nodes", host, "storage", storage, "upload")
                return self._api.send("post", *target, **fields, filename=file)

        self._api.change(f"store {name} on {storage}", upload, timeout=1800, is_repeatable=True)

    def delete_volume(self, host: str, volume: str) -> None:
        listing = ("nodes", host, "storage", volume.partition(":")[0], "content")

        def request() -> Any:
            is_there = any(entry["volid"] == volume for entry in self._api.get(*listing))
            return is_there and self._api.send("delete", *listing, volume)

        self._api.change(f"delete {volume}", request, is_repeatable=True)

    def _change(
        self, action: str, vm: ListedVm, method: Method, *path: str, **parameters: str
    ) -> None:
        self._api.change(
            f"{action} {vm.name}", lambda: self._api.send(method, *path_of(vm), *path, **parameters)
        )


def has_pending(api: Api, host: str, vm_id: int) -> bool:
    """Whether some change waits for the VM to be powered off and on."""
    entries = api.get("nodes", host, "qemu", vm_id, "pending")
    return any("pending" in entry or entry.get("delete") for entry in entries)


def is_id_free(api: Api, vm_id: int) -> bool:
    """Tells whether no guest has the id, including guests that the token may not see."""
    try:
        api.get("cluster", "nextid", vmid=vm_id)
    except Refused as refusal:
        if "already exists" not in refusal.message:
            raise
        return False
    return True


def macs_in(config: Mapping[str, Any]) -> set[str]:
    nics = [value for key, value in config.items() if re.fullmatch(r"net\d+", key)]
    return set(re.findall(r"(?<==)(?:[0-9A-F]{2}:){5}[0-9A-F]{2}\b", " ".join(nics).upper()))


def _listed_vm(entry: Mapping[str, Any], is_reachable: bool) -> ListedVm:
    return ListedVm(
        vm_id=int(entry["vmid"]),
        name=entry.get("name") or f"VM {entry['vmid']}",
        host=entry["node"],
        is_running=is_reachable and entry.get("status") == "running",
        tags=words_in(entry.get("tags")),
        memory_mib=entry.get("maxmem", 0) // MIB,
        kind=entry["type"],
        pool=entry.get("pool"),
        lock=entry.get("lock"),
        is_reachable=is_reachable,
    )


def _bridge(entry: Mapping[str, Any]) -> Bridge:
    # On a bridge without IPv4, Proxmox puts the IPv6 settings under these names too.
    address, gateway = (entry.get(key) or "" for key in ("cidr", "gateway"))
    return Bridge(
        name=entry["iface"],
        kind=entry["type"],
        is_active=bool(int(entry.get("active", 0))),
        mtu=_mtu(entry),
        ports=words_in(entry.get("bridge_ports")) - {"none"},
        vlans=_vlans(entry),
        address=IPv4Interface(address) if address and ":" not in address else None,
        gateway=IPv4Address(gateway) if gateway and ":" not in gateway else None,
    )


def _mtu(entry: Mapping[str, Any]) -> int | None:
    return int(entry.get("mtu") or 0) or None


def path_of(vm: ListedVm) -> tuple[str | int, ...]:
    return "nodes", vm.host, vm.kind, vm.vm_id


def words_in(text: str | None) -> frozenset[str]:
    return frozenset(re.findall(r"[^\s,;]+", text or ""))


def _vlans(bridge: Mapping[str, Any]) -> tuple[range, ...] | None:
    if not int(bridge.get("bridge_vlan_aware") or bridge.get("vlanaware") or 0):
        return None
    spans = re.findall(r"(\d+)(?:-(\d+))?", str(bridge.get("bridge_vids", "2-4094")))
    return tuple(range(int(first), int(last or first) + 1) for first, last in spans)
