"""What we ask of Proxmox outside the Pulumi provider. Every change is a no-op once it is made."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import Any

from okd_infra.live.proxmox_api import Api, Method, Refused

MIB, GIB = 1024**2, 1024**3


@dataclass(frozen=True)
class Vm:
    vm_id: int
    name: str
    host: str
    is_running: bool
    tags: frozenset[str]
    memory_mib: int
    uptime: int
    kind: str = "qemu"  # or lxc: containers share the VMs' ids, memory and networks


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


class Proxmox:
    def __init__(self, endpoint: str, token: str, insecure: bool) -> None:
        self._api = Api(endpoint, token, insecure)
        self.token_id = self._api.token_id

    def hosts(self) -> dict[str, bool]:
        """Whether each host of the Proxmox cluster is online."""
        return {node["node"]: node["status"] == "online" for node in self._api.get("nodes")}

    def version(self, host: str) -> str:
        return str(self._api.get("nodes", host, "version")["version"])

    def clock(self, host: str) -> int:
        """Seconds since the epoch."""
        return int(self._api.get("nodes", host, "time")["time"])

    def privileges(self, path: str) -> frozenset[str]:
        granted = self._api.get("access", "permissions", path=path)
        return frozenset(granted.get(path, ()))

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
                content=_words(entry.get("content")),
                free_gib=entry.get("avail", 0) // GIB,
                is_active=bool(entry.get("active")),
                is_shared=bool(entry.get("shared")),
            )
            for entry in self._api.get("nodes", host, "storage")
        }

    def bridges(self, host: str) -> dict[str, Bridge]:
        return {
            entry["iface"]: Bridge(
                name=entry["iface"],
                kind=entry["type"],
                is_active=bool(int(entry.get("active", 0))),
                mtu=int(entry["mtu"]) if entry.get("mtu") else None,
                ports=_words(entry.get("bridge_ports")) - {"none"},
                vlans=_vlans(entry),
                address=IPv4Interface(entry["cidr"]) if entry.get("cidr") else None,
                gateway=IPv4Address(entry["gateway"]) if entry.get("gateway") else None,
            )
            for entry in self._api.get("nodes", host, "network", type="any_bridge")
        }

    def vms(self) -> dict[int, Vm]:
        """Every guest that the token may see. Power and uptime lag by up to ten seconds."""
        return {
            entry["vmid"]: Vm(
                vm_id=entry["vmid"],
                name=entry.get("name", ""),
                host=entry["node"],
                is_running=entry.get("status") == "running",
                tags=_words(entry.get("tags")),
                memory_mib=entry.get("maxmem", 0) // MIB,
                uptime=entry.get("uptime", 0),
                kind=entry["type"],
            )
            for entry in self._api.get("cluster", "resources", type="vm")
        }

    def is_id_free(self, vm_id: int) -> bool:
        """Also knows of guests that the token may not see."""
        try:
            self._api.get("cluster", "nextid", vmid=vm_id)
        except Refused as refusal:
            if "already exists" not in refusal.message:
                raise
            return False
        return True

    def config(self, vm: Vm) -> dict[str, Any]:
        """The settings, as they will be once pending changes apply."""
        return dict(self._api.get(*_path(vm), "config"))

    def macs(self, vm: Vm) -> set[str]:
        nics = [value for key, value in self.config(vm).items() if re.fullmatch(r"net\d+", key)]
        return set(re.findall(r"(?<==)(?:[0-9A-F]{2}:){5}[0-9A-F]{2}\b", " ".join(nics).upper()))

    def has_pending(self, vm: Vm) -> bool:
        """Whether some change waits for the VM to be powered off and on."""
        entries = self._api.get(*_path(vm), "pending")
        return any("pending" in entry or entry.get("delete") for entry in entries)

    def is_running(self, vm: Vm) -> bool:
        """Unlike `Vm.is_running`, up to the moment."""
        return bool(self._api.get(*_path(vm), "status", "current")["status"] == "running")

    def start(self, vm: Vm) -> None:
        if not self.is_running(vm):
            self._change("start", vm, "post", "status", "start")

    def shut_down(self, vm: Vm, timeout: int) -> None:
        """Asks the guest to halt, and cuts its power after `timeout` seconds."""
        if not self.is_running(vm):
            return
        path = (*_path(vm), "status", "shutdown")
        self._api.change(
            f"shut down {vm.name}",
            lambda: self._api.send("post", *path, timeout=int(timeout), forceStop=1),
            timeout + 60,
        )

    def eject(self, vm: Vm, slot: str) -> None:
        self._change("eject the CD of", vm, "put", "config", **{slot: "none,media=cdrom"})

    def can_snapshot(self, vm: Vm) -> bool:
        return bool(self._api.get(*_path(vm), "feature", feature="snapshot")["hasFeature"])

    def snapshots(self, vm: Vm) -> set[str]:
        return {entry["name"] for entry in self._api.get(*_path(vm), "snapshot")} - {"current"}

    def snapshot(self, vm: Vm, name: str, description: str) -> None:
        if name not in self.snapshots(vm):
            self._change("snapshot", vm, "post", "snapshot", snapname=name, description=description)

    def volumes(self, host: str, storage: str, content: str) -> set[str]:
        """Volume ids, such as local:iso/debian.iso."""
        found = self._api.get("nodes", host, "storage", storage, "content", content=content)
        return {entry["volid"] for entry in found}

    def upload_iso(self, host: str, storage: str, name: str, path: Path, sha256: str) -> None:
        """Replaces any ISO of that name."""
        # Proxmox reads the fields in this order, and names the volume after the file.
        fields = {"content": "iso", "checksum-algorithm": "sha256", "checksum": sha256}

        def upload() -> Any:
            with io.FileIO(path) as file:
                file.name = name
                target = ("nodes", host, "storage", storage, "upload")
                return self._api.send("post", *target, **fields, filename=file)

        self._api.change(f"store {name} on {storage}", upload, timeout=1800)

    def delete_volume(self, host: str, volume: str) -> None:
        listing = ("nodes", host, "storage", volume.partition(":")[0], "content")
        if any(entry["volid"] == volume for entry in self._api.get(*listing)):
            self._api.change(f"delete {volume}", lambda: self._api.send("delete", *listing, volume))

    def _change(self, verb: str, vm: Vm, method: Method, *path: str, **parameters: str) -> None:
        self._api.change(
            f"{verb} {vm.name}", lambda: self._api.send(method, *_path(vm), *path, **parameters)
        )


def _path(vm: Vm) -> tuple[str | int, ...]:
    return "nodes", vm.host, vm.kind, vm.vm_id


def _words(text: str | None) -> frozenset[str]:
    return frozenset(re.findall(r"[^\s,;]+", text or ""))


def _vlans(bridge: Mapping[str, Any]) -> tuple[range, ...] | None:
    if not int(bridge.get("bridge_vlan_aware", 0)):
        return None
    spans = re.findall(r"(\d+)(?:-(\d+))?", str(bridge.get("bridge_vids", "2-4094")))
    return tuple(range(int(first), int(last or first) + 1) for first, last in spans)
