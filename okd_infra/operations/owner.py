"""Checks that a lab still belongs to this stack, and has not been adopted by another."""

import json
from contextlib import suppress

from okd_infra.engine.state_file import has_sent
from okd_infra.errors import UserError
from okd_infra.findings import Finding
from okd_infra.hypervisors.owner_tags import Guest, is_owned
from okd_infra.onhelper import paths
from okd_infra.operations.deployment import Deployment
from okd_infra.state.sharing import LOG_IN_OR_RECOVER

_ADOPTER_FILE = paths.HOME / "adopter.json"
_UNNAMED = "a stack that it does not name"


def refuse_if_other_owner(deployment: Deployment) -> None:
    if other := other_owner(deployment):
        raise UserError(
            f"this lab belongs to {other}, so nothing was changed\n"
            f"  run this command in that stack; {LOG_IN_OR_RECOVER}"
        )


def missing_state(deployment: Deployment) -> Finding | None:
    """Explains a stack that has deployed nothing although its lab exists, as in a fresh clone."""
    if deployment.access.host_keys or not (other := other_owner(deployment)):
        return None
    message = f"this lab is not in this stack's state, and belongs to {other}"
    return Finding("state", "error", message, LOG_IN_OR_RECOVER)


def other_owner(deployment: Deployment) -> str | None:
    """Names the other stack that owns the lab, if any. Reads the VMs, or else the helper."""
    if not (guests := _readable_vms(deployment)):
        return _other_owner_on_helper(deployment)
    tag, state = deployment.access.plan.tag, deployment.state
    uuids = {vm.vm_id: vm.uuid for vm in state.vms.values()}
    own_ids = state.owner_id, *state.component_owner_ids
    for guest in guests:
        if not any(is_owned(guest, own, tag, uuids.get(guest.vm_id, "")) for own in own_ids):
            owner = f"the stack {guest.owner_tag.owner.stack}" if guest.owner_tag else _UNNAMED
            return f"{owner} (see the description of the VM {guest.name})"
    return None


def record_adoption(deployment: Deployment) -> None:
    """Records the new owner on each helper, by id: the former stack may have the same name."""
    adopter = json.dumps({"id": deployment.state.owner_id, "stack": _full_name(deployment)})
    for helper in deployment.access.plan.helpers:
        with deployment.access.shell(helper) as shell:
            shell.run(["sudo", "-n", "tee", str(_ADOPTER_FILE)], stdin=adopter)


def _readable_vms(deployment: Deployment) -> list[Guest]:
    """Lists the VMs that a command could act on: those with the lab's tag and a planned id."""
    plan = deployment.access.plan
    try:
        found = deployment.access.hypervisor.list_guests([vm.vm_id for vm in plan.vms])
    except UserError:  # a backup needs no hypervisor, and other commands report this later
        return []
    return [g for g in found.values() if plan.tag in g.tags and g.description is not None]


def _other_owner_on_helper(deployment: Deployment) -> str | None:
    with suppress(UserError), deployment.require_helper().shell() as shell:
        if text := shell.run(["sudo", "-n", "cat", str(_ADOPTER_FILE)], tolerates=1):
            adopter = json.loads(text)
            is_own = adopter["id"] == deployment.state.owner_id
            return None if is_own else f"the stack {adopter['stack']}, which has adopted it"
        saved = json.loads(shell.run(["sudo", "-n", "cat", str(paths.STATE)]))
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
    urn = deployment.exported_state["resources"][0]["urn"]
    stack, project, _ = urn.removeprefix("urn:pulumi:").split("::", 2)
    return f"{project}/{stack}"
