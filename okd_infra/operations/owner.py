"""Checks that a lab still belongs to this stack, and has not been adopted by another."""

import json
from contextlib import suppress

from okd_infra.engine.state_file import has_sent
from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest, is_owned
from okd_infra.onhelper import paths
from okd_infra.operations.deployment import Deployment

_ADOPTER = paths.HOME / "adopter.json"
_UNNAMED = "a stack that it does not name"


def refuse_anothers(deployment: Deployment) -> None:
    if other := other_owner(deployment):
        raise UserError(
            f"this lab belongs to {other}, so nothing was changed\n"
            "  run this command in that stack; to take the lab over for good: okd-infra adopt"
        )


def other_owner(deployment: Deployment) -> str | None:
    """Names the other stack that owns the lab, if any. The VMs tell, or else the helper does."""
    if not (guests := _readable_vms(deployment)):
        return _by_helper(deployment)
    tag, made = deployment.access.plan.tag, deployment.state
    uuids = {vm.vm_id: vm.uuid for vm in made.vms.values()}
    for guest in guests:
        if not is_owned(guest, made.owner_id, tag, uuids.get(guest.vm_id, "")):
            whose = f"the stack {guest.owner_tag.owner.stack}" if guest.owner_tag else _UNNAMED
            return f"{whose} (see the description of the VM {guest.name})"
    return None


def note_adoption(deployment: Deployment) -> None:
    """Records the new owner on the helper, by id, because the former stack may have its name."""
    note = json.dumps({"id": deployment.state.owner_id, "stack": _full_name(deployment)})
    with deployment.access.shell() as shell:
        shell.run(["sudo", "-n", "tee", str(_ADOPTER)], stdin=note)


def _readable_vms(deployment: Deployment) -> list[Guest]:
    """The VMs that a command could act on: those with the lab's tag and a planned id."""
    plan = deployment.access.plan
    try:
        found = deployment.access.hypervisor.list_guests([vm.vm_id for vm in plan.vms])
    except UserError:  # a backup needs no hypervisor, and other commands report this later
        return []
    return [g for g in found.values() if plan.tag in g.tags and g.description is not None]


def _by_helper(deployment: Deployment) -> str | None:
    with suppress(UserError), deployment.reached().shell() as shell:
        if text := shell.run(["sudo", "-n", "cat", str(_ADOPTER)], tolerates=1):
            adopter = json.loads(text)
            is_own = adopter["id"] == deployment.state.owner_id
            return None if is_own else f"the stack {adopter['stack']}, which has adopted it"
        saved = json.loads(shell.run(["sudo", "-n", "cat", str(paths.HOME / "state.json")]))
        name = saved.get("owner")
        # After `pulumi stack rename`, the helper still has the name that the last update sent it.
        if (
            name
            and name != _full_name(deployment)
            and not has_sent(deployment.exported_state, name)
        ):
            return f"the stack {name}, as its helper says"
    return None


def _full_name(deployment: Deployment) -> str:
    stack, project, _ = deployment.state.urn.removeprefix("urn:pulumi:").split("::", 2)
    return f"{project}/{stack}"
