"""Finds the planned addresses, VM ids and MACs that other guests have, running or not."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from okd_infra.findings import Finding, blocker, listed
from okd_infra.hypervisors.owner_tags import REPAIR_FIRST
from okd_infra.hypervisors.proxmox.api import Refused
from okd_infra.hypervisors.proxmox.client import PARALLEL_READS, Bridge, ListedVm, Proxmox, macs_in
from okd_infra.plan import Machine, Plan

_OUR_DESCRIPTION = re.compile(r"[^\s.]+\.(?P<zone>\S+) at (?P<ip>[\d.]+)\. Managed by okd-infra")


class NicAddress(NamedTuple):
    """An IP address on one bridge and VLAN."""

    bridge: str | None
    vlan: int | None
    address: IPv4Address


@dataclass(frozen=True)
class OtherGuest:
    vm: ListedVm
    macs: frozenset[str] = frozenset()
    nics: frozenset[NicAddress] = frozenset()
    zone: str | None = None  # of its cluster, if okd-infra made it

    @classmethod
    def of(cls, vm: ListedVm, config: Mapping[str, Any]) -> "OtherGuest":
        ours = _OUR_DESCRIPTION.search(config.get("description", ""))
        nics = set()
        for option in config:
            if (slot := re.fullmatch(r"net(\d+)", option)) and not config.get("template"):
                # A container's address is in its NIC, and a VM's in its cloud-init settings.
                text = f"{config[option]},{config.get(f'ipconfig{slot[1]}', '')}"
                values = dict(part.partition("=")[::2] for part in text.split(","))
                address = ours["ip"] if ours and option == "net0" else values.get("ip", "")
                vlan = int(values["tag"]) if "tag" in values else None
                with suppress(ValueError):  # such as dhcp
                    ip = IPv4Address(address.split("/")[0])
                    nics.add(NicAddress(values.get("bridge"), vlan, ip))
        zone = ours["zone"] if ours else None
        return cls(vm, frozenset(macs_in(config)), frozenset(nics), zone)


def guests(proxmox: Proxmox, vms: Iterable[ListedVm]) -> list[OtherGuest]:
    def read(vm: ListedVm) -> OtherGuest:
        try:
            return OtherGuest.of(vm, proxmox.config(vm) if vm.is_reachable else {})
        except Refused as refusal:
            if "does not exist" not in refusal.message:
                raise
            return OtherGuest(vm)  # deleted since it was listed

    with ThreadPoolExecutor(PARALLEL_READS) as threads:
        return list(threads.map(read, vms))


def holders(
    others: Iterable[OtherGuest], bridges: Mapping[str, Bridge], name: str, vlan: int | None
) -> dict[IPv4Address, str]:
    """Returns who has each address on a bridge and VLAN. `bridges` has that bridge by host."""
    hosts = {b.address.ip: f"the host {host}" for host, b in bridges.items() if b.address}
    return ({} if vlan else hosts) | {
        nic.address: f"{guest.vm.name} ({guest.vm.vm_id})"
        for guest in others
        for nic in guest.nics
        if (nic.bridge, nic.vlan) == (name, vlan)
    }


def addresses(plan: Plan, taken: Mapping[IPv4Address, str]) -> Iterator[Finding]:
    vips = plan.vips
    planned = [(m.ip, m.name, m.keys["ip"]) for m in plan.vms]
    if plan.entry_mode != "external":
        planned += [(ip, f"loadBalancer.{k}", f"loadBalancer.{k}") for k, ip in vips.items() if ip]
    for address, owner, key in planned:
        if address in taken:
            message = f"{address} of {owner} is taken by {taken[address]}"
            fix = f"set {key} to a free address, or use another proxmox.bridge or proxmox.vlan"
            yield Finding("addresses", "error", message, fix)


def unread_labs(others: Iterable[OtherGuest]) -> Iterator[Finding]:
    """Warns of other labs' VMs whose addresses cannot be read, because their host is down."""
    hosts = {g.vm.host for g in others if "okd-infra" in g.vm.tags and not g.vm.is_reachable}
    if hosts:
        message = f"another lab has VMs on {listed(hosts)}, whose addresses cannot be read now"
        yield Finding("addresses", "warning", message, "compare them with okd-infra plan")


def ids(
    plan: Plan, others: Sequence[OtherGuest], taken: Set[int], free: Iterator[int]
) -> Iterator[Finding]:
    """Checks VM ids and MACs. `taken` also has the ids of guests that the token may not see."""
    by_id = {guest.vm.vm_id: guest.vm for guest in others}
    by_mac = {mac: guest.vm for guest in others for mac in guest.macs}
    for machine in plan.vms:
        other = by_id.get(machine.vm_id)
        if machine.vm_id in taken:
            user = f"{other.name} on {other.host}" if other else "a guest that the token cannot see"
            message = f"VM id {machine.vm_id} of {machine.name} is taken by {user}"
            fix = f"{how_to_set(machine, 'vmId')} to a free id, such as {next(free)}"
            yield blocker("ids", message, f"{fix}; {REPAIR_FIRST}")
        if (mac_holder := by_mac.get(machine.mac)) and mac_holder is not other:
            user = f"{mac_holder.name} ({mac_holder.vm_id})"
            message = f"MAC {machine.mac} of {machine.name} is taken by {user}"
            yield blocker("ids", message, f"{how_to_set(machine, 'mac')} to another")


def how_to_set(machine: Machine, item: str) -> str:
    if machine.keys["ip"].endswith("firstIp") and machine.role != "helper":
        pool = machine.keys["name"]
        return f"name the nodes in {pool}.nodes instead of count, and set {machine.name}'s {item}"
    return f"set {machine.keys[item]}"
