"""Checks that the storage driver's token has the rights that it needs, and none on foreign data.

Proxmox cannot grant a right on only some volumes of a storage. With Datastore.Allocate, which the
driver needs, a token can attach and delete them all (check_volume_access in pve-storage).
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from okd_infra.errors import UserError, set_command
from okd_infra.findings import Finding, blocker, listed
from okd_infra.hypervisors.proxmox.api import Api, Refused
from okd_infra.plan import Plan, storage_token

CHECK = "storage-token"
_MOST_NAMED = 10


def missing_rights(plan: Plan, driver: Api, existing_ids: Collection[int]) -> Iterator[Finding]:
    """Finds missing rights. Those on a VM are only a warning, because the update grants them."""
    absent = {f"/vms/{vm.vm_id}" for vm in plan.vms if vm.vm_id not in existing_ids}
    gaps = {
        path: gap
        for path, needed in storage_token.needs(plan.settings).items()
        if path not in absent and (gap := set(needed) - _privileges(driver, path))
    }
    if gaps:
        lacks = "; ".join(f"{listed(gap)} on {path}" for path, gap in gaps.items())
        line = "; ".join(storage_token.granting(plan.settings, driver.token_id))
        yield Finding(
            CHECK,
            "warning" if all(path.startswith("/vms/") for path in gaps) else "error",
            f"{driver.token_id} lacks {lacks}",
            f"run on a Proxmox host: {line}",
        )


def excess_rights(plan: Plan, driver: Api, classes: Collection[str]) -> list[Finding]:
    """Finds rights on foreign VMs and volumes. A class with `shared` may share its storage."""
    visible = driver.get("cluster", "resources", type="vm")
    own = {vm.vm_id for vm in plan.vms} | {e["vmid"] for e in visible if _has_tag(e, plan.tag)}
    found = []
    if excess := _excess(plan, driver, {entry["vmid"] for entry in visible} - own):
        message = f"{driver.token_id} is stored in the cluster, but {excess}"
        found.append(blocker(CHECK, message, _replacing_the_token(plan, driver.token_id)))
    for name in classes:
        given = plan.settings.storage[name]
        if not given.proxmox or given.shared:
            continue
        if foreign := _foreign_volumes(driver, given.proxmox, own | {plan.volume_owner_id}):
            message = (
                f"storage.{name} lets the cluster read and delete everything on {given.proxmox}, "
                f"which holds other guests' volumes: {_first_few(foreign)}"
            )
            consent = f"{set_command('storage', name, 'shared')} true"
            fix = f"give the class a storage of its own; or accept that: {consent}"
            found.append(blocker(CHECK, message, fix))
    return found


def grant_on_vm(api: Api, driver: Api, vm_id: int) -> None:
    """Grants the driver its rights on a VM. Proxmox deletes them whenever the VM is deleted."""
    path = f"/vms/{vm_id}"
    if _privileges(driver, path).issuperset(storage_token.ON_VMS):
        return
    whom = {"users": driver.token_id.partition("!")[0], "tokens": driver.token_id}
    try:
        api.send(
            "put", "access", "acl", path=path, roles=storage_token.VM_ROLE, propagate=0, **whom
        )
    except Refused as refusal:
        raise UserError(
            f"{driver.token_id} cannot be given its rights on {path}: {refusal.message}\n"
            "  okd-infra doctor prints the pveum line that grants them"
        ) from None


def _privileges(token: Api, path: str) -> set[str]:
    return set(token.get("access", "permissions", path=path).get(path, {}))


def _has_tag(entry: Mapping[str, Any], tag: str) -> bool:
    return tag in entry.get("tags", "").split(";")


def _excess(plan: Plan, driver: Api, foreign_ids: Collection[int]) -> str:
    if "VM.Config.Disk" in _privileges(driver, "/vms"):
        return "may change the disks of every VM"
    if ids := [str(i) for i in foreign_ids if _privileges(driver, f"/vms/{i}") - {"VM.Audit"}]:
        return f"has rights on other guests: {_first_few(ids)}"
    a_node = next(iter(storage_token.needs(plan.settings)))
    may_do_harm = {"VM.Allocate", "VM.PowerMgmt"} & _privileges(driver, a_node)
    return "may stop or delete VMs" if may_do_harm else ""


def _replacing_the_token(plan: Plan, token_id: str) -> str:
    user = token_id.partition("!")[0]
    if user == storage_token.user(plan.settings):
        return f"under Datacenter > Permissions, leave {user} only its nodes and storages"
    return (
        f"{storage_token.making(plan.settings)}\n"
        f"    after pulumi up, delete {token_id} under Datacenter > Permissions > API Tokens"
    )


def _foreign_volumes(driver: Api, storage: str, own_ids: Collection[int]) -> set[str]:
    """Lists other guests' volumes and backups, on every host that has the storage."""
    found: set[str] = set()
    for host in (node["node"] for node in driver.get("nodes") if node["status"] != "offline"):
        offered = driver.get("nodes", host, "storage")
        if any(entry["storage"] == storage and entry.get("active") for entry in offered):
            volumes = driver.get("nodes", host, "storage", storage, "content")
            found |= {v["volid"] for v in volumes if "vmid" in v and int(v["vmid"]) not in own_ids}
    return found


def _first_few(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed(sorted(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
