"""`okd-infra repair`: corrects Pulumi's state, and the helpers' files and daemons.

This is the only code that writes Pulumi's state other than through an update or a refresh.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from okd_infra.engine.state_file import Repair, StateFile, pulumi, renew, request_of
from okd_infra.errors import UserError
from okd_infra.findings import Finding
from okd_infra.onhelper import protocol
from okd_infra.operations import owner
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Machine
from okd_infra.remote.access import Access
from okd_infra.state.sharing import LOG_IN_OR_RECOVER


def repair(deployment: Deployment, consent: Consent) -> None:
    access, state = deployment.access, StateFile.read(deployment.name)
    other = owner.other_owner(deployment) if access.host_keys else None
    helpers = [] if other else [h for h in access.plan.helpers if str(h.ip) in access.host_keys]
    repairs = _state_repairs(state, deployment)
    drift, failures = _drift(access, helpers)
    changes = [f"This will {repair.planned}." for repair in repairs]
    if needs_refresh := bool(repairs and state.resources):
        changes.append("This will then run pulumi refresh.")
    for helper, found in drift.items():
        changes += _describe_drift(helper, found)
    if any(repair.deletes_vm for repair in repairs):
        consent.ask(changes)
    else:
        consent.announce(changes)
    _apply(state, repairs)
    if needs_refresh:
        pulumi(deployment.name, "refresh", "--yes", "--skip-preview", *deployment.config_options)
        print("Now run pulumi up, or pulumi destroy.")
    for helper in drift:
        _repair_helper(access, helper)
    if other:
        print(f"This lab belongs to {other}, so its helper was left alone.")
    if failures:
        raise failures[0]
    if not (changes or other):
        print(_unadopted_vms(state, access) or "Nothing needed repair.")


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
    repairs = _state_repairs(state, deployment)
    consent.ask([reason, *(f"This will first {repair.planned}." for repair in repairs)])
    _apply(state, repairs)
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
    """Gives the pre-delete hooks the helper's current login, with the last deployed SSH key."""
    key = next(iter(deployment.state.private_keys), deployment.access.private_key)
    access = replace(deployment.access, private_key=key)
    login = access.packed_login(access.host_keys.get(str(access.plan.helpers[0].ip), ""))
    for step in state.steps("retire-node", "guard-backups"):
        request = request_of(step)
        lab = request["retire"]["lab"] if "retire" in request else request["stores"]
        if lab["zone"] == access.plan.zone:
            yield from renew(step, login)


def _drift(
    access: Access, helpers: Sequence[Machine]
) -> tuple[dict[Machine, protocol.Drift], list[UserError]]:
    """Asks each helper for its drift. A helper that is down must not block the other repairs."""
    drift, failures = {}, []
    for helper in helpers:
        try:
            with access.shell(helper) as shell:
                drift[helper] = shell.call(protocol.DRIFT, None)
        except UserError as error:
            failures.append(error)
    return drift, failures


def _describe_drift(helper: Machine, drift: protocol.Drift) -> Iterator[str]:
    for path in drift["edited"]:
        yield f"This will overwrite {path} on {helper.name}, which was edited."
    for unit in drift["stopped"]:
        yield f"This will start {unit} on {helper.name}."


def _repair_helper(access: Access, helper: Machine) -> None:
    with access.shell(helper) as shell:
        found = shell.call(protocol.REPAIR, None)
    for path in found["edited"]:
        print(f"{helper.name}: restored {path}")
    for unit in found["stopped"]:
        print(f"{helper.name}: started {unit}")


def _unadopted_vms(state: StateFile, access: Access) -> str | None:
    if state.steps("check-hosts") or not (found := access.hypervisor.vms()):
        return None
    return f"{len(found)} VMs of this lab exist, and are not in this stack\n  {LOG_IN_OR_RECOVER}"
