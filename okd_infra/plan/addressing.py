"""Checks names, addresses and networks."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from itertools import combinations
from typing import NamedTuple
from urllib.parse import urlsplit

from okd_infra.errors import Problem
from okd_infra.plan import Machine, Plan, range_rules
from okd_infra.plan.range_layout import FIRST_POOL
from okd_infra.plan.rules import pools

_RESERVED_NAMES = {"api", "api-int", "apps", "localhost", "validatenowildcarddns"}
# Without a record, these are assumed to be deployed already, and the other pools to be new.
_LIKELY_OLD = "helper", "bootstrapNode", "controlPlane", "loadBalancer", f"workers.{FIRST_POOL}."
_OVN_RANGES = {
    IPv4Network("100.64.0.0/16"): "OVN's join network",
    IPv4Network("100.88.0.0/16"): "OVN's transit network",
    IPv4Network("169.254.0.0/17"): "OVN's masquerade network",
    IPv4Network("0.0.0.0/8"): "the range that means this host",
    IPv4Network("127.0.0.0/8"): "the loopback range",
    IPv4Network("224.0.0.0/3"): "the multicast and reserved ranges",
}
_RUNTIME_RANGES = {
    IPv4Network("10.88.0.0/16"): "Podman",
    IPv4Network("10.85.0.0/16"): "CRI-O",
    IPv4Network("172.17.0.0/16"): "Docker",
}
_SPARE_RANGES = tuple(map(IPv4Network, ("10.128.0.0/14", "172.20.0.0/14", "172.24.0.0/14")))


class _AddressUse(NamedTuple):
    key: str
    owner: str
    address: IPv4Address
    is_derived: bool = False
    rests_on: tuple[str, ...] = ()


def names(plan: Plan) -> Iterator[Problem]:
    cluster = ("cluster.name", "cluster.baseDomain")
    if len(f"control-plane-1.{plan.zone}") > 63 and all(
        len(n.fqdn) > 63 for n in plan.control_plane
    ):
        yield Problem(
            "cluster.name",
            f"{plan.zone} leaves no room for node names, which may have 63 characters in all",
            "shorten cluster.name or cluster.baseDomain",
            rests_on=cluster,
        )
        return
    seen: dict[str, Machine] = {}
    for machine in plan.machines:
        key = machine.keys["name"]
        if machine.name in _RESERVED_NAMES or (
            machine.name == "bootstrap" and machine.role != "bootstrap"
        ):
            yield Problem(key, f"{machine.name} is a reserved name", "choose another")
        elif (other := seen.setdefault(machine.name, machine)) is not machine:
            yield Problem(
                key, f"{machine.name} is also the name of {_section_of(other)}", "rename one"
            )
        elif len(machine.fqdn) > 63:
            yield Problem(
                key,
                f"{machine.fqdn} is longer than the 63 characters that a node's name may have",
                "shorten it, cluster.name or cluster.baseDomain",
                rests_on=cluster,
            )


def _section_of(machine: Machine) -> str:
    return machine.keys["name"].removesuffix(".name")


def _vips(plan: Plan) -> dict[str, IPv4Address]:
    return {f"loadBalancer.{name}": address for name, address in plan.vips.items() if address}


def _managed_addresses(plan: Plan) -> list[_AddressUse]:
    basis = "network.cidr", range_rules.KEY
    uses = [
        _AddressUse(m.keys["ip"], m.name, m.ip, True, (*basis, m.keys["name"]))
        if "ip" in m.derived
        else _AddressUse(m.keys["ip"], m.name, m.ip)
        for m in plan.machines
    ]
    if plan.entry_mode != "external":
        derived = {f"loadBalancer.{name}" for name in plan.derived_vips}
        uses += [_AddressUse(key, key, ip, key in derived) for key, ip in _vips(plan).items()]
    # A clash is reported at the later address, so the user's own choices come first.
    uses.sort(key=lambda use: use.is_derived)
    if plan.range_layout:  # but its fix names an address, and must move nothing that is deployed
        uses.sort(key=lambda use: _ease_of_moving(plan, use))
    return uses


def _ease_of_moving(plan: Plan, use: _AddressUse) -> int:
    """0 for a deployed machine, 2 for one that is probably new, and 1 for the rest."""
    if use.owner in plan.history.hosts:
        return 0
    is_new_pool = use.is_derived and not use.key.startswith(_LIKELY_OLD)
    return 2 if is_new_pool or (plan.history.hosts and plan.machine(use.owner)) else 1


def _unmanaged_addresses(plan: Plan) -> list[_AddressUse]:
    """The addresses of machines that the stack does not manage."""
    dns = plan.settings.dns
    return [
        *(_AddressUse("dns.forwarders", "a server in dns.forwarders", ip) for ip in dns.forwarders),
        *(
            _AddressUse("dns.servers", "a server in dns.servers", ip)
            for ip in dns.servers
            if not (plan.settings.helper.existing and ip == plan.helpers[0].ip)
        ),
        *(
            _AddressUse(key, "your load balancer", ip)
            for key, ip in _vips(plan).items()
            if plan.entry_mode == "external"
        ),
        _AddressUse("network.gateway", "the gateway", plan.gateway),
    ]


def addresses(plan: Plan) -> Iterator[Problem]:
    cidr, uses = plan.cidr, _managed_addresses(plan)
    if len(uses) + 1 > cidr.num_addresses - 2:
        yield Problem(
            "network.cidr",
            f"{cidr} has no room for a gateway and {len(uses)} more addresses",
            f"use a /{32 - (len(uses) + 2).bit_length()} or larger",
        )
        return
    first, last = cidr[1], cidr[-2]
    if not first <= plan.gateway <= last:
        yield Problem(
            "network.gateway",
            f"{plan.gateway} is outside network.cidr {cidr}",
            f"use an address from {first} to {last}",
            rests_on=("network.cidr",),
        )
    if problem := range_rules.unusable(plan):
        yield problem
        uses = [use for use in uses if not use.is_derived]
    lowest = first + 1 if first == plan.gateway else first
    highest = last - 1 if last == plan.gateway else last
    span = f"{lowest} to {highest}"
    outside = [use for use in uses if not first <= use.address <= last]
    chosen = {use.key for use in uses if not use.is_derived}
    if len(chosen) > 1 and chosen == {c.key for c in outside if c.address not in cidr}:
        yield Problem(
            "network.cidr",
            f"{cidr} holds none of the addresses given, such as {outside[0].address} "
            f"in {outside[0].key}",
            "correct the network, or move those addresses into it",
        )
        return
    for use in outside:
        where = "not a host address of" if use.address in cidr else "outside"
        is_later = use.key.endswith("firstIp") and not use.owner.endswith("-1")
        whose = f", for {use.owner}," if is_later or use.is_derived else ""
        yield Problem(
            use.key,
            f"{use.address}{whose} is {where} network.cidr {cidr}",
            f"use an address from {span}",
            rests_on=("network.cidr",),
        )
    yield from range_rules.overflows(plan)
    yield from _clashes(plan, uses, f"set it to a free address from {span}")


def _clashes(plan: Plan, uses: list[_AddressUse], general_fix: str) -> Iterator[Problem]:
    taken = {use.address: use for use in _unmanaged_addresses(plan)}
    layout, in_use = plan.range_layout, [*taken, *_vips(plan).values()]
    free = range_rules.FreeAddresses(plan, layout, in_use) if layout else None
    for use in uses:
        other = taken.setdefault(use.address, use)
        if other is not use and not (use.is_derived and other.owner == use.owner):
            how = "derived for" if use.is_derived else "of"
            yield Problem(
                use.key,
                f"{use.address}, the address {how} {use.owner}, is taken by {other.owner}",
                free.fix(use.key) if free else general_fix,
                rests_on=(other.key, *other.rests_on, *use.rests_on),
            )


def duplicate_ids(plan: Plan) -> Iterator[Problem]:
    for item, attribute in (("mac", "mac"), ("vmId", "vm_id")):
        seen: dict[object, Machine] = {}
        machines = plan.vms + (plan.existing_nodes if item == "mac" else ())
        for machine in sorted(machines, key=lambda vm: item not in vm.derived):
            value = getattr(machine, attribute)
            other = seen.setdefault(value, machine)
            # A derived value also clashes after a wrong name or address, which has its own message.
            has_other_cause = item in machine.derived and (
                other.name == machine.name
                or other.ip == machine.ip
                or not (other.ip in plan.cidr and machine.ip in plan.cidr)
            )
            if other is not machine and not has_other_cause:
                yield Problem(
                    machine.keys["ip" if item in machine.derived else item],
                    f"{machine.name} and {other.name} have the same {item}, {value}",
                    "change one",
                    rests_on=("network.cidr",) if item in machine.derived else (),
                )


def hosts(plan: Plan) -> Iterator[Problem]:
    if "hosts" in plan.hardware.lacks:
        return
    known = plan.hardware.hosts
    for machine in plan.vms:
        if "host" not in machine.derived and machine.host not in known:
            yield Problem(
                machine.keys["host"],
                f"{machine.host} is not in proxmox.hosts ({', '.join(known)})",
                "add it there, or use one of those",
                rests_on=("proxmox.hosts",),
            )
    for key, pool in pools(plan.settings).items():
        for host in (host for host in pool.hosts if host not in known):
            message = f"{host} is not in proxmox.hosts ({', '.join(known)})"
            fix = "add it there, or use some of those"
            yield Problem(f"{key}.hosts", message, fix, rests_on=("proxmox.hosts",))


def cluster_networks(plan: Plan) -> dict[str, IPv4Network]:
    """The networks of the machines, the pods and the services, by their settings' keys."""
    return {
        "network.cidr": plan.cidr,
        "cluster.podNetwork": plan.settings.cluster.pod_network,
        "cluster.serviceNetwork": plan.settings.cluster.service_network,
    }


def overlaps(plan: Plan) -> Iterator[Problem]:
    networks = cluster_networks(plan)
    spare = [r for r in _SPARE_RANGES if not any(map(r.overlaps, networks.values()))]
    for (key, network), (other_key, other) in combinations(networks.items(), 2):
        if network.overlaps(other):
            example = f", such as {spare.pop(0)}" if spare else ""
            yield Problem(
                other_key,
                f"{other} overlaps {key} {network}",
                f"set {other_key} to a range that is not in use{example}",
                rests_on=(key,),
            )
    for key, network in networks.items():
        for reserved, user in _OVN_RANGES.items():
            if network.overlaps(reserved):
                yield Problem(key, f"{network} overlaps {reserved}, {user}", f"move {key}")
        for reserved, runtime in _RUNTIME_RANGES.items():
            if network.overlaps(reserved):
                # Podman's bridge comes up during the install, and takes that range's route.
                is_hit = key == "network.cidr" and any(m.ip in reserved for m in plan.machines)
                yield Problem(
                    key,
                    f"{network} overlaps {reserved}, the default network of {runtime}",
                    f"move {key}",
                    is_warning=not (is_hit and runtime == "Podman"),
                )


def outside_services(plan: Plan) -> Iterator[Problem]:
    """Finds servers within the cluster's internal networks, which pods could not reach."""
    settings, cluster = plan.settings, plan.settings.cluster
    servers = [("dns.servers", address) for address in settings.dns.servers]
    if plan.entry_mode == "external":
        servers += _vips(plan).items()
    proxies = {"http": cluster.proxy.http, "https": cluster.proxy.https} if cluster.proxy else {}
    for key, url in proxies.items():
        with suppress(ValueError):  # a name, or no proxy
            servers.append((f"cluster.proxy.{key}", IPv4Address(urlsplit(url or "").hostname)))
    for key, address in [*servers, *(("dns.forwarders", ip) for ip in settings.dns.forwarders)]:
        if address.is_loopback or address.is_unspecified or address.is_multicast:
            message = f"{address} cannot be the address of another machine"
            yield Problem(key, message, "use the server's address on the network")
    inside = {"podNetwork": cluster.pod_network, "serviceNetwork": cluster.service_network}
    for name, network in inside.items():
        hits = [(key, ip) for key, ip in servers if ip in network and ip not in plan.cidr]
        for key, address in hits[:1]:
            yield Problem(
                f"cluster.{name}",
                f"{network} holds {address}, the address in {key}",
                f"set cluster.{name} to a range that is not in use",
            )


def pod_subnets(plan: Plan) -> Iterator[Problem]:
    cluster = plan.settings.cluster
    nodes = len(plan.control_plane) + len(plan.workers)
    room = int(2 ** (cluster.host_prefix - cluster.pod_network.prefixlen))
    if room < nodes:
        yield Problem(
            "cluster.podNetwork",
            f"{cluster.pod_network} has a /{cluster.host_prefix} for only {room} of {nodes} nodes",
            "use a larger network, or a longer cluster.hostPrefix",
            rests_on=("cluster.hostPrefix",),
        )


RULES = (names, addresses, duplicate_ids, hosts, overlaps, outside_services, pod_subnets)
