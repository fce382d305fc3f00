"""What is asked of the cluster as a whole."""

import itertools

from .. import tags
from ..errors import Refusal, bad_parameter, flag
from .nodes import host_summary
from .qemu import labels
from .routing import route

STANDARD_PATHS = ("/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms")


@route("GET /version")
@route("GET /nodes/{node}/version")
def version(call):
    release = "{}.{}".format(*call.proxmox.release[:2])
    return {"version": call.proxmox.version, "release": release, "repoid": "0" * 16}


@route("GET /access/permissions")
def permissions(call, *, path=None):
    paths = [path] if path else [*STANDARD_PATHS, *call.token.acl, *call.token.assigned]
    found = {
        each: {name: int(propagates) for name, propagates in call.token.grants(each).items()}
        for each in paths
    }
    return {each: privileges for each, privileges in found.items() if privileges or path}


@route("PUT /access/acl")
def grant(call, *, path, roles, users, tokens=None, propagate="1"):
    """Rules: pve-access-control, src/PVE/API2/ACL.pm. Here only for the paths of VMs."""
    call.token.require(path, "Permissions.Modify", *["VM.Allocate"] * path.startswith("/vms/"))
    own, propagates = call.token.grants(path), flag("propagate", propagate)
    if roles not in call.token.roles:
        raise Refusal(f"ACL update failed: role '{roles}' does not exist")
    for name in () if "Permissions.Modify" in own else call.token.roles[roles]:
        if name not in own or (propagates and not own[name]):
            raise bad_parameter("role", f"Cannot add role '{roles}' - requires superset")
    call.proxmox.require_writable("user.cfg")
    if not (grantee := call.proxmox.other_tokens.get(users)) or tokens not in (None, grantee.id):
        raise Refusal(f"ACL update failed: user '{users}' does not exist")
    grantee.assigned.setdefault(path, {})[roles] = propagates


@route("GET /cluster/resources")
def resources(call, *, type=None):
    proxmox = call.proxmox
    by_type = {
        "vm": [_resource(vm) for vm in _visible_vms(call)],
        "node": [host_summary(call, host) for host in proxmox.hosts.values()],
        "storage": [
            {
                "id": f"storage/{host}/{storage.name}",
                "type": "storage",
                "node": host,
                "storage": storage.name,
                "plugintype": storage.type,
                "content": ",".join(sorted(storage.content)),
                "shared": int(storage.shared),
                "status": "available",
                "disk": storage.used(host),
                "maxdisk": storage.total_gib << 30,
            }
            for storage, host in itertools.product(proxmox.storages.values(), proxmox.hosts)
            if storage.is_on(host) and call.token.may(f"/storage/{storage.name}", "Datastore.Audit")
        ],
        "sdn": [],
    }
    if type and type not in by_type:
        raise bad_parameter("type", f"value '{type}' does not have a value in the enumeration")
    return by_type[type] if type else [entry for group in by_type.values() for entry in group]


@route("GET /cluster/status")
def membership(call):
    """A host that stands alone lists only itself."""
    proxmox = call.proxmox
    call.token.require("/", "Sys.Audit")
    local = proxmox.endpoint_host or next(name for name, h in proxmox.hosts.items() if h.online)
    members = [
        {"type": "node", "id": f"node/{name}", "name": name, "nodeid": number, "level": ""}
        | {"online": int(host.online), "local": int(name == local)}
        for number, (name, host) in enumerate(proxmox.hosts.items(), 1)
    ]
    if len(members) == 1:
        return [members[0] | {"nodeid": 0}]
    cluster = {"type": "cluster", "id": "cluster", "name": "lab", "version": len(members)}
    return [cluster | {"nodes": len(members), "quorate": int(proxmox.quorate)}, *members]


@route("GET /cluster/config/nodes")
def corosync_nodes(call):
    """Rules: pve-cluster, src/PVE/API2/ClusterConfig.pm. A lone host has no corosync.conf."""
    call.token.require("/", "Sys.Audit")
    names = call.proxmox.hosts if len(call.proxmox.hosts) > 1 else ()
    return [{"node": name, "name": name, "quorum_votes": "1"} for name in names]


@route("GET /cluster/config/qdevice")
def qdevice(call):
    call.token.require("/", "Sys.Audit")
    connected = {"Model": "Net", "Algorithm": "Fifty-Fifty split", "State": "Connected"}
    return connected if call.proxmox.extra_votes else {}


@route("GET /cluster/options")
def datacenter_options(call):
    shown = call.proxmox.tag_policy.as_options() if call.token.may("/", "Sys.Audit") else {}
    return shown | {"allowed-tags": sorted(tags.allowed(call.proxmox))}


@route("GET /cluster/sdn/vnets")
def vnets(call, *, running="0"):
    return [
        {"vnet": name, "type": "vnet", "zone": vnet.zone}
        for name, vnet in call.proxmox.vnets.items()
        if call.token.may(f"/sdn/zones/{vnet.zone}/{name}", "SDN.Audit", "SDN.Allocate")
    ]


@route("GET /cluster/sdn/zones")
def zones(call, *, running="0"):
    return [
        {"zone": zone, "type": vnet.zone_type} | ({"mtu": vnet.zone_mtu} if vnet.zone_mtu else {})
        for zone, vnet in {vnet.zone: vnet for vnet in call.proxmox.vnets.values()}.items()
        if call.token.may(f"/sdn/zones/{zone}", "SDN.Audit", "SDN.Allocate")
    ]


@route("GET /cluster/mapping/pci")
def pci_mappings(call):
    return [
        {"id": name, "map": [f"id=10de:2504,node={host},path=0000:01:00" for host in hosts]}
        for name, hosts in call.proxmox.pci_mappings.items()
        if call.token.may(f"/mapping/pci/{name}", "Mapping.Audit", "Mapping.Use", "Mapping.Modify")
    ]


@route("GET /cluster/nextid")
def next_id(call, *, vmid=None):
    if vmid and int(vmid) in call.proxmox.vms:
        raise bad_parameter("vmid", f"VM {vmid} already exists")
    return vmid or str(next(n for n in itertools.count(100) if n not in call.proxmox.vms))


@route("GET /pools")
def pools(call, *, poolid=None, type=None):
    proxmox = call.proxmox
    if not poolid:
        visible = (p for p in proxmox.pools if call.token.may(f"/pool/{p}", "Pool.Audit"))
        return [{"poolid": name} for name in sorted(visible)]
    # Proxmox checks Pool.Audit here, and ignores the result.
    if poolid not in proxmox.pools:
        raise Refusal(f"pool '{poolid}' does not exist")
    members = [_resource(vm) for vm in list(proxmox.vms.values()) if vm.pool == poolid]
    return [{"poolid": poolid, "members": members}]


@route("GET /pools/{poolid}")
def pool(call):
    call.token.require(f"/pool/{call.path['poolid']}", "Pool.Audit")
    return pools(call, poolid=call.path["poolid"])[0]


@route("PUT /pools")
def change_members(call, *, poolid, vms="", delete="0", allow_move="0"):
    call.token.require(f"/pool/{poolid}", "Pool.Allocate")
    leaving, may_move = flag("delete", delete), flag("allow-move", allow_move)
    try:
        if poolid not in call.proxmox.pools:
            raise Refusal(f"pool '{poolid}' does not exist")
        for vm_id in filter(None, vms.split(",")):
            call.token.require(f"/vms/{vm_id}", "Permissions.Modify", "VM.Allocate")
            if not (vm := call.proxmox.vms.get(int(vm_id))):
                raise Refusal(f"the stand-in keeps no pool for VM {vm_id}, which does not exist")
            _check_move(call, vm, poolid, leaving, may_move)
            vm.pool = None if leaving else poolid
    except Refusal as refusal:
        raise Refusal(f"update pools failed: {refusal.message}") from None


def _check_move(call, vm, pool, leaving, may_move):
    if leaving:
        if vm.pool != pool:
            raise Refusal(f"VM {vm.id} is not a pool member")
    elif vm.pool == pool:
        raise Refusal(f"VM {vm.id} is already a pool member")
    elif vm.pool and not may_move:
        raise Refusal(f"VM {vm.id} belongs already to pool '{vm.pool}' and 'allow-move' is not set")
    elif vm.pool:
        call.token.require(f"/pool/{vm.pool}", "Pool.Allocate")


def _visible_vms(call):
    vms = list(call.proxmox.vms.values())
    return [vm for vm in vms if call.token.may(f"/vms/{vm.id}", "VM.Audit")]


def _resource(vm):
    entry = {"id": f"qemu/{vm.id}", "type": "qemu", "node": vm.host, "status": "unknown"}
    if vm.proxmox.hosts[vm.host].reports and (statistics := vm.statistics()):
        entry |= {**statistics, "template": int(vm.config.get("template", 0))}
        entry["maxcpu"] = entry.pop("cpus")
    if state := vm.proxmox.ha.state_of(vm.id):
        entry["hastate"] = state
    if vm.pool and vm.proxmox.token.may(f"/pool/{vm.pool}", "Pool.Audit"):
        entry["pool"] = vm.pool
    return entry | labels(vm)
