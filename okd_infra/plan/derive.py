"""Derives each machine's name, address, MAC, VM id, host and sizes from the settings."""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import NamedTuple

from pydantic.alias_generators import to_camel

from okd_infra.config.models import (
    Node,
    NodeSizes,
    OwnMachine,
    Placement,
    Pool,
    Settings,
    Sizes,
    WorkerPool,
)
from okd_infra.plan import hardware
from okd_infra.plan.machine import Disk, Machine, Nic, Role, Taint
from okd_infra.plan.range_layout import CONTROL_PLANE, RangeLayout

_OWN_KEYS = "name", "ip", "mac", "vmId", "host", "existing", "installDisk"
_NODE_OPTIONS = {"labels", "taints", "pci", "nics"}


@dataclass(frozen=True)
class History:
    """Choices of earlier updates that stay in force, even if the settings now suggest others."""

    hosts: Mapping[str, str] = field(default_factory=dict)
    bootstrap_retired: bool = False
    masters_schedulable: bool = False
    is_installed: bool = False
    helper_disk_gib: int = 0  # its default follows other settings, but a disk cannot shrink
    routers: Collection[str] = ()  # every node that has ever been able to host a router
    # For each existing node that was replaced, the id of its latest install.
    installs: Mapping[str, str] = field(default_factory=dict)
    nic_offsets: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by pool and node
    # By VM id: the current host of each VM that has ever been migrated.
    moved: Mapping[str, str] = field(default_factory=dict)
    # By VM id: the host in a helper's serial number, if its planned host has followed a migration.
    origins: Mapping[str, str] = field(default_factory=dict)


class _Layout(NamedTuple):
    """Where derived addresses start without `network.range`, as offsets into the network."""

    helper: int
    bootstrap: int
    control_plane: int
    workers: int


def _layout(cidr: IPv4Network) -> _Layout:
    if cidr.prefixlen <= 26:
        return _Layout(helper=10, bootstrap=19, control_plane=20, workers=30)
    if cidr.prefixlen <= 28:
        return _Layout(helper=2, bootstrap=4, control_plane=5, workers=9)
    return _Layout(helper=2, bootstrap=3, control_plane=3, workers=5)


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(map(str, parts)).encode()).digest()[:8])


def _offset(address: IPv4Address, steps: int) -> IPv4Address:
    return IPv4Address((int(address) + steps) % 2**32)


def zone(settings: Settings) -> str:
    return f"{settings.cluster.name}.{settings.cluster.base_domain}"


def gateway(settings: Settings) -> IPv4Address:
    return settings.network.gateway or _offset(settings.network.cidr.network_address, 1)


def lab_id(settings: Settings) -> str:
    unique = _digest(zone(settings), settings.network.cidr) % 16**6
    return f"{settings.cluster.name[:20]}-{unique:06x}"


def vm_id(settings: Settings, ip: IPv4Address) -> int:
    """Derives a VM id from the lab and the address's offset. 192.168.40.51 ends in 051."""
    cidr = settings.network.cidr
    room: int = 10 ** min(max(len(str(cidr.num_addresses)), 3), 5)
    lab = 1 + _digest(zone(settings), cidr) % (10**9 // room - 1)
    return lab * room + (int(ip) - int(cidr.network_address)) % room


def mac(settings: Settings, pool: str, name: str) -> str:
    unique = _digest(zone(settings), settings.network.cidr, pool, name) % 2**40
    return (b"\x02" + unique.to_bytes(5)).hex(":").upper()  # 02: locally administered


def machines(settings: Settings, history: History) -> tuple[Machine, ...]:
    def placed(machine: Machine) -> Machine:
        """Keeps a VM on its host when `proxmox.hosts` changes. A helper leaves a removed host."""
        last, moved_to = history.hosts.get(machine.name), history.moved.get(str(machine.vm_id), "")
        if "host" not in machine.derived:
            host = machine.host
        elif machine.role == "helper":  # each planned host gets a copy of its image
            host = next((each for each in (last, moved_to) if each in hosts), None) or machine.host
        else:
            host = moved_to or last or machine.host
        return replace(machine, host=host, moved_to=moved_to)

    hosts = hardware.of(settings).hosts
    return tuple(
        _without_vm(machine)
        if machine.is_existing and machine.role != "helper"
        else placed(machine)
        for machine in _Derivation(settings, history).machines()
    )


def _without_vm(node: Machine) -> Machine:
    """An existing node without its pool's sizes and devices, which are for VMs only."""
    return replace(node, vm_id=0, host="", cores=0, memory_mib=0, disks=(), pci=(), nics=())


class _Derivation:
    def __init__(self, settings: Settings, history: History) -> None:
        self._settings, self._history = settings, history
        self._zone, self._cidr = zone(settings), settings.network.cidr
        self._is_agent = settings.cluster.installer == "agent"
        self._layout = _layout(self._cidr)
        self._range = RangeLayout.of(settings, gateway(settings))
        self._hardware = hardware.of(settings)
        self._hosts = sorted(set(self._hardware.hosts))
        self._nic_offsets = nic_offsets(settings, history)

    def machines(self) -> Iterator[Machine]:
        settings = self._settings
        yield from self._helpers()
        if settings.bootstrap and not (self._is_agent or self._history.bootstrap_retired):
            yield self._machine(
                settings.bootstrap_node.name,
                "bootstrap",
                "bootstrap",
                {"bootstrapNode": settings.bootstrap_node},
                address=self._bootstrap_address(),
                host_index=-1,
            )
        yield from self._pool("control-plane", "control-plane", settings.control_plane)
        for name, pool in sorted(settings.workers.items()):
            yield from self._pool("worker", name, pool)

    def _helpers(self) -> Iterator[Machine]:
        helper = self._settings.helper
        first = helper.ip or helper.first_ip
        # The second helper gets the next host, so that one failed host does not stop both.
        host = helper.host or self._history.hosts.get(helper.name)
        start = self._hosts.index(host) if host in self._hosts else 0
        for index in range(helper.count):
            # The first keeps its name when a second is added, and so keeps its VM.
            own = helper.model_copy(
                update={
                    "ip": first and _offset(first, index),
                    "vm_id": helper.vm_id and helper.vm_id + index,
                }
                | ({"mac": None, "host": None} if index else {})
            )
            yield self._machine(
                f"{helper.name}-2" if index else helper.name,
                "helper",
                "helper",
                {"helper": own},
                address=self._helper_address(index),
                host_index=start + index,
                keys={"ip": "helper.firstIp"} if helper.first_ip else {},
            )

    def _pool(self, role: Role, name: str, pool: Pool) -> Iterator[Machine]:
        key = f"workers.{name}" if role == "worker" else "controlPlane"
        if pool.nodes is None:
            for index in range(_count(pool)):
                given = Placement.model_construct(
                    ip=pool.first_ip and _offset(pool.first_ip, index)
                )
                machine = self._machine(
                    f"{name}-{index + 1}",
                    role,
                    name,
                    {key: pool},
                    placement=given,
                    address=self._pool_address(role, name, index + 1, rank=index),
                    host_index=index,
                    is_first=index == 0,
                    keys={"ip": f"{key}.firstIp", "name": key},
                )
                yield self._with_node_options(machine, {key: pool})
            return
        by_name = sorted(enumerate(pool.nodes), key=lambda entry: _natural_order(entry[1]))
        for rank, (position, node) in enumerate(by_name):
            number = _trailing_number(node.name)
            sections: dict[str, NodeSizes] = {f"{key}.nodes[{position}]": node, key: pool}
            machine = self._machine(
                node.name,
                role,
                name,
                sections,
                address=self._pool_address(role, name, number, rank=rank),
                # The control plane never gains a member, so its ranks are as stable as its names.
                host_index=number if role == "worker" else rank,
                is_first=rank == 0,
            )
            yield self._with_node_options(machine, sections)

    def _with_node_options(self, node: Machine, sections: Mapping[str, NodeSizes]) -> Machine:
        """Adds labels, taints, PCI devices and NICs. A node's own list replaces its pool's."""
        if all(not section.model_fields_set & _NODE_OPTIONS for section in sections.values()):
            return node
        own_key, pool_key = next(iter(sections)), [*sections][-1]
        own = sections[own_key].model_fields_set
        keys = {item: own_key if item in own else pool_key for item in _NODE_OPTIONS}
        offset = self._nic_offsets.get(node.pool, {}).get(node.name, 0)
        nics = [
            Nic(
                nic.bridge,
                nic.vlan,
                nic.mtu,
                mac(self._settings, node.pool, f"{node.name}/{number}"),
                _address_after(nic.first_ip, offset),
            )
            for number, nic in enumerate(sections[keys["nics"]].nics or (), 1)
        ]
        return replace(
            node,
            labels={k: v for s in reversed([*sections.values()]) for k, v in s.labels.items()},
            taints=tuple(map(Taint.parse, sections[keys["taints"]].taints or ())),
            pci=tuple(device.mapping for device in sections[keys["pci"]].pci or ()),
            nics=tuple(nics),
            keys={**node.keys, **{item: f"{key}.{item}" for item, key in keys.items()}},
        )

    def _helper_address(self, index: int) -> IPv4Address:
        if self._range:
            return self._range.address(index)
        return self._address_at(self._layout.helper + index)

    def _bootstrap_address(self) -> IPv4Address:
        if self._range:
            return self._range.address(self._range.bootstrap)
        return self._address_at(self._layout.bootstrap)

    def _pool_address(self, role: Role, pool: str, number: int, *, rank: int) -> IPv4Address:
        """`rank` is the node's place among its pool's names, stable only in the control plane."""
        if self._range and role == "control-plane":
            return self._range.address(CONTROL_PLANE + rank)
        if self._range:
            return self._range.worker(pool, _digest(pool), number)
        start = self._layout.workers
        if role == "control-plane" and number < 10:
            return self._address_at(self._layout.control_plane + number)
        room = max(self._cidr.num_addresses - 1 - start, 1)
        block = _digest(pool) % max(room // 10, 1) * 10
        return self._address_at(start + (block + number) % room)

    def _address_at(self, offset: int) -> IPv4Address:
        """The address at an offset. If the gateway has it, the network's first address is used."""
        address = _offset(self._cidr.network_address, offset)
        return _offset(address, 1 - offset) if address == gateway(self._settings) else address

    def _machine(
        self,
        name: str,
        role: Role,
        pool: str,
        sections: Mapping[str, Sizes],
        *,
        address: IPv4Address,
        host_index: int,
        placement: Placement | None = None,
        keys: Mapping[str, str] = {},
        is_first: bool = False,
    ) -> Machine:
        """Builds one machine from its settings. `sections` has the most specific section first."""
        own_key, own = next(iter(sections.items()))
        placed = placement or own
        assert isinstance(placed, Placement)
        all_keys = {item: f"{own_key}.{item}" for item in _OWN_KEYS}
        sizes = {}
        for size in ("cores", "memory", "disk", "storage", "extra_disks"):
            setters = [key for key, s in sections.items() if getattr(s, size, None) is not None]
            setter = setters[0] if setters else own_key
            sizes[size] = getattr(sections[setter], size, None)
            all_keys[to_camel(size)] = f"{setter}.{to_camel(size)}"
        cores, memory, disk = self._default_sizes(role, is_first)
        storage = sizes["storage"] or self._hardware.storage
        ip = placed.ip or address
        in_pool = (s.hosts for s in sections.values() if isinstance(s, Pool))
        hosts = sorted(set(next(in_pool, ()))) or self._hosts
        given = {"ip": placed.ip, "mac": placed.mac, "vmId": placed.vm_id, "host": placed.host}
        return Machine(
            name=name,
            fqdn=f"{name}.{self._zone}",
            role=role,
            pool=pool,
            ip=ip,
            mac=placed.mac or mac(self._settings, pool, name),
            vm_id=placed.vm_id or vm_id(self._settings, ip),
            host=placed.host or hosts[host_index % len(hosts)],
            cores=sizes["cores"] or cores,
            memory_mib=sizes["memory"] or memory * 1024,
            disks=(
                Disk(sizes["disk"] or disk, storage),
                *(Disk(d.size, d.storage or storage) for d in sizes["extra_disks"] or ()),
            ),
            is_infra=any(isinstance(s, WorkerPool) and s.infra for s in sections.values()),
            is_existing=getattr(own, "existing", False),
            install_disk=own.install_disk if isinstance(own, OwnMachine) else None,
            keys=all_keys | dict(keys),
            derived=frozenset(item for item, value in given.items() if value is None),
        )

    def _default_sizes(self, role: Role, is_first: bool) -> tuple[int, int, int]:
        """Cores, GiB of memory and GiB of disk."""
        if role == "helper":
            needs_large_disk = self._settings.helper.image_cache or self._settings.finish.nfs
            return 2, 4, max(120 if needs_large_disk else 40, self._history.helper_disk_gib)
        if role == "worker":
            return 2, 8, 120
        if role == "bootstrap":
            return 4, 16, 120
        pool = self._settings.control_plane
        is_alone = (len(pool.nodes) if pool.nodes else pool.count) == 1
        # The agent's rendezvous node unpacks the release into a tmpfs of half its memory.
        return 8 if is_alone else 4, 24 if self._is_agent and is_first else 16, 120


def nic_offsets(settings: Settings, history: History) -> dict[str, dict[str, int]]:
    """By pool and node: how far the addresses of its extra NICs are above `firstIp`."""
    pools: dict[str, Pool] = {"control-plane": settings.control_plane, **settings.workers}
    return {
        name: _nic_offsets(_node_numbers(name, pool), history.nic_offsets.get(name, {}))
        for name, pool in pools.items()
        if any(nic.first_ip for nic in pool.nics or ())
    }


def _node_numbers(name: str, pool: Pool) -> dict[str, int]:
    """Numbers the nodes that use the pool's NICs, from 0. Their names may start at w0 or at w1."""
    if pool.nodes is None:
        return {f"{name}-{index + 1}": index for index in range(_count(pool))}
    first = 0 if any(_trailing_number(node.name) == 0 for node in pool.nodes) else 1
    return {node.name: _trailing_number(node.name) - first for node in pool.nodes if not node.nics}


def _nic_offsets(numbers: Mapping[str, int], deployed: Mapping[str, int]) -> dict[str, int]:
    """Assigns the offsets. A deployed node keeps its own, and a new one takes a free one."""
    taken = set(deployed.values())  # includes removed nodes, which are deleted last
    offsets = {name: deployed[name] for name in numbers if name in deployed}
    offsets |= {name: n for name, n in numbers.items() if name not in deployed and n not in taken}
    for name in sorted(numbers.keys() - offsets.keys()):
        in_use = taken.union(offsets.values())
        offsets[name] = next(n for n in itertools.count(numbers[name]) if n not in in_use)
    return offsets


def _count(pool: Pool) -> int:
    if pool.count is not None:
        return pool.count
    return 0 if isinstance(pool, WorkerPool) else 3


def _address_after(first: IPv4Interface | None, steps: int) -> IPv4Interface | None:
    """The address `steps` after `first`, at most the broadcast address, which a rule refuses."""
    if not first:
        return None
    address = min(int(first.ip) + steps, int(first.network.broadcast_address))
    return IPv4Interface((address, first.network.prefixlen))


def _trailing_number(name: str) -> int:
    """The number that a name ends in, or else one made from the name."""
    match = re.search(r"[0-9]+$", name)
    return int(match[0]) if match else _digest(name)


def _natural_order(node: Node) -> tuple[str, int, str]:
    return node.name.rstrip("0123456789"), _trailing_number(node.name), node.name
