"""The least that the API token must be allowed, and where."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from okd_infra.plan import Plan

ROLE = "OkdInfra"
_VM = (
    "VM.Allocate VM.Audit VM.PowerMgmt VM.Config.CDROM VM.Config.CPU VM.Config.Disk "
    "VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options"
)


class Need(NamedTuple):
    privileges: frozenset[str]
    paths: tuple[str, ...]  # a grant on any one of them will do


def image_hosts(plan: Plan) -> set[str]:
    """Hosts that download the helper's image."""
    return {vm.host for vm in plan.vms if vm.role == "helper"}


def iso_hosts(plan: Plan, *, before_install: bool) -> set[str]:
    """Hosts that are sent an ISO."""
    is_needed = before_install and plan.settings.cluster.boot == "iso"
    return {node.host for node in plan.nodes if is_needed}


def needs(plan: Plan, *, before_install: bool = True) -> list[Need]:
    proxmox = plan.settings.proxmox
    downloads = sorted(image_hosts(plan))
    stores_files = downloads or iso_hosts(plan, before_install=before_install)
    pool = (f"/pool/{proxmox.pool}",) if proxmox.pool else ()
    vms = (*pool, "/vms")
    bridge = f"/sdn/zones/localnetwork/{proxmox.bridge}"
    storages = sorted({disk.storage for vm in plan.vms for disk in vm.disks})
    table: list[tuple[object, str, tuple[str, ...]]] = [
        # When, what, where.
        (True, _VM, vms),
        (downloads, "VM.Config.Cloudinit", vms),
        (plan.settings.finish.snapshot, "VM.Snapshot", vms),
        (pool, "Pool.Allocate Pool.Audit", pool),
        (proxmox.start_order, "Sys.Modify", ("/",)),
        (True, "SDN.Use", (bridge, f"{bridge}/{proxmox.vlan}") if proxmox.vlan else (bridge,)),
        *((True, "Datastore.AllocateSpace Datastore.Audit", (f"/storage/{s}",)) for s in storages),
        (
            stores_files,
            "Datastore.Allocate Datastore.AllocateTemplate Datastore.Audit",
            (f"/storage/{proxmox.image_storage}",),
        ),
        *((True, "Sys.Audit", (f"/nodes/{h}",)) for h in sorted({vm.host for vm in plan.vms})),
        *((True, "Sys.AccessNetwork", (f"/nodes/{host}",)) for host in downloads),
    ]
    return [Need(frozenset(what.split()), where) for when, what, where in table if when]


def grant_command(token_id: str, wanted: Iterable[Need]) -> str:
    """A line for the host's shell. A token has only what both it and its user are granted."""
    privileges = ",".join(sorted({name for need in wanted for name in need.privileges}))
    user = token_id.partition("!")[0]
    return (
        f"pveum role add {ROLE} 2>/dev/null; "
        f"pveum role modify {ROLE} --append 1 --privs {privileges} && "
        f"pveum acl modify / --roles {ROLE} "
        f"--users {shlex.quote(user)} --tokens {shlex.quote(token_id)}"
    )
