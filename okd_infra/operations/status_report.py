"""Builds the report of `okd-infra status`, and formats it for the terminal."""

import time
from typing import Any

from okd_infra.errors import UserError
from okd_infra.onhelper import diagnosis, readiness
from okd_infra.onhelper.protocol import OBSERVE, Lab, LabRequest, Node, Observation
from okd_infra.operations import expiry
from okd_infra.operations.table import table
from okd_infra.plan import Plan
from okd_infra.remote.access import Access
from okd_infra.render import requests

_SHORT = {
    "api": "api",
    "machine-config": "config",
    "ingress-http": "http",
    "ingress-https": "https",
}


def report(access: Access) -> dict[str, Any]:
    """Collects the report. If the hypervisor or the helper is down, the other is still asked."""
    plan, notes = access.plan, []
    power = {machine.name: "unknown" for machine in plan.machines}
    try:
        vms = access.hypervisor.vms()
        power |= {vm.name: "absent" for vm in plan.vms}
        power |= {name: "on" if vm.was_running else "off" for name, vm in vms.items()}
        power |= {name: "unknown" for name, vm in vms.items() if not vm.is_reachable}
    except UserError as error:
        notes.append(str(error))
    machines = {
        m.name: {"name": m.name, "role": m.role, "ip": str(m.ip), "power": power[m.name]}
        for m in plan.machines
    }
    found = {"cluster": plan.zone, "phase": "no helper yet", "machines": list(machines.values())}
    if str(plan.helpers[0].ip) not in access.host_keys:
        return found | {"notes": notes}
    lab = requests.lab(plan)
    try:
        with access.shell() as shell:
            seen = shell.call(OBSERVE, LabRequest(lab=lab))
    except UserError as error:
        return found | {"phase": "unknown", "notes": [*notes, str(error)]}
    for node in lab["nodes"]:
        machines[node["name"]].update(_node(lab, node, seen))
    running = {name: state not in ("off", "absent") for name, state in power.items()}
    return found | {
        "phase": readiness.phase_of(lab, seen),
        "counts": readiness.counts(lab, seen.cluster),
        "conditions": [
            {"name": name, "holds": not faults, "faults": faults}
            for name, _, faults in readiness.conditions(
                lab, seen.cluster, is_installed=seen.is_installed
            )
        ],
        "pendingCsrs": [
            {"name": name, "node": node, "objection": objection}
            for name, node, objection in seen.cluster.pending
        ],
        "unhealthy": readiness.unhealthy(seen.cluster),
        **expiry.report(seen),
        "extras": seen.extras,
        "names": _names(plan),
        "notes": [
            *notes,
            *diagnosis.explain(lab, seen, running),
            *expiry.warnings(plan, seen, time.time()),
        ],
    }


def _names(plan: Plan) -> dict[str, str]:
    """Returns the user's own DNS names, each with where it points."""
    names = dict(plan.settings.dns.records)
    if publish := plan.settings.publish:
        entry = plan.shared_address or plan.helpers[0].ip
        place = f"published at {entry}:{publish.http_port} and :{publish.https_port}"
        names |= dict.fromkeys(publish.domains, place)
    return names


def _node(lab: Lab, node: Node, seen: Observation) -> dict[str, Any]:
    nodes = seen.cluster.nodes
    is_seen = "existing" in node and node["ip"] in seen.answering
    return {
        **({"power": "on"} if is_seen else {}),
        "hasLease": seen.leases.get(node["ip"]) == node["mac"],
        "bootFiles": diagnosis.boot_files(node, seen),
        "backends": seen.backends.get(node["name"], {}),
        "isReady": not nodes[node["name"]] if node["name"] in nodes else None,
    }


def text(found: dict[str, Any]) -> str:
    def row(machine: dict[str, Any]) -> tuple[object, ...]:
        up = [_SHORT[name] for name, state in machine.get("backends", {}).items() if state == "UP"]
        return (
            machine["name"],
            machine["ip"],
            machine["power"],
            "yes" if machine.get("hasLease") else "-",
            f"to {machine['bootFiles'][-1]}" if machine.get("bootFiles") else "-",
            ",".join(up) or "-",
            {True: "yes", False: "no", None: "-"}[machine.get("isReady")],
        )

    title = f"{found['cluster']}: {found['phase']}"
    if "counts" in found:
        title += f" ({found['counts']})"
    for label, holds in (("met", True), ("not met", False)):
        if names := [c["name"] for c in found.get("conditions", ()) if c["holds"] == holds]:
            title += f"\n  {label}: {', '.join(names)}"
    title += "".join(f"\n  {line}" for line in expiry.lines(found, time.time()))
    for name, text in (found.get("extras", {}) | found.get("names", {})).items():
        title += f"\n  {name}: {text or 'ready'}"
    heads = "NAME", "IP", "POWER", "LEASE", "BOOT FILES", "BACKENDS UP", "READY"
    parts = title, table([heads, *map(row, found["machines"])]), "\n".join(found["notes"])
    return "\n\n".join(filter(None, parts))
