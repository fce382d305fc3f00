"""Decides what `drain-host` and `resume-host` do to each VM, and in which order. It is pure."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from okd_infra.findings import listed
from okd_infra.hypervisors.datacenter import Capacity, Mobility
from okd_infra.operations.hosts_costs import names
from okd_infra.plan import Machine, Plan

_PEERS = {"helper": "both helpers", "control-plane": "several etcd members"}


@dataclass(frozen=True)
class Placement:
    """Where the lab's VMs are now."""

    plan: Plan
    hosts: Mapping[str, str]  # by machine
    running: Set[str]
    drains: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # see `Datacenter.drains`

    @property
    def drained_hosts(self) -> set[str]:
        return {host for hosts in self.drains.values() for host in hosts}

    def running_on(self, host: str) -> list[Machine]:
        """Lists the helpers first, and the workers last."""
        return [m for m in self._vms if m.name in self.running and self.hosts[m.name] == host]

    def drained_from(self, host: str) -> list[Machine]:
        return [m for m in self._vms if host in self.drains.get(m.name, ())]

    def earlier_drains(self, machine: Machine, host: str) -> tuple[str, ...]:
        hosts = self.drains.get(machine.name, ())
        return hosts[: hosts.index(host)] if host in hosts else hosts

    @property
    def _vms(self) -> tuple[Machine, ...]:
        return self.plan.helpers + self.plan.api_servers + self.plan.workers


class Migration(NamedTuple):
    machine: Machine
    target: str
    copied_gib: int
    peers: tuple[str, ...] = ()  # the etcd members, or the other helper, that it joins there

    def __str__(self) -> str:
        text = f"This migrates {self.machine.name} to {self.target}"
        text += f", and copies {self.copied_gib} GiB of disks." if self.copied_gib else "."
        if self.peers:
            together = f"{self.target} then has {_PEERS[self.machine.role]}"
            text += f"\n  warning: {together}: {listed([self.machine.name, *self.peers])}"
        return text


class Unmoved(NamedTuple):
    """A VM that does not migrate."""

    machine: Machine
    reason: str
    fix: str = ""


class Moves(NamedTuple):
    migrations: list[Migration]
    unmoved: list[Unmoved]


def leaving(
    placement: Placement,
    host: str,
    mobility: Mapping[str, Mobility],
    capacities: Mapping[str, Capacity],
    *,
    copies_disks: bool,
) -> Moves:
    """Plans a drain. The unmoved VMs are in the order in which to shut them down."""
    excluded = {host, *placement.drained_hosts}
    targets = _Targets(placement, {h: c for h, c in capacities.items() if h not in excluded})
    moves = Moves([], [])
    for machine in placement.running_on(host):  # scarce memory goes to helpers and etcd first
        able = mobility[machine.name]
        reasons = {
            target: "runs an older Proxmox VE"
            if target in able.older_hosts
            else targets.why_not(target, able)
            for target in targets.hosts
        }
        possible = [target for target, reason in reasons.items() if not reason]
        if able.obstacle:
            moves.unmoved.append(Unmoved(machine, able.obstacle, able.fix))
        elif not possible:
            why = "; ".join(f"{target} {reason}" for target, reason in reasons.items())
            moves.unmoved.append(Unmoved(machine, why or "no other host is available"))
        elif able.needs.local_gib and not copies_disks:
            reason = f"its disks are on local storage ({listed(able.needs.local_gib)})"
            moves.unmoved.append(Unmoved(machine, reason, "add --copy-disks"))
        else:
            moves.migrations.append(targets.take(machine, targets.best(machine, possible), able))
    moves.unmoved.reverse()
    return moves


def returning(
    placement: Placement, host: str, mobility: Mapping[str, Mobility], free: Capacity
) -> Moves:
    """Plans the way back for the VMs in `mobility`.

    An older Proxmox VE is no obstacle here, since they have run on this host before.
    """
    drained = placement.drained_from(host)
    to_start = [m for m in drained if m.name not in placement.running and m.name not in mobility]
    memory = free.memory_mib - sum(machine.memory_mib for machine in to_start)
    targets, moves = _Targets(placement, {host: Capacity(memory, free.local_gib)}), Moves([], [])
    for machine in (machine for machine in drained if machine.name in mobility):
        able = mobility[machine.name]
        if able.obstacle:
            moves.unmoved.append(Unmoved(machine, able.obstacle, able.fix))
        elif reason := targets.why_not(host, able):
            moves.unmoved.append(Unmoved(machine, f"{host} {reason}"))
        else:
            moves.migrations.append(targets.take(machine, host, able))
    return moves


def evictable(plan: Plan, stopping: Set[str], down: Set[str]) -> set[str]:
    """Names the stopping nodes whose pods can be evicted.

    The cluster's own disruption budgets would block the drain of the last router's node, and of a
    second etcd member or the only one.
    """
    members, routers, gone = names(plan.control_plane), names(plan.routers), {*stopping, *down}
    nodes = (members | names(plan.workers)) & stopping
    if len(members) == 1 or len(members & gone) > 1:
        nodes -= members
    return nodes - routers if routers <= gone else nodes


def describe_drain(moves: Moves, evicted: Set[str]) -> Iterator[str]:
    yield from map(str, moves.migrations)
    for each in moves.unmoved:
        action = "drains and shuts down" if each.machine.name in evicted else "shuts down"
        yield f"This {action} {each.machine.name}. It does not migrate: {each.reason}."
    yield from describe_fixes(moves)


def describe_fixes(moves: Moves) -> Iterator[str]:
    for fix in dict.fromkeys(each.fix for each in moves.unmoved if each.fix):
        yield f"To allow migration, {fix}"


class _Targets:
    """The hosts that may take VMs, as they will be after the migrations planned so far."""

    def __init__(self, placement: Placement, free: Mapping[str, Capacity]) -> None:
        self._plan, self._free, self._places = placement.plan, dict(free), dict(placement.hosts)
        self.hosts = sorted(free)

    def why_not(self, host: str, able: Mobility) -> str | None:
        free, needs = self._free[host], able.needs
        if host in able.barred:
            return able.barred[host]
        if needs.memory_mib > free.memory_mib:
            spare = max(free.memory_mib, 0)
            return f"can spare {spare} MiB of memory, and the VM has {needs.memory_mib} MiB"
        for storage, size in needs.local_gib.items():
            if size > free.local_gib.get(storage, 0):
                return f"lacks {size} GiB on {storage}"
        return None

    def best(self, machine: Machine, hosts: list[str]) -> str:
        """Prefers a host without peers, then one that the stack uses, then the most free memory."""
        planned = {vm.host for vm in self._plan.vms}

        def rank(host: str) -> tuple[int, bool, int]:
            peers = self._peers(machine, host)
            return len(peers), host not in planned, -self._free[host].memory_mib

        return min(hosts, key=rank)

    def take(self, machine: Machine, host: str, able: Mobility) -> Migration:
        free, needs, peers = self._free[host], able.needs, self._peers(machine, host)
        disks = {name: gib - needs.local_gib.get(name, 0) for name, gib in free.local_gib.items()}
        self._free[host] = Capacity(free.memory_mib - needs.memory_mib, disks)
        self._places[machine.name] = host
        return Migration(machine, host, sum(needs.local_gib.values()), peers)

    def _peers(self, machine: Machine, host: str) -> tuple[str, ...]:
        if machine.role not in _PEERS:
            return ()
        same_role = (other.name for other in self._plan.vms if other.role == machine.role)
        return tuple(name for name in same_role if self._places.get(name) == host)
