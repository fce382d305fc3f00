"""The workstation's steps that stand between Pulumi and a VM. None needs the plan.

A guard runs when its resource is deleted, with the inputs that were saved, and so comes before
the VM's own deletion whatever flags Pulumi was given.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from okd_infra.errors import UserError
from okd_infra.hypervisors.marks import is_owned
from okd_infra.hypervisors.proxmox import disks, guests
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.live.farewells import IF_STALE

Request = Mapping[str, Any]


def fit_disks(request: Request) -> object:
    """Returns the VMs as they now are. One that is as it was last time is not looked at."""
    api, wanted = Api(**request["proxmox"]), request["vms"]
    done = json.loads(os.environ.get("PULUMI_COMMAND_STDOUT") or "{}").get("vms", {})
    stale = {name: vm for name, vm in wanted.items() if done.get(name) != vm}
    found = guests.survey(api, [vm["vm_id"] for vm in stale.values()])
    for name, vm in stale.items():
        guest = found.get(vm["vm_id"])
        if guest and is_owned(guest, request["owner"], request["tag"], vm["uuid"]):
            for change in disks.changes(guest.disks, vm["disks"]):
                guests.change(api, guest, change)
        elif name in done:
            raise UserError(
                f"the disks of {name} cannot be changed: its VM is gone, or its host is off\n"
                "  start the host, or run: pulumi up --refresh"
            )
    return {"vms": wanted}


def guard_vm(request: Request) -> object:
    vm_id, name = request["vm_id"], request["name"]
    try:
        guest = guests.survey(Api(**request["proxmox"]), [vm_id]).get(vm_id)
    except UserError as error:
        raise UserError(f"{name} stays: {error}\n  {IF_STALE}") from None
    if not guest or is_owned(guest, request["owner"], request["tag"], request["uuid"]):
        return {}
    if guest.description is None and request["tag"] in guest.tags:
        raise UserError(f"{name} stays, because {guest.host} does not answer\n  start that host")
    if not guest.host:
        raise UserError(
            f"{name} stays, because the token cannot see who has its VM id, {vm_id}\n"
            "  okd-infra doctor prints the pveum line that grants what is missing"
        )
    owner = f"the stack {guest.mark.owner.stack}" if guest.mark else "somebody else"
    raise UserError(
        f"VM {vm_id} stays: it is {guest}, and belongs to {owner}\n"
        "  run okd-infra repair, which makes this stack forget it, and try again"
    )


STEPS = {
    "fit-disks": fit_disks,
    "guard-vm": guard_vm,
}
