"""Judges what Proxmox reports against the plan. A rule that yields nothing is content."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime

from okd_infra.live.findings import Finding, Level
from okd_infra.live.privileges import Need, grant_command, image_hosts, iso_hosts
from okd_infra.live.proxmox import Bridge, Host, Storage, Vm
from okd_infra.plan import Machine, Plan

OLDEST_PROXMOX = (8, 4)  # the first that imports a downloaded image through the API
_HOST_RESERVE_MIB = 2048
_THICK_STORAGE = {"lvm", "iscsi", "iscsidirect"}
_WRITTEN_BY_INSTALL_GIB = {"helper": 5, "bootstrap": 10, "control-plane": 25, "worker": 15}
_FILE_GIB = {"import": 1, "iso": 2}
_CPU_FLAGS_BY_LEVEL = {
    2: {"cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"},
    3: {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
}
_SKEW_WARNING, _SKEW_ERROR = 30, 240  # the agent installer refuses clocks four minutes apart


def own_vms(plan: Plan, vms: Mapping[int, Vm]) -> dict[int, Vm]:
    return {vm_id: vm for vm_id, vm in vms.items() if plan.tag in vm.tags}


def _to_create(plan: Plan, vms: Mapping[int, Vm]) -> list[Machine]:
    own = own_vms(plan, vms)
    return [machine for machine in plan.vms if machine.vm_id not in own]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"


def privileges(
    wanted: Sequence[Need], granted: Mapping[str, Set[str]], token_id: str
) -> Iterator[Finding]:
    lacking: dict[str, set[str]] = {}
    for need in wanted:
        if missing := need.privileges.difference(*(granted[path] for path in need.paths)):
            lacking.setdefault(need.paths[0], set()).update(missing)
    if lacking:
        gaps = "; ".join(f"{_listed(names)} on {path}" for path, names in lacking.items())
        fix = f"run on a Proxmox host: {grant_command(token_id, wanted)}"
        yield Finding("privileges", "error", f"{token_id} lacks {gaps}", fix)


def pool(name: str, pools: Set[str]) -> Iterator[Finding]:
    if name not in pools:
        message = f"the resource pool {name} does not exist"
        yield Finding("privileges", "error", message, f"run on a host: pveum pool add {name}")


def presence(host: str, online: Mapping[str, bool]) -> Iterator[Finding]:
    if host not in online:
        fix = f"set proxmox.hosts to some of: {_listed(online)}"
        yield Finding("version", "error", f"Proxmox has no host named {host}", fix)
    elif not online[host]:
        fix = "start it, or take it out of proxmox.hosts"
        yield Finding("version", "error", f"{host} is offline", fix)


def version(host: str, running: str) -> Iterator[Finding]:
    if tuple(map(int, re.findall(r"\d+", running)[:2])) < OLDEST_PROXMOX:
        fix = "upgrade it to {}.{} or later".format(*OLDEST_PROXMOX)
        yield Finding("version", "error", f"{host} runs Proxmox VE {running}", fix)


def storage(
    plan: Plan,
    storages: Mapping[str, Mapping[str, Storage]],
    vms: Mapping[int, Vm],
    *,
    before_install: bool,
) -> Iterator[Finding]:
    """`storages` is by host, then by name."""
    files = plan.settings.proxmox.image_storage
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
        if finding := _unfit(host, name, everywhere, storages[host]):
            yield finding
        else:
            usable[host, name] = contents
    yield from _space(_to_create(plan, vms), usable, storages)


def _unfit(
    host: str, name: str, contents: Set[str], storages: Mapping[str, Storage]
) -> Finding | None:
    found = storages.get(name)
    is_for_disks = "images" in contents and (found is None or contents == {"images"})
    setting = "proxmox.storage" if is_for_disks else "proxmox.imageStorage"
    fitting = (
        other.name
        for other in storages.values()
        if ("images" in other.content if is_for_disks else other.holds_files)
    )
    fix = f"set {setting} to one of: {_listed(fitting)}"
    if found is None:
        return Finding("storage", "error", f"{host} has no storage {name} that the token sees", fix)
    if not (is_for_disks or found.holds_files):
        return Finding("storage", "error", f"{name} is {found.kind} storage, not for files", fix)
    if not found.is_active:
        fix = f"enable or mount it, or change {setting}"
        return Finding("storage", "error", f"{name} is not active on {host}", fix)
    if missing := contents - found.content:
        return Finding(
            "storage",
            "error",
            f"{name} does not allow the content {_listed(missing)}",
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
    full, at_once = Counter[str](), Counter[str]()
    for (host, name), contents in usable.items():
        found = storages[host][name]
        place = name if found.is_shared else f"{name} on {host}"
        places[place] = found
        here = [machine for machine in new if machine.host == host]
        files = sum(_FILE_GIB.get(content, 0) for content in contents) if here else 0
        full[place] += files + sum(d.size_gib for m in here for d in m.disks if d.storage == name)
        at_once[place] += files + sum(
            _WRITTEN_BY_INSTALL_GIB[m.role] for m in here if m.disks[0].storage == name
        )
    for place, found in places.items():
        least = full[place] if found.kind in _THICK_STORAGE else min(at_once[place], full[place])
        has = f"{place} has {found.free_gib} GiB free"
        fix = "free some space, use smaller disks, or choose another storage"
        if least > found.free_gib:
            yield Finding("storage", "error", f"{has}; the install needs {least} GiB", fix)
        elif full[place] > found.free_gib:
            message = f"{has}; the new disks can grow to {full[place]} GiB"
            yield Finding("storage", "warning", message, fix)


def bridge(plan: Plan, host: str, bridges: Mapping[str, Bridge]) -> Iterator[Finding]:
    name, vlan = plan.settings.proxmox.bridge, plan.settings.proxmox.vlan
    mtu = plan.settings.network.mtu

    def finding(message: str, fix: str, level: Level = "error") -> Finding:
        return Finding("bridge", level, f"{name} on {host} {message}", fix)

    if (found := bridges.get(name)) is None:
        fix = f"set proxmox.bridge to one of: {_listed(bridges)}"
        yield finding("does not exist, or the token may not use it", fix)
        return
    if not found.is_active:
        yield finding("is not active", f"apply the configuration under {host} > System > Network")
    if mtu > (found.mtu or 1500):
        yield finding(
            f"has MTU {found.mtu or 1500}, under network.mtu {mtu}",
            f"set the MTU of the bridge and its ports to {mtu}, or lower network.mtu",
            # Without an MTU of its own, a bridge takes that of its ports or its zone.
            "error" if found.mtu else "warning",
        )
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


def ids(
    plan: Plan, vms: Mapping[int, Vm], macs: Mapping[int, Set[str]], hidden: Set[int]
) -> Iterator[Finding]:
    """`macs` is by VM id. `hidden` holds ids in use by guests that the token may not see."""
    others = {vm_id: vm for vm_id, vm in vms.items() if plan.tag not in vm.tags}
    users = {mac: vm for vm in others.values() for mac in macs.get(vm.vm_id, ())}
    for machine in plan.vms:
        other = others.get(machine.vm_id)
        if other or machine.vm_id in hidden:
            user = f"{other.name} on {other.host}" if other else "a guest that the token cannot see"
            message = f"VM id {machine.vm_id} of {machine.name} is taken by {user}"
            yield Finding("ids", "error", message, _how_to_change(machine, "vmId"))
        if (twin := users.get(machine.mac)) and twin is not other:
            message = f"MAC {machine.mac} of {machine.name} is taken by {twin.name} ({twin.vm_id})"
            yield Finding("ids", "error", message, _how_to_change(machine, "mac"))


def _how_to_change(machine: Machine, item: str) -> str:
    if machine.keys["ip"].endswith("firstIp") and machine.role != "helper":
        return f"remove that guest, or list the pool's nodes and give this one its own {item}"
    return f"remove that guest, or set {machine.keys[item]}"


def memory(plan: Plan, host: Host, vms: Mapping[int, Vm]) -> Iterator[Finding]:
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
    # Either alone may be harmless: guests seldom use all they may, and ZFS gives its cache back.
    is_promised, is_in_use = ours + theirs > room, to_start > host.free_mib
    if is_promised or is_in_use:
        yield Finding(
            "memory",
            "error" if is_promised and is_in_use else "warning",
            f"{needs}; of its {_gib(host.memory_mib)}, {_gib(host.free_mib)} is free "
            f"and other guests may take {_gib(theirs)}",
            f"stop other guests, {fix}",
        )


def _gib(mebibytes: int) -> str:
    return f"{round(mebibytes / 1024, 1):g} GiB"


def cpu(plan: Plan, host: Host) -> Iterator[Finding]:
    cluster = plan.settings.cluster
    planned = [machine for machine in plan.vms if machine.host == host.name]
    if not host.has_kvm:
        fix = "turn on VT-x or AMD-V in its firmware, or nested virtualisation if it is a VM"
        yield Finding("cpu", "error", f"{host.name} has no hardware virtualisation", fix)
    levels = [flags for level, flags in _CPU_FLAGS_BY_LEVEL.items() if level <= cluster.cpu_level]
    missing = set().union(*levels) - host.cpu_flags
    if missing and any(machine.role != "helper" for machine in planned):
        older = "" if missing & _CPU_FLAGS_BY_LEVEL[2] else ", or OKD 4.19 or OpenShift 4"
        yield Finding(
            "cpu",
            "error",
            f"{cluster.version} needs x86-64-v{cluster.cpu_level}, "
            f"but {host.name} ({host.cpu_model}) lacks {_listed(missing)}",
            f"use a host with a newer CPU{older}",
        )
    for key, cores in {m.keys["cores"]: m.cores for m in planned if m.cores > host.threads}.items():
        message = f"{host.name} has {host.threads} threads, and starts no VM with {cores} cores"
        yield Finding("cpu", "error", message, f"set {key} to {host.threads} or less")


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
            f"{_moment(theirs)} there, {_moment(ours)} here",
            "set the wrong one right (chronyc makestep), or new certificates will not be valid",
        )


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
