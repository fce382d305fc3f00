"""Checks the plan against what Proxmox reports. A rule that yields nothing has passed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime

from okd_infra.config.models import ClusterSettings
from okd_infra.findings import Finding, Level, blocker, listed
from okd_infra.hypervisors.cpu import too_old
from okd_infra.hypervisors.proxmox.client import (
    TUNNEL_MTU,
    Bridge,
    Host,
    HostState,
    ListedVm,
    Storage,
)
from okd_infra.hypervisors.proxmox.privileges import grant_command, image_hosts, iso_hosts, need
from okd_infra.plan import Machine, Plan

OLDEST_PROXMOX = (8, 4)  # the first version that imports a downloaded image through the API
_HOST_RESERVE_MIB = 2048
_THICK_STORAGE = {"lvm", "iscsi", "iscsidirect"}
_WRITTEN_BY_INSTALL_GIB = {"helper": 5, "bootstrap": 10, "control-plane": 25, "worker": 15}
_FILE_GIB = {"import": 1, "iso": 2}
_SKEW_WARNING, _SKEW_ERROR = 30, 240  # the agent installer refuses clocks four minutes apart


def own_vms(plan: Plan, vms: Mapping[int, ListedVm]) -> dict[int, ListedVm]:
    return {vm_id: vm for vm_id, vm in vms.items() if plan.tag in vm.tags}


def _to_create(plan: Plan, vms: Mapping[int, ListedVm]) -> list[Machine]:
    own = own_vms(plan, vms)
    return [machine for machine in plan.vms if machine.vm_id not in own]


def _choose(setting: str, names: Iterable[str]) -> str:
    if choices := list(names):
        return f"set {setting} to one of: {listed(choices)}"
    return f"grant the privileges that doctor names, or add one that suits {setting}"


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def presence(
    host: str, states: Mapping[str, HostState], waiting: Sequence[Machine]
) -> Iterator[Finding]:
    """Checks that a host is online. `waiting` are the VMs that are to be created on it."""
    state = states.get(host)
    if state is HostState.ONLINE:
        return
    if state is HostState.UNREPORTED:
        message = f"{host} answers, but sends no statistics, so Proxmox shows it as unknown"
        yield Finding("version", "warning", message, f"run on {host}: systemctl restart pvestatd")
        return
    others = listed(name for name, each in states.items() if each.answers)
    pinned = sorted({vm.keys["host"] for vm in waiting if "host" not in vm.derived})
    settings = [f"{key} to one" for key in pinned]
    if not pinned or any("host" in vm.derived for vm in waiting):
        settings.append("proxmox.hosts to some")
    move = f"set {' and '.join(settings)} of: {others}"
    if state is None:
        message, fix = f"Proxmox has no host named {host}", move
    else:
        is_off = state is HostState.OFFLINE
        message = (
            f"{host} is offline" if is_off else f"{host} is listed as unknown and does not answer"
        )
        recover = "start it" if is_off else "check its power, its network and pveproxy on it"
        fix = (
            f"{recover}, or {move}"
            if waiting
            else f"{recover}; until then its VMs cannot be changed"
        )
    yield blocker("version", message, fix)


def version(host: str, running: str) -> Iterator[Finding]:
    if version_numbers(running) < OLDEST_PROXMOX:
        fix = "upgrade it to {}.{} or later".format(*OLDEST_PROXMOX)
        yield blocker("version", f"{host} runs Proxmox VE {running}", fix)


def storage(
    plan: Plan,
    storages: Mapping[str, Mapping[str, Storage]],
    vms: Mapping[int, ListedVm],
    *,
    before_install: bool,
) -> Iterator[Finding]:
    """Checks content types and free space. `storages` is by host, then by name."""
    files = plan.proxmox.image_storage
    uses: dict[tuple[str, str], set[str]] = {}
    for host, name, content in (
        *((vm.host, disk.storage, "images") for vm in plan.vms for disk in vm.disks),
        *((host, files, "import") for host in image_hosts(plan)),
        *((host, files, "iso") for host in iso_hosts(plan, before_install=before_install)),
    ):
        if host in storages:
            uses.setdefault((host, name), set()).add(content)
    usable = {}
    for (host, name), contents in sorted(uses.items()):
        # Content types are set for the whole cluster, so one line has to serve every host.
        everywhere = set().union(*(c for (_, other), c in uses.items() if other == name))
        if finding := _storage_problem(host, name, everywhere, storages[host]):
            yield finding
        else:
            usable[host, name] = contents
    yield from _space(_to_create(plan, vms), usable, storages)


def _storage_problem(
    host: str, name: str, contents: Set[str], storages: Mapping[str, Storage]
) -> Finding | None:
    found = storages.get(name)
    is_for_disks = "images" in contents and (found is None or contents == {"images"})
    setting = "proxmox.storage" if is_for_disks else "proxmox.imageStorage"
    suitable = (
        other.name
        for other in storages.values()
        if ("images" in other.content if is_for_disks else other.holds_files)
    )
    fix = _choose(setting, suitable)
    if found is None:
        return blocker("storage", f"{host} has no storage {name} that the token sees", fix)
    if not (is_for_disks or found.holds_files):
        return blocker("storage", f"{name} is {found.kind} storage, not for files", fix)
    if not found.is_active:
        fix = f"enable or mount it, or change {setting}"
        return blocker("storage", f"{name} is not active on {host}", fix)
    if missing := contents - found.content:
        # pvesm replaces the list, and VMs whose content type is left out no longer start.
        return blocker(
            "storage",
            f"{name} does not allow the content {listed(missing)}",
            f"run on a Proxmox host: pvesm set {name} "
            f"--content {','.join(sorted(found.content | missing))}",
        )
    return None


def _space(
    new: Sequence[Machine],
    usable: Mapping[tuple[str, str], Set[str]],
    storages: Mapping[str, Mapping[str, Storage]],
) -> Iterator[Finding]:
    places: dict[str, Storage] = {}
    full, written_by_install = Counter[str](), Counter[str]()
    for (host, name), contents in usable.items():
        found = storages[host][name]
        place = name if found.is_shared else f"{name} on {host}"
        places[place] = found
        here = [machine for machine in new if machine.host == host]
        files = sum(_FILE_GIB.get(content, 0) for content in contents) if here else 0
        full[place] += files + sum(d.size_gib for m in here for d in m.disks if d.storage == name)
        written_by_install[place] += files + sum(
            _WRITTEN_BY_INSTALL_GIB[m.role] for m in here if m.disks[0].storage == name
        )
    for place, found in places.items():
        least = (
            full[place]
            if found.kind in _THICK_STORAGE
            else min(written_by_install[place], full[place])
        )
        has = f"{place} has {found.free_gib} GiB free"
        fix = "free some space, use smaller disks, or choose another storage"
        if least > found.free_gib:
            yield Finding("storage", "error", f"{has}; the install needs {least} GiB", fix)
        elif full[place] > found.free_gib:
            message = f"{has}; the new disks can grow to {full[place]} GiB"
            yield Finding("storage", "warning", message, fix)


def bridge(plan: Plan, host: str, bridges: Mapping[str, Bridge]) -> Iterator[Finding]:
    name, vlan = plan.proxmox.bridge, plan.proxmox.vlan
    mtu = plan.settings.network.mtu

    def finding(message: str, fix: str, level: Level = "error") -> Finding:
        return Finding("bridge", level, f"{name} on {host} {message}", fix, is_waivable=False)

    if (found := bridges.get(name)) is None:
        fix = _choose("proxmox.bridge", bridges)
        yield finding("does not exist, or the token may not use it", fix)
        return
    if not found.is_active:
        yield finding("is not active", f"apply the configuration under {host} > System > Network")
    if mtu > (found.mtu or 1500) and (found.mtu or not found.may_be_tunnel):
        owner = f"the zone {found.zone}" if found.zone else "the bridge and its ports"
        yield finding(
            f"has MTU {found.mtu or 1500}, under network.mtu {mtu}",
            f"set network.mtu to {found.mtu or 1500}, or the MTU of {owner} to {mtu}",
            # Without an MTU of its own, a bridge takes that of its ports or its zone.
            "error" if found.mtu else "warning",
        )
    if vlan and found.kind == "vnet" and found.vlans is None:
        fix = "remove proxmox.vlan, since a vnet has its own tag; or make the vnet VLAN aware"
        yield finding(f"is a vnet that takes no VLAN tag, and proxmox.vlan is {vlan}", fix)
    if found.kind != "bridge":
        return
    if vlan and found.vlans is None and not found.ports:
        fix = "make it VLAN aware, or remove proxmox.vlan"
        yield finding(f"has no port to carry VLAN {vlan}", fix)
    elif vlan and found.vlans and found.ports and not any(vlan in span for span in found.vlans):
        yield finding(f"does not pass VLAN {vlan}", "add it to the bridge's VLAN IDs")
    elif not found.ports and len({vm.host for vm in plan.vms}) > 1:
        fix = "give it a port, or use one host"
        yield finding("has no port, so VMs on other hosts may be out of reach", fix, "warning")


def unknown_mtu(plan: Plan, vnet: Bridge, token_id: str | None) -> Iterator[Finding]:
    """Checks a vnet whose MTU is unknown. `token_id` is given if the token may use every zone."""
    mtu = plan.settings.network.mtu
    if mtu <= TUNNEL_MTU or not vnet.may_be_tunnel:
        return
    lower = f"set network.mtu to {TUNNEL_MTU}"
    if vnet.zone_kind:
        message = f"{vnet.name} is in a {vnet.zone_kind} zone, whose MTU defaults to {TUNNEL_MTU}"
        fix = f"{lower}, or give the zone {vnet.zone} an MTU of {mtu} if its network carries that"
    else:
        message = f"the token cannot see the zone of {vnet.name}, whose MTU may be {TUNNEL_MTU}"
        fix = f"{lower}, or grant SDN.Audit on that zone"
        if token_id:
            wanted = need("SDN.Audit SDN.Use", "/sdn/zones")
            line = grant_command(token_id, [wanted], {"/sdn/zones": wanted.role})
            fix = f"{lower}, or run on a Proxmox host: {line}"
    yield Finding("bridge", "error", f"{message}, under network.mtu {mtu}", fix)


def memory(plan: Plan, host: Host, vms: Mapping[int, ListedVm]) -> Iterator[Finding]:
    planned = [machine for machine in plan.vms if machine.host == host.name]
    running = {i: vm for i, vm in vms.items() if vm.is_running and vm.host == host.name}
    own = own_vms(plan, running)
    ours = sum(machine.memory_mib for machine in planned)
    theirs = sum(vm.memory_mib for vm_id, vm in running.items() if vm_id not in own)
    to_start = sum(machine.memory_mib for machine in planned if machine.vm_id not in own)
    room = host.memory_mib - _HOST_RESERVE_MIB
    peak = " while the bootstrap node runs" if any(m.role == "bootstrap" for m in planned) else ""
    needs = f"the stack needs {_gib(ours)} on {host.name}{peak}"
    fix = "lower the memory settings, or add a host to proxmox.hosts"
    if peak:
        fix += "; cluster.installer: agent needs no bootstrap node"
    if ours > room:
        message = f"{needs}; the host has {_gib(host.memory_mib)} and needs 2 GiB itself"
        yield Finding("memory", "error", message, fix)
        return
    # Either alone may be harmless: guests rarely use all their memory, and ZFS frees its cache.
    is_overcommitted, lacks_free_memory = ours + theirs > room, to_start > host.free_mib
    if is_overcommitted or lacks_free_memory:
        yield Finding(
            "memory",
            "error" if is_overcommitted and lacks_free_memory else "warning",
            f"{needs}; of its {_gib(host.memory_mib)}, {_gib(host.free_mib)} is free "
            f"and other guests may take {_gib(theirs)}",
            f"stop other guests, {fix}",
        )


def _gib(mebibytes: int) -> str:
    return f"{round(mebibytes / 1024, 1):g} GiB"


def cpu(plan: Plan, host: Host) -> Iterator[Finding]:
    planned = [machine for machine in plan.vms if machine.host == host.name]
    if not host.has_kvm:
        fix = "turn on VT-x or AMD-V in its firmware, or nested virtualisation if it is a VM"
        yield blocker("cpu", f"{host.name} has no hardware virtualisation", fix)
    has_nodes = any(machine.role != "helper" for machine in planned)
    if has_nodes and (finding := cpu_level(plan.settings.cluster, host)):
        yield finding
    for key, cores in {m.keys["cores"]: m.cores for m in planned if m.cores > host.threads}.items():
        message = f"{host.name} has {host.threads} threads, and starts no VM with {cores} cores"
        yield blocker("cpu", message, f"set {key} to {host.threads} or less")


def cpu_level(cluster: ClusterSettings, host: Host) -> Finding | None:
    return too_old(cluster, host.name, host.cpu_model, host.cpu_flags)


def custom_cpu(model: str, models: Set[str]) -> Iterator[Finding]:
    if model not in models:
        custom = [name for name in models if name.startswith("custom-")]
        message = f"Proxmox has no CPU model {model} that the token sees"
        fix = f"set proxmox.cpuType to one of: {listed(['host', *custom])}"
        yield blocker("cpu", message, fix)


def clock(host: str, theirs: float, ours: float) -> Iterator[Finding]:
    if (skew := abs(theirs - ours)) > _SKEW_WARNING:
        minutes, seconds = divmod(round(skew), 60)
        gap = (
            f"{minutes // 60} h {minutes % 60} min"
            if minutes > 59
            else f"{minutes} min {seconds} s"
        )
        yield Finding(
            "clock",
            "error" if skew > _SKEW_ERROR else "warning",
            f"{host} is {gap} {'behind' if theirs < ours else 'ahead of'} this machine: "
            f"{_timestamp(theirs)} there, {_timestamp(ours)} here",
            "correct the wrong clock (chronyc makestep), or new certificates will not be valid",
        )


def _timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
