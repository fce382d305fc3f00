"""The workstation's steps that work from the whole plan."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from importlib.resources import files
from typing import Any

from okd_infra.engine.archive import delivery_script
from okd_infra.errors import UserError
from okd_infra.findings import Finding, as_text, listed
from okd_infra.hypervisors import isos
from okd_infra.live.access import Access
from okd_infra.live.last_result import last_result
from okd_infra.live.ssh import Shell
from okd_infra.onhelper import protocol
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.record import ADOPTION

SNAPSHOT = "clean-install"
_BOOT_SECONDS = 300


def check_hosts(access: Access, given: dict[str, str]) -> object:
    from okd_infra.preflight import checks, unfinished

    last = last_result()
    guarded = unfinished.guard(
        access, given["attempt"], given["serial_key"], last.get("guarded", {})
    )
    return _verdict(checks.before_vms(access)) | {
        "guarded": guarded,
        "predates_marks": last.get("predates_marks", bool(last)),
        "keys": _first_keys(access, last),
        "authorities": access.hypervisor.authorities(),
    }


def _first_keys(access: Access, last: Mapping[str, Any]) -> dict[str, Any]:
    """The stack's key material, which this step keeps until there is a record to hold it."""
    adoption = json.loads(os.environ.get(ADOPTION, "{}"))
    if adoption.get("tag") == access.plan.tag:
        return dict(adoption["keys"])
    if "keys" in last:
        return dict(last["keys"])
    if last:  # an earlier release began this install
        return asdict(KeyMaterial.derived_from(access.private_key, access.plan.zone))
    return asdict(KeyMaterial.generate(access.private_key))


def contact(access: Access, address: str) -> object:
    """Sends the helper no secret, and returns the key to pin."""
    helper = next(helper for helper in access.plan.helpers if str(helper.ip) == address)
    with access.shell(helper) as shell:
        if access.plan.settings.helper.existing:
            shell.run(["sudo", "-n", "python3", "--version"])
        else:
            script = files("okd_infra.onhelper").joinpath("standalone/first_boot.py").read_text()
            shell.run_once_up(_BOOT_SECONDS, ["sudo", "-n", "python3", "-"], script)
        return {"host_key": shell.host_key}


def check_lab(access: Access, _: Any) -> object:
    from okd_infra.preflight import lab_checks

    with access.shell() as shell:
        found = lab_checks.check_lab(access.plan, shell, only_faults=True)
        # These checks guard new nodes. They must not keep a cluster from getting its helper back.
        if any(finding.level == "error" for finding in found) and _has_every_node(access, shell):
            found = [replace(f, level="warning") if f.level == "error" else f for f in found]
    return _verdict(found)


def _has_every_node(access: Access, shell: Shell) -> bool:
    vms = access.hypervisor.vms()
    return all(shell.reaches(n) if n.is_existing else n.name in vms for n in access.plan.nodes)


def upload_isos(access: Access, prepared: Any) -> object:
    return isos.upload(access, prepared.get("isos", {}))


def insert_isos(access: Access, reissue: protocol.Reissue) -> object:
    with access.shell() as shell:
        labels = shell.call(protocol.REISSUE, reissue)
    isos.insert(access, labels)
    return {"at": time.time()}  # a new result, so that the step which removes ISOs runs too


def remove_isos(access: Access, owner_id: str | None) -> object:
    isos.remove(access, owner_id)
    return {}


def snapshot(access: Access, _: Any) -> object:
    """Once: a later one would be of a used cluster. And of all nodes, or it restores no cluster."""
    if done := last_result():
        return done
    nodes = access.plan.control_plane + access.plan.workers
    # Proxmox leaves no disk out, and a rollback would take a claim's data back in time.
    if holders := access.hypervisor.with_claims(nodes):
        message = f"none is taken, because it would hold the claims' disks on {listed(holders)}"
        return _verdict([Finding("snapshot", "warning", message)])
    if unable := access.hypervisor.snapshot(SNAPSHOT, nodes):
        message = f"none is taken, because the storage of {listed(unable)} has no snapshots"
        return _verdict([Finding("snapshot", "warning", message)])
    return _verdict([])


def leave_helper(access: Access, which: dict[str, str]) -> object:
    """A machine that is dead must not block a destroy."""
    address = which["address"]
    helper = next(helper for helper in access.plan.helpers if str(helper.ip) == address)
    try:
        with access.shell(helper) as shell:
            # An earlier release's program would delete the backups.
            shell.run(["sudo", "-n", "python3", "-"], stdin=delivery_script())
            shell.call(protocol.REMOVE, which["owner"])
    except UserError as error:
        print(f"okd-infra's files stay on {address}: {error}", file=sys.stderr)
    return {}


def _verdict(findings: Iterable[Finding]) -> dict[str, Any]:
    notable = [finding for finding in findings if finding.level != "ok"]
    if any(finding.level == "error" for finding in notable):
        raise UserError(as_text(notable))
    return {"warnings": as_text(notable), "at": time.time()}


STEPS: dict[str, Callable[[Access, Any], object]] = {
    "check-hosts": check_hosts,
    "contact": contact,
    "check-lab": check_lab,
    "upload-isos": upload_isos,
    "insert-isos": insert_isos,
    "remove-isos": remove_isos,
    "snapshot": snapshot,
    "leave-helper": leave_helper,
}


def run(name: str, request: Mapping[str, Any]) -> object:
    access = Access.unpacked(request["access"], request["host_keys"])
    return STEPS[name](access, request["argument"])
