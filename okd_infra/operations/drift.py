"""Finds where the lab differs from what was last applied, for `diff`, `status` and `repair`.

The edits that wait for `pulumi up` play no part here.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from okd_infra.engine.state_file import Repair
from okd_infra.errors import UserError, counted
from okd_infra.hypervisors.owner_tags import Guest, is_owned
from okd_infra.onhelper import protocol
from okd_infra.operations import placement
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.replugging import Replugs
from okd_infra.plan import Machine, Plan
from okd_infra.remote import ssh
from okd_infra.remote.access import Access
from okd_infra.render import facts
from okd_infra.state.resolve import resolve

Area = Literal["helper", "vm", "add-on", "nodes"]
_REPAIR = "run okd-infra repair"


@dataclass(frozen=True)
class Difference:
    area: Area
    subject: str
    message: str  # never holds a secret's value
    repair: Repair | None = None  # differences that one call repairs share its `act`
    fix: str = _REPAIR
    interrupts: bool = False  # the repair may interrupt workloads

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}"


@dataclass(frozen=True)
class Unknown:
    """A part of the lab that could not be compared."""

    area: Area
    subject: str
    reason: str

    def __str__(self) -> str:
        return f"Drift of {self.subject} is unknown: {self.reason}"


@dataclass
class Drift:
    differences: list[Difference] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    restart_due: list[str] = field(default_factory=list)  # machines

    def as_json(self) -> dict[str, Any]:
        return {
            "differences": [
                {"area": d.area, "subject": d.subject, "message": d.message, "fix": d.fix}
                | {"isRepairable": bool(d.repair)}
                for d in self.differences
            ],
            "unknown": [vars(each) for each in self.unknown],
            "restartDue": self.restart_due,
        }

    def text(self) -> str:
        lines = []
        if self.differences:
            number = counted(len(self.differences), "difference")
            lines.append(f"Drift, {number} from what was last applied:")
        for each in self.differences:
            lines.append(f"! {each}" if each.repair else f"! {each}\n    To fix it, {each.fix}.")
        if any(each.repair for each in self.differences):
            lines.append(f"To put ours back, {_REPAIR}.")
        lines += map(str, self.unknown)
        if self.restart_due:
            lines.append(self.restart_advice)
        return "\n".join(lines)

    @property
    def restart_advice(self) -> str:
        names = ", ".join(self.restart_due)
        return f"A restart is due for {names}, whose hardware has changed: run okd-infra restart"

    @contextmanager
    def or_unknown(self, area: Area, subject: str) -> Iterator[None]:
        """Notes an error in the block as unknown drift, so that the other parts are still asked."""
        try:
            yield
        except UserError as error:
            self.unknown.append(Unknown(area, subject, str(error)))


def find(deployment: Deployment) -> Drift:
    """Asks the helpers and the hypervisor, and changes nothing."""
    access = deployment.access
    helpers = [helper for helper in access.plan.helpers if str(helper.ip) in access.host_keys]
    manager = access.managing_helper() if deployment.record else None
    access.absent_helpers()  # so that one that is down gets a short timeout
    with ThreadPoolExecutor() as threads:
        asked = [threads.submit(_through_helper, deployment, h, h == manager) for h in helpers]
        parts = [of_vms(deployment), *(future.result() for future in asked)]
    return Drift(
        [each for part in parts for each in part.differences],
        [each for part in parts for each in part.unknown],
        parts[0].restart_due,
    )


def _through_helper(deployment: Deployment, helper: Machine, manages_cluster: bool) -> Drift:
    access, drift = deployment.access, Drift()
    subject = f"{helper.name}, the add-ons and the nodes" if manages_cluster else helper.name
    with drift.or_unknown("helper", subject), access.shell(helper) as shell:
        drift.differences += _of_files(access, helper, shell.call(protocol.DRIFT, None))
        if manages_cluster:
            with drift.or_unknown("add-on", "the add-ons"):
                _add_addons(drift, deployment, shell)
            with drift.or_unknown("nodes", "the nodes' settings"):
                drift.differences += _of_node_settings(deployment, shell)
    return drift


def _of_files(access: Access, helper: Machine, found: protocol.Drift) -> Iterator[Difference]:
    name, act = helper.name, _on_helper(access, protocol.REPAIR, None, helper)
    for path in found["edited"]:
        planned = f"overwrite {path} on {name}, which was edited"
        repair = Repair(planned, f"{name}: restored {path}", act)
        yield Difference("helper", name, f"{path} was edited or deleted", repair)
    for unit in found["stopped"]:
        repair = Repair(f"start {unit} on {name}", f"{name}: started {unit}", act)
        yield Difference("helper", name, f"{unit} is stopped", repair)


def _add_addons(drift: Drift, deployment: Deployment, shell: ssh.Shell) -> None:
    applied = deployment.state.requests.get("extras")
    if not (applied and applied["addons"]):
        return
    lab = facts.lab(deployment.access.plan)
    settings = {addon["name"]: addon["setting"] for addon in applied["addons"]}
    if _is_update_unfinished(deployment):  # it may have removed an add-on
        settings = {}
    found = shell.call(protocol.ADDON_DRIFT, protocol.CompareAddons(lab=lab, settings=settings))
    act = _on_helper(deployment.access, protocol.REPAIR_ADDONS, protocol.LabRequest(lab=lab))
    for each in found["differences"]:
        setting, name, message = each["setting"], each["object"], each["message"]
        planned = f"put back {name} of {setting}, which {message}"
        repair = None if each["fix"] else Repair(planned, f"{setting}: put back {name}", act)
        fix, interrupts = each["fix"] or _REPAIR, each["restarts_nodes"]
        difference = Difference("add-on", setting, f"{name} {message}", repair, fix, interrupts)
        drift.differences.append(difference)
    drift.unknown += [Unknown("add-on", "an add-on", reason) for reason in found["unknown"]]


def _of_node_settings(deployment: Deployment, shell: ssh.Shell) -> Iterator[Difference]:
    if not (applied := deployment.state.requests.get("node-settings")):
        return
    if _is_update_unfinished(deployment):  # it may have applied newer settings
        raise UserError("the last update has not finished; run pulumi up")
    found = shell.call(protocol.NODE_SETTINGS_DRIFT, applied)
    act = partial(_repair_node_settings, deployment.access, applied)
    for line in found["changed"]:
        planned = f"put back a setting of the nodes ({line})"
        repair = Repair(planned, f"nodes: put back {line.partition(': ')[0]}", act)
        yield Difference("nodes", "nodes", line, repair, interrupts=True)
    for line in found["waiting"]:
        yield Difference("nodes", "nodes", line, fix="run pulumi up")


def _repair_node_settings(access: Access, applied: protocol.NodeSettings) -> None:
    with access.shell() as shell:
        shell.follow(protocol.APPLY_NODE_SETTINGS, applied)
        left = shell.call(protocol.NODE_SETTINGS_DRIFT, applied)["changed"]
    if left:
        raise UserError("\n  ".join(["these settings of the nodes were not put back:", *left]))


def _on_helper(
    access: Access,
    rpc: protocol.Rpc[protocol.Request, Any],
    request: protocol.Request,
    helper: Machine | None = None,
) -> Callable[[], None]:
    def act() -> None:
        with access.shell(helper) as shell:
            shell.call(rpc, request)

    return act


def _is_update_unfinished(deployment: Deployment) -> bool:
    record, latest = deployment.record, deployment.state.latest_plan
    has_newer_settings = record and latest and record.settings not in (None, latest.settings)
    return deployment.is_interrupted or bool(has_newer_settings)


def of_vms(deployment: Deployment) -> Drift:
    access, drift = deployment.access, Drift()
    if not (deployment.record and access.plan.vms):
        return drift
    latest = deployment.state.latest_plan
    begun = resolve(latest) if latest and _is_update_unfinished(deployment) else None
    with drift.or_unknown("vm", "the VMs"), ThreadPoolExecutor(8) as threads:
        guests = access.hypervisor.list_guests([machine.vm_id for machine in access.plan.vms])
        compare = partial(_of_vm, deployment, guests, begun, Replugs(access))
        for part in threads.map(compare, access.plan.vms):
            drift.differences += part.differences
            drift.unknown += part.unknown
            drift.restart_due += part.restart_due
    return drift


def _of_vm(
    deployment: Deployment,
    guests: dict[int, Guest],
    begun: Plan | None,
    replugs: Replugs,
    machine: Machine,
) -> Drift:
    """`begun` is the plan of an unfinished update. What that may have changed is no drift."""
    access, state, name = deployment.access, deployment.state, machine.name
    later = begun.machine(name) if begun else None
    if begun and not (later and later.vm_id == machine.vm_id):
        return Drift()
    guest, stored = guests.get(machine.vm_id), state.vms.get(str(machine.ip))
    if guest and guest.description is None:
        reason = f"its host {guest.host} does not answer" if guest.host else f"it is {guest}"
        return Drift(unknown=[Unknown("vm", f"the VM {name}", reason)])
    if not guest:
        fix = f"run okd-infra replace {name}"
        if machine.role == "bootstrap":
            fix = "set bootstrap to false, and run pulumi up"
        return Drift([Difference("vm", name, "its VM was deleted", fix=fix)])
    if not is_owned(guest, state.owner_id, access.plan.tag, stored.uuid if stored else ""):
        message = f"its VM id belongs to {guest}, which is not this stack's"
        return Drift([Difference("vm", name, message, fix="see okd-infra doctor")])
    found = list(access.hypervisor.differences(access.plan, machine, guest))
    if found and begun and later:
        also_wrong = {each.aspect for each in access.hypervisor.differences(begun, later, guest)}
        found = [each for each in found if each.aspect in also_wrong]
    drift = Drift()
    for each in (*found, *placement.differences(access.plan, machine, guest.host)):
        repair = None
        if act := each.put_back:
            if each.interrupts and guest.is_running:
                act = partial(replugs.run, machine, act)
            planned = f"change the VM {name} back, where {each.message}"
            repair = Repair(planned, f"{name}: put back {each.aspect}", act)
        fix = each.fix or _REPAIR
        drift.differences.append(Difference("vm", name, each.message, repair, fix, each.interrupts))
    # With drift, a restart would apply the change that was made by hand.
    if not found and guest.is_running and access.hypervisor.has_pending(guest):
        drift.restart_due.append(name)
    return drift
