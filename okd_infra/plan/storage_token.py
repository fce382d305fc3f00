"""The Proxmox token of the CSI driver. It is stored in the cluster, so it has few privileges."""

import shlex
from collections.abc import Iterator

from okd_infra.config.models import Secrets, Settings
from okd_infra.errors import Problem, set_command
from okd_infra.plan import Machine, Plan, derive

# The VMs get a separate role, because proxmoxToken can grant only privileges that it has on them.
VM_ROLE, STORAGE_ROLE = "OkdInfraDriverVm", "OkdInfraDriverStorage"
ON_VMS = "VM.Audit", "VM.Config.Disk"
ON_STORAGES = "Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit"


def user(settings: Settings) -> str:
    """The token's user. Each lab has its own, or two labs would share their rights."""
    return f"okd-storage-{derive.lab_id(settings)}@pve"


def nodes(plan: Plan) -> list[Machine]:
    """The VMs that the driver attaches disks to."""
    return [node for node in plan.node_vms if node.role != "bootstrap"]


def needs(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Privileges by path. Empty if no class is on Proxmox."""
    storages = sorted({each.proxmox for each in settings.storage.values() if each.proxmox})
    if not (storages and settings.proxmox):
        return {}
    return {
        **{f"/vms/{node.vm_id}": ON_VMS for node in nodes(Plan(settings))},
        **{f"/storage/{name}": ON_STORAGES for name in storages},
    }


def granting(settings: Settings, token_id: str | None = None) -> list[str]:
    """The pveum commands that grant the privileges. Without `token_id`, they create the token."""
    name = shlex.quote(token_id.partition("!")[0] if token_id else user(settings))
    whom = f"--users {name}" + (f" --tokens {shlex.quote(token_id)}" if token_id else "")
    roles = {ON_VMS: VM_ROLE, ON_STORAGES: STORAGE_ROLE}
    lines = []
    for privileges, role in roles.items():
        lines.append(f"pveum role add {role} 2>/dev/null")
        lines.append(f"pveum role modify {role} --privs {','.join(privileges)}")
    for path, privileges in needs(settings).items():
        lines.append(f"pveum acl modify {path} --roles {roles[privileges]} {whom}")
    if token_id:
        return lines
    return [f"pveum user add {name}", *lines, f"pveum user token add {name} csi --privsep 0"]


def making(settings: Settings) -> str:
    """Instructions for creating the token and storing it in the stack."""
    lines = "".join(f"\n      {line}" for line in granting(settings))
    then = f"then here, with {user(settings)}!csi=VALUE: {set_command('storageToken', secret=True)}"
    return f"run on a Proxmox host:{lines}\n    {then}"


def problems(settings: Settings, secrets: Secrets, *, is_missing: bool) -> Iterator[Problem]:
    is_proxmox_token = secrets.storage_token and secrets.storage_token == secrets.proxmox_token
    if (is_missing or is_proxmox_token) and needs(settings):
        message = (
            "is not set" if is_missing else "is proxmoxToken, which must stay out of the cluster"
        )
        yield Problem("storageToken", message, making(settings))
