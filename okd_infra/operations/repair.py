"""`okd-infra repair`: corrects Pulumi's state, and puts back what has drifted.

This is the only code that writes Pulumi's state other than through an update or a refresh.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from okd_infra.engine.state_file import Repair, StateFile, name_of, pulumi, renew, request_of
from okd_infra.errors import UserError
from okd_infra.findings import Finding
from okd_infra.operations import drift, owner, pulumi_up
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.remote.access import Access
from okd_infra.state.sharing import LOG_IN_OR_RECOVER


def repair(deployment: Deployment, consent: Consent) -> None:
    access, state = deployment.access, StateFile.read(deployment.name)
    other = owner.other_owner(deployment) if access.host_keys else None
    repairs = _state_repairs(state, deployment)
    found = drift.Drift() if other else drift.find(deployment)
    put_back = [each.repair for each in found.differences if each.repair]
    changes = [f"This will {repair.planned}." for repair in repairs]
    if needs_refresh := bool(repairs and state.resources):
        changes.append("This will then run pulumi refresh.")
    changes += [f"This will {repair.planned}." for repair in put_back]
    if interrupts := any(each.repair and each.interrupts for each in found.differences):
        changes.append("That may drain and reboot nodes, or briefly cut a VM's network.")
    # A helper that is down must not block the other repairs, but it fails the command.
    failures = [each.reason for each in found.unknown if each.area == "helper"]
    notes = [str(each) for each in found.unknown if each.area != "helper"]
    notes += [f"Not repaired: {d}. To fix it, {d.fix}." for d in found.differences if not d.repair]
    if interrupts or any(repair.deletes_vm for repair in repairs):
        consent.ask([*changes, *notes])
    else:
        consent.announce([*changes, *notes])
    _apply(state, repairs)
    if needs_refresh:
        pulumi(deployment.name, "refresh", "--yes", "--skip-preview", *deployment.config_options)
        print("Now run pulumi up, or pulumi destroy.")
    failures += _put_back(put_back)
    if any(each.repair and each.area == "vm" for each in found.differences):
        found = drift.of_vms(deployment)
    if found.restart_due:
        print(found.restart_advice)
    if other:
        print(f"This lab belongs to {other}, so its helper was left alone.")
    if failures:
        raise UserError("\n".join(failures))
    if not (changes or notes or other):
        print(_unadopted_vms(state, access) or "Nothing needed repair.")


def _put_back(repairs: Sequence[Repair]) -> list[str]:
    """Runs each distinct action once, and returns the errors. One that fails blocks no other."""
    done: dict[Callable[[], None], list[str]] = {}
    for repair in repairs:
        done.setdefault(repair.act, []).append(repair.done)
    failures = []
    for act, lines in done.items():
        try:
            act()
            print(*lines, sep="\n")
        except UserError as error:
            failures.append(str(error))
    return failures


def offer(deployment: Deployment, consent: Consent) -> bool:
    """Offers to repair the state, if a command cannot run Pulumi on it as it is.

    Returns whether the state was repaired.
    """
    if deployment.is_interrupted:
        reason = "An update is running, or was killed. If it was killed, the state needs a repair."
    elif _has_old_login(deployment):
        reason = "Pulumi's state has an earlier login for the hypervisor, and needs a repair."
    else:
        return False
    state = StateFile.read(deployment.name)
    known = {resource["urn"] for resource in state.resources}
    repairs = _state_repairs(state, deployment)
    consent.ask([reason, *(f"This will first {repair.planned}." for repair in repairs)])
    _apply(state, repairs)
    # An added VM has only its inputs so far, and the provider would update it from those.
    if added := [each["urn"] for each in state.resources if each["urn"] not in known]:
        pulumi_up.refresh(deployment, added)
    return True


def _state_repairs(state: StateFile, deployment: Deployment) -> list[Repair]:
    """Repairs the state in memory, and lists the repairs. `_apply` saves the state."""
    access, repairs = deployment.access, []
    if state.put_in_order():
        done = "put the state's resources back in order"
        repairs.append(Repair("sort the state's resources", done))
    repairs += access.hypervisor.repair_state(state)
    if state.pending:
        what = "the pending operations of a killed update"
        repairs.append(Repair(f"clear {what}", f"cleared {what}"))
    return [
        *repairs,
        *access.hypervisor.renew_credentials(state),
        *_renew_logins(state, deployment),
    ]


def _has_old_login(deployment: Deployment) -> bool:
    state = StateFile(deployment.name, {"deployment": copy.deepcopy(deployment.exported_state)})
    return any(deployment.access.hypervisor.renew_credentials(state))


def _apply(state: StateFile, repairs: Sequence[Repair]) -> None:
    """Saves the state. Even with no repairs, that removes the lock of a killed update."""
    state.refuse_if_outdated()
    for repair in repairs:
        repair.act()
    if repairs or state.resources:
        state.save()  # last, so that a retry still finds a VM that could not be deleted
    for repair in repairs:
        print(repair.done)


def stale_token(deployment: Deployment) -> Finding | None:
    """Warns of an old token in the state. The program cannot: a refresh fails before it starts."""
    access = deployment.access
    if deployment.state.secrets.get("proxmoxToken") in (None, "", access.proxmox_token):
        return None
    if not _has_old_login(deployment):
        return None
    return Finding(
        "state",
        "warning",
        "proxmoxToken is new, but a refresh or a destroy still uses the one in Pulumi's state, "
        "and fails with 401 if that is revoked",
        "run okd-infra repair, or pulumi up once without --refresh",
    )


def _renew_logins(state: StateFile, deployment: Deployment) -> Iterator[Repair]:
    """Gives each pre-delete hook its helper's current login, with the last deployed SSH key."""
    key = next(iter(deployment.state.private_keys), deployment.access.private_key)
    access = replace(deployment.access, private_key=key)
    for step in state.steps("retire-node", "guard-backups"):
        request = request_of(step)
        lab = request["retire"]["lab"] if "retire" in request else request["stores"]
        is_of_second = name_of(step).endswith("-helper-2-guard-backups")
        helpers = access.plan.helpers[1:] if is_of_second else access.plan.helpers
        if helpers and lab["zone"] == access.plan.zone:
            host_key = access.host_keys.get(str(helpers[0].ip), "")
            yield from renew(step, access.packed_login(host_key, helpers[0]))


def _unadopted_vms(state: StateFile, access: Access) -> str | None:
    if state.steps("check-hosts") or not (found := access.hypervisor.vms()):
        return None
    return f"{len(found)} VMs of this lab exist, and are not in this stack\n  {LOG_IN_OR_RECOVER}"
