"""Works out the least privileges that the API token needs, and on which paths."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from okd_infra.plan import Machine, Plan

ROLE = "OkdInfra"
# Separate roles, because OkdInfra is often granted on / and these must not apply everywhere.
DATACENTER_ROLE, CPU_ROLE, PCI_ROLE = "OkdInfraDatacenter", "OkdInfraCpu", "OkdInfraPci"
LOCAL_ZONE = "localnetwork"  # the SDN zone that holds the ACLs of plain bridges
_MAPS_CPUS, _CHECKS_NEW_TAGS = (9, 2), (9, 2, 5)  # with qemu-server 9.1.13, and 9.2.0
_VM = (
    "VM.Allocate VM.Audit VM.PowerMgmt VM.Config.CDROM VM.Config.CPU VM.Config.Disk "
    "VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options"
)


class Need(NamedTuple):
    privileges: frozenset[str]
    paths: tuple[str, ...]  # those that Proxmox checks; any one of them will do
    above: str | None = None  # a parent path to grant on, which outlasts a VM and covers others
    role: str = ROLE


@dataclass(frozen=True)
class Situation:
    """What the needs depend on, besides the plan."""

    version: tuple[int, ...] = ()
    pools: Mapping[int, str | None] = field(default_factory=dict)  # of the VMs that exist, by id
    zone: str | None = LOCAL_ZONE  # of the bridge; None if the token cannot tell

    @property
    def checks_new_tags(self) -> bool:
        return self.version >= _CHECKS_NEW_TAGS


def image_hosts(plan: Plan) -> set[str]:
    """Hosts that download the helper's image."""
    return {vm.host for vm in plan.vms if vm.role == "helper"}


def iso_hosts(plan: Plan, *, before_install: bool) -> set[str]:
    """Hosts that are sent an ISO."""
    is_needed = before_install and plan.settings.cluster.boot == "iso"
    return {node.host for node in plan.node_vms if is_needed}


def need(privileges: str, *paths: str, above: str | None = None, role: str = ROLE) -> Need:
    return Need(frozenset(privileges.split()), paths, above, role)


def needs(
    plan: Plan, *, before_install: bool = True, situation: Situation | None = None
) -> list[Need]:
    proxmox, situation = plan.proxmox, situation or Situation()
    downloads = sorted(image_hosts(plan))
    storages = sorted({disk.storage for vm in plan.vms for disk in vm.disks})
    wanted = [
        *(each for vm in plan.vms for each in _for_vm(plan, vm, situation)),
        *(need("Datastore.AllocateSpace Datastore.Audit", f"/storage/{s}") for s in storages),
        *(need("Sys.Audit", f"/nodes/{host}") for host in sorted({vm.host for vm in plan.vms})),
        *(need("Sys.AccessNetwork", f"/nodes/{host}") for host in downloads),
    ]
    if downloads or iso_hosts(plan, before_install=before_install):
        for_files = "Datastore.Allocate Datastore.AllocateTemplate Datastore.Audit"
        wanted.append(need(for_files, f"/storage/{proxmox.image_storage}"))
    if situation.zone:
        bridge = f"/sdn/zones/{situation.zone}/{proxmox.bridge}"
        # Proxmox names its bridges vmbrN. Another name may be a vnet that the token cannot see.
        may_be_vnet = situation.zone == LOCAL_ZONE and not proxmox.bridge.startswith("vmbr")
        path = f"{bridge}/{proxmox.vlan}" if proxmox.vlan else bridge
        wanted.append(need("SDN.Use", path, above="/sdn/zones" if may_be_vnet else None))
    extra_nics = [nic for vm in plan.vms for nic in vm.nics if nic.bridge.startswith("vmbr")]
    for name, vlan in sorted({(nic.bridge, nic.vlan or 0) for nic in extra_nics}):
        bridge = f"/sdn/zones/{LOCAL_ZONE}/{name}"
        wanted.append(need("SDN.Use", f"{bridge}/{vlan}" if vlan else bridge))
    for mapping in sorted({mapping for vm in plan.vms for mapping in vm.pci}):
        wanted.append(need("Mapping.Use", f"/mapping/pci/{mapping}", role=PCI_ROLE))
    if proxmox.pool:
        wanted.append(need("Pool.Audit", f"/pool/{proxmox.pool}"))
        if other_pools := set(situation.pools.values()) - {proxmox.pool}:
            pools = sorted(filter(None, {proxmox.pool, *other_pools}))
            wanted += [need("Pool.Allocate", f"/pool/{pool}") for pool in pools]
    if proxmox.start_order:
        wanted.append(need("Sys.Modify", "/", role=DATACENTER_ROLE))
    if (model := proxmox.cpu_type.removeprefix("custom-")) != proxmox.cpu_type:
        by_mapping = need("Mapping.Use", f"/mapping/cpu/{model}", role=CPU_ROLE)
        is_mapped = situation.version >= _MAPS_CPUS
        wanted.append(by_mapping if is_mapped else need("Sys.Audit", "/nodes"))
    return wanted


def _for_vm(plan: Plan, vm: Machine, situation: Situation) -> list[Need]:
    privileges = f"{_VM} VM.Config.Cloudinit" if vm.role == "helper" else _VM
    if plan.settings.finish.snapshot:
        privileges += " VM.Snapshot"
    own_path, is_new = f"/vms/{vm.vm_id}", vm.vm_id not in situation.pools
    pool = plan.proxmox.pool if is_new else situation.pools[vm.vm_id]
    if not pool:
        return [need(privileges, own_path, above="/vms")]
    if not is_new:
        return [need(privileges, own_path, above=f"/pool/{pool}")]
    # Tags are checked before the VM joins its pool. A grant on /vms would cover every other VM.
    for_tags = [need("VM.Config.Options", own_path)] if situation.checks_new_tags else []
    return [need(privileges, f"/pool/{pool}", own_path), *for_tags]


def grant_command(token_id: str, wanted: Iterable[Need], roles: Mapping[str, str]) -> str:
    """Returns a shell command for a Proxmox host that grants `roles`, which are by path.

    A grant hides those on parent paths, so each role gets every privilege that `wanted` has for it.
    A token has only the privileges that both it and its user are granted.
    """
    user = token_id.partition("!")[0]
    to_whom = f"--users {shlex.quote(user)} --tokens {shlex.quote(token_id)}"
    wanted, commands = list(wanted), []
    for role in sorted(set(roles.values())):
        names = sorted({name for each in wanted if each.role == role for name in each.privileges})
        paths = " ".join(shlex.quote(path) for path in sorted(roles) if roles[path] == role)
        flag = "" if role == ROLE else " --propagate 0"
        commands += [
            f"pveum role add {role} 2>/dev/null",
            f"pveum role modify {role} --append 1 --privs {','.join(names)}",
            f"for on in {paths}; do pveum acl modify $on --roles {role}{flag} {to_whom}; done",
        ]
    return "; ".join(commands)
