"""What is asked of one host."""

import time

from ..boot import FLAGS_OF_MODEL
from ..errors import bad_parameter
from .routing import route

_RUNNING = {"status": "RUNNING"}


def host_summary(call, host):
    entry = {"id": f"node/{host.name}", "type": "node", "node": host.name}
    entry["status"] = ("online" if host.reports else "unknown") if host.online else "offline"
    if entry["status"] == "online" and call.token.may(f"/nodes/{host.name}", "Sys.Audit"):
        entry |= {"maxcpu": host.cpus, "maxmem": host.memory_mib << 20, "mem": _used(call, host)}
    return entry


@route("GET /nodes")
def hosts(call):
    return [host_summary(call, host) for host in call.proxmox.hosts.values()]


@route("GET /nodes/{node}/status")
def status(call):
    host = call.host
    call.token.require(f"/nodes/{host.name}", "Sys.Audit")
    total, used = host.memory_mib << 20, _used(call, host)
    memory = {"total": total, "used": used, "free": total - used}
    if call.proxmox.release >= (9, 0):
        memory["available"] = total - used
    return {
        "cpuinfo": {
            "model": "Rehearsal CPU",
            "sockets": 1,
            "cores": max(host.cpus // 2, 1),
            "cpus": host.cpus,
            "hvm": "1" if host.cpu_flags & {"vmx", "svm"} else "",
            "flags": " ".join(sorted(host.cpu_flags)),
        },
        "memory": memory,
        "swap": {"total": 0, "used": 0, "free": 0},
        "pveversion": f"pve-manager/{call.proxmox.version}/{'0' * 16}",
    }


@route("GET /nodes/{node}/time")
def clock(call):
    call.token.require(f"/nodes/{call.host.name}", "Sys.Audit")
    now = int(time.time()) + call.host.clock_offset
    return {"time": now, "localtime": now, "timezone": "UTC"}


@route("GET /nodes/{node}/network")
def interfaces(call, *, type=None):
    found = [] if type and "bridge" in type else [{"iface": "eno1", "type": "eth", "active": 1}]
    for name, bridge in call.host.bridges.items():
        # A bridge that the token may not use is left out without a word.
        if not call.token.sees_bridge("localnetwork", name):
            continue
        entry = {"iface": name, "type": "bridge", "active": 1, "bridge_ports": "eno1"}
        if bridge.mtu != 1500:
            entry["mtu"] = str(bridge.mtu)
        if bridge.vlan_aware:
            entry |= {"bridge_vlan_aware": 1, "bridge_vids": "2-4094"}
        if bridge.address:
            entry |= {"cidr": bridge.address, "address": bridge.address.partition("/")[0]}
        if bridge.gateway:
            entry["gateway"] = bridge.gateway
        found.append(entry)
    return found + [
        {"iface": name, "type": "vnet", "active": "1", "vlanaware": int(vnet.vlan_aware)}
        for name, vnet in call.proxmox.vnets.items()
        if type == "any_bridge" and call.token.sees_bridge(vnet.zone, name)
    ]


@route("GET /nodes/{node}/capabilities/qemu/cpu")
def cpu_models(call):
    def is_visible(name):
        by_mapping = call.token.may(f"/mapping/cpu/{name}", "Mapping.Audit", "Mapping.Use")
        return call.token.may("/nodes", "Sys.Audit") or (
            by_mapping and call.proxmox.release >= (9, 2)
        )

    custom = [f"custom-{name}" for name in sorted(call.proxmox.custom_cpus) if is_visible(name)]
    return [
        {"name": name, "custom": int(name in custom)} for name in ["host", *FLAGS_OF_MODEL, *custom]
    ]


@route("GET /nodes/{node}/tasks")
def tasks(call, *, source="archive"):
    """Rules: pve-manager, PVE/API2/Tasks.pm. Only an auditor sees the tasks of others."""
    is_auditor = call.token.may(f"/nodes/{call.host.name}", "Sys.Audit")
    return [
        {"upid": task.upid, "node": task.host, "type": task.kind, "id": task.subject}
        | {"user": task.user, "starttime": task.started}
        | ({"status": task.exit_status, "endtime": task.started} if task.exit_status else _RUNNING)
        for task in list(call.proxmox.tasks.values())
        if task.host == call.host.name and (is_auditor or task.user == call.token.id)
        if source in ("all", "archive" if task.exit_status else "active")
    ]


@route("GET /nodes/{node}/tasks/{upid}/status")
def task_status(call):
    task = _task(call)
    entry = {"upid": task.upid, "node": task.host, "type": task.kind, "id": task.subject}
    entry |= {"user": task.user, "pid": task.pid, "starttime": task.started}
    if task.exit_status is None:
        return {**entry, "status": "running"}
    return {**entry, "status": "stopped", "exitstatus": task.exit_status}


@route("GET /nodes/{node}/tasks/{upid}/log")
def task_log(call, *, start="0", limit="50"):
    lines = [{"n": number, "t": text} for number, text in enumerate(_task(call).log, 1)]
    return lines[int(start) :][: int(limit) or None]


@route("DELETE /nodes/{node}/tasks/{upid}")
def stop_task(call):
    """Only tasks that have ended are asked to stop here, and those stay as they are."""
    _task(call)


def _task(call):
    task = call.proxmox.tasks.get(call.path["upid"])
    if not task or task.host != call.host.name:
        raise bad_parameter("upid", "no such task")
    return task


def _used(call, host):
    running = (vm for vm in list(call.proxmox.vms.values()) if vm.host == host.name and vm.running)
    return min(host.own_memory_mib + sum(vm.memory_mib for vm in running), host.memory_mib) << 20
