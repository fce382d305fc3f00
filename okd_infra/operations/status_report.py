"""Builds the report of `okd-infra status`, and formats it for the terminal."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from textwrap import indent
from typing import Any

from okd_infra.errors import UserError, counted
from okd_infra.onhelper import diagnosis, readiness, trouble
from okd_infra.onhelper.protocol import OBSERVE, Lab, LabRequest, Node, Observation
from okd_infra.operations import expiry, hosts_report
from okd_infra.operations.drift import Drift
from okd_infra.operations.table import table
from okd_infra.plan import Plan
from okd_infra.remote.access import Access
from okd_infra.render import facts
from okd_infra.render.timers import backup_period

_BACKEND_LABELS = {
    "api": "api",
    "machine-config": "config",
    "ingress-http": "http",
    "ingress-https": "https",
}


def report(access: Access) -> dict[str, Any]:
    """Collects the report. If the hypervisor or the helper is down, the other is still asked."""
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(hosts_report.states, access)
        status = _of_machines(access, asked.result)
    status["hosts"] = asked.result()
    for host, message, is_problem in hosts_report.troubles(status["hosts"], status["machines"]):
        status["notes"].append(message)
        if is_problem:
            status["problems"].append(_problem("host", host, message))
    return status


def _of_machines(access: Access, hosts: Callable[[], list[dict[str, Any]]]) -> dict[str, Any]:
    plan, notes = access.plan, []
    places: dict[str, str] = {}
    power = {machine.name: "unknown" for machine in plan.machines}
    try:
        vms = access.hypervisor.vms()
        places = {name: vm.host for name, vm in vms.items()}
        power |= {vm.name: "absent" for vm in plan.vms}
        power |= {name: "on" if vm.was_running else "off" for name, vm in vms.items()}
        power |= {name: "unknown" for name, vm in vms.items() if not vm.is_reachable}
    except UserError as error:
        notes.append(str(error))
    machines = {
        m.name: {"name": m.name, "role": m.role, "ip": str(m.ip), "power": power[m.name]}
        | {"host": places.get(m.name)}
        for m in plan.machines
    }
    status = {"cluster": plan.zone, "phase": "no helper yet", "machines": list(machines.values())}
    if str(plan.helpers[0].ip) not in access.host_keys:
        problem = _problem("install", "cluster", "the stack has no helper yet; run pulumi up")
        return status | {"problems": [problem], "notes": notes}
    lab = facts.lab(plan)
    try:
        with access.shell() as shell:
            observed = shell.call(OBSERVE, LabRequest(lab=lab))
    except UserError as error:
        problem = _problem("helper", plan.helpers[0].name, str(error))
        return status | {"phase": "unknown", "problems": [problem], "notes": [*notes, str(error)]}
    for node in lab["nodes"]:
        machines[node["name"]].update(_node_status(node, observed))
    running = {name: state not in ("off", "absent") for name, state in power.items()}
    # The host is the whole explanation for a node that is down with it.
    excused = hosts_report.down_with_their_hosts(hosts(), list(machines.values()))
    others: Lab = {**lab, "nodes": [n for n in lab["nodes"] if n["name"] not in excused]}
    return status | {
        "phase": readiness.phase_of(lab, observed),
        "counts": readiness.counts(lab, observed.cluster),
        "conditions": [
            {"name": name, "holds": not faults, "faults": faults}
            for name, _, faults in readiness.conditions(
                lab, observed.cluster, is_installed=observed.is_installed
            )
        ],
        "pendingCsrs": [
            {"name": name, "node": node, "objection": objection}
            for name, node, objection in observed.cluster.pending
        ],
        "unhealthy": readiness.unhealthy(observed.cluster),
        **expiry.report(observed),
        "extras": observed.extras,  # the add-ons
        "names": _dns_names(plan),
        "problems": _problems(plan, lab, observed),
        "notes": [
            *notes,
            *diagnosis.explain(others, observed, running),
            *expiry.warnings(plan, observed, time.time()),
        ],
    }


def _problems(plan: Plan, lab: Lab, observed: Observation) -> list[dict[str, str]]:
    backup, wanted = plan.settings.backup, plan.settings.cluster.version
    period = backup_period(backup.schedule) if backup else None
    problems = [_problem(*each) for each in trouble.find(lab, observed, time.time(), period)]
    if observed.version not in (None, wanted):
        message = f"the cluster runs {observed.version}, but cluster.version is {wanted}"
        problems.append(_problem("version", "cluster", message))
    return problems


def _problem(kind: str, subject: str, message: str) -> dict[str, str]:
    return {"kind": kind, "subject": subject, "message": message}


def with_differences(
    status: dict[str, Any], drift: Drift, edits: list[str], source: str
) -> dict[str, Any]:
    """Adds where the stack file `source` is not true of the lab: drift, and edits that wait."""
    problems, notes = list(status["problems"]), list(status["notes"])
    problems += [_problem("drift", d.subject, f"{d}; {d.fix}") for d in drift.differences]
    if not any(each["kind"] in ("helper", "api") for each in problems):  # or that is the reason
        problems += [_problem("unknown", each.subject, str(each)) for each in drift.unknown]
    if drift.restart_due:
        problems.append(_problem("restart", "machines", drift.restart_advice))
    if edits:
        message = f"{source} has edits that wait for pulumi up: {', '.join(edits)}"
        problems.append(_problem("edits", source, message))
        notes.append(f"note: {message}")
    added = {"drift": drift.as_json(), "waitingEdits": edits}
    return status | added | {"problems": problems, "notes": notes}


def problems_text(status: dict[str, Any]) -> str:
    if not (problems := status["problems"]):
        return f"{status['cluster']}: no problems"
    heading = f"{status['cluster']}: {counted(len(problems), 'problem')}"
    return "\n".join([heading, *(indent(each["message"], "  ") for each in problems)])


def _dns_names(plan: Plan) -> dict[str, str]:
    """Returns the user's own DNS names, each with where it points."""
    names = dict(plan.settings.dns.records)
    if publish := plan.settings.publish:
        entry = plan.shared_address or plan.helpers[0].ip
        place = f"published at {entry}:{publish.http_port} and :{publish.https_port}"
        names |= dict.fromkeys(publish.domains, place)
    return names


def _node_status(node: Node, observed: Observation) -> dict[str, Any]:
    nodes = observed.cluster.nodes
    status: dict[str, Any] = {}
    if "existing" in node and node["ip"] in observed.answering:
        status["power"] = "on"
    return status | {
        "hasLease": observed.leases.get(node["ip"]) == node["mac"],
        "bootFiles": diagnosis.boot_files(node, observed),
        "backends": observed.backends.get(node["name"], {}),
        "isReady": not nodes[node["name"]] if node["name"] in nodes else None,
    }


def text(status: dict[str, Any]) -> str:
    def row(machine: dict[str, Any]) -> tuple[object, ...]:
        backends = machine.get("backends", {})
        up = [_BACKEND_LABELS[name] for name, state in backends.items() if state == "UP"]
        return (
            machine["name"],
            machine["ip"],
            machine["host"] or "-",
            machine["power"],
            "yes" if machine.get("hasLease") else "-",
            f"to {machine['bootFiles'][-1]}" if machine.get("bootFiles") else "-",
            ",".join(up) or "-",
            {True: "yes", False: "no", None: "-"}[machine.get("isReady")],
        )

    title = f"{status['cluster']}: {status['phase']}"
    if "counts" in status:
        title += f" ({status['counts']})"
    for label, holds in (("met", True), ("not met", False)):
        if names := [c["name"] for c in status.get("conditions", ()) if c["holds"] == holds]:
            title += f"\n  {label}: {', '.join(names)}"
    title += "".join(f"\n  {line}" for line in expiry.lines(status, time.time()))
    for name, detail in (status.get("extras", {}) | status.get("names", {})).items():
        title += f"\n  {name}: {detail or 'ready'}"
    headings = "NAME", "IP", "HOST", "POWER", "LEASE", "BOOT FILES", "BACKENDS UP", "READY"
    parts = title, table([headings, *map(row, status["machines"])]), "\n".join(status["notes"])
    return "\n\n".join(filter(None, parts))
