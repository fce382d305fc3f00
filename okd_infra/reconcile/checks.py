"""The steps before the three phases: `check-hosts`, and `contact` and `check` for each helper."""

import json
import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from importlib.resources import files
from typing import Any

from okd_infra.config.keys import public_half
from okd_infra.engine.last_result import last_result
from okd_infra.errors import UserError
from okd_infra.findings import Finding, as_text, as_warning
from okd_infra.hypervisors.base import Request
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.preflight import checks, lab_checks, others, unfinished
from okd_infra.reconcile import key_rotation
from okd_infra.reconcile.converge import RESIZE
from okd_infra.remote import operation_lock
from okd_infra.remote.access import Access
from okd_infra.remote.archive import delivery_script
from okd_infra.remote.ssh import Shell
from okd_infra.state import migrate
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.record import ADOPTION

_BOOT_SECONDS = 300


def check_hosts(request: Request) -> object:
    """Runs first in every update that has a change. Its result keeps what no record has yet."""
    access = Access.unpacked(request["access"], {})
    last = migrate.upgraded_host_check(last_result(), access.private_key, access.plan.zone)
    if last:  # otherwise there is no helper to ask
        others.refuse_during_operation(operation_lock.other_holder(access))
    guarded = unfinished.guard(
        access, request["attempt"], request["serial_key"], last.get("guarded", {})
    )
    findings: list[Finding] = []

    def check() -> str:
        findings.extend(_warnings_or_raise(checks.before_vms(access)))
        return access.hypervisor.ca_certificates()

    journal, name = Journal(last.get("journal", {})), "checking the hosts"
    journal.run([Task(name, check, [_host_check_inputs(access), request["attempt"]])])
    if not last and ADOPTION not in os.environ:
        others.refuse_helper_in_use(access)
    return {
        # Every phase takes this id, so it also runs when a failed edit is reverted.
        "update_id": secrets.token_hex(8),
        "journal": journal.entries,
        "warnings": as_text(findings),
        "guarded": guarded,
        "predates_marks": last.get("predates_marks", False),
        "keys": _initial_keys(access, last),
        # A helper may have accepted a key in an update that then failed.
        "public_keys": sorted({*last.get("public_keys", []), public_half(access.private_key)}),
        "authorities": journal.result_of(name),
    }


def _host_check_inputs(access: Access) -> object:
    """Lists the settings whose change reruns the host checks. A host fault blocks no other edit."""
    plan, settings = access.plan, access.plan.settings
    return [
        plan.machines,
        [settings.proxmox, settings.libvirt, settings.storage, settings.preflight],
        [plan.cidr, plan.gateway, settings.network.mtu, settings.load_balancer],
        [settings.cluster.version, settings.finish.snapshot, settings.helper.jump_host],
        [access.proxmox_token, access.storage_token],
        settings.helper.jump_host and public_half(access.private_key),  # it must know a new key
    ]


def _initial_keys(access: Access, last: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the stack's key material, which this step keeps until there is a record."""
    adoption = json.loads(os.environ.get(ADOPTION, "{}"))
    if adoption.get("tag") == access.plan.tag:
        return dict(adoption["keys"])
    return dict(last["keys"]) if last else asdict(KeyMaterial.generate(access.private_key))


def contact(request: Request) -> object:
    """Waits for a new helper to boot, and returns its host key. It sends the helper no secret."""
    access = Access.unpacked(request["access"], request["host_keys"])
    with access.shell(access.helper_at(request["argument"])) as shell:
        if access.plan.settings.helper.existing:
            shell.run(["sudo", "-n", "python3", "--version"])
        else:
            script = files("okd_infra.onhelper").joinpath("standalone/first_boot.py").read_text()
            shell.run_once_up(_BOOT_SECONDS, ["sudo", "-n", "python3", "-"], script)
        return {"host_key": shell.host_key}


def check_helper(request: Request) -> object:
    """Makes a helper ready for CONFIGURE, and checks the lab's network from the first one."""
    access, last = Access.unpacked(request["access"], request["host_keys"]), last_result()
    helper = access.helper_at(request["address"])
    keys = key_rotation.authorize(access, helper, last.get("keys", []))
    journal = Journal(last.get("journal", {}))
    on_this_vm = [request["instance"], request["attempt"]]
    findings: list[Finding] = []
    with access.shell(helper) as shell:
        send = partial(_send_program, shell)
        tasks = [Task("sending the helper its program", send, [request["program"], on_this_vm])]
        if helper == access.plan.helpers[0]:
            # Before any download, which would disturb the timing of the disk.
            inputs = [_network_check_inputs(access), on_this_vm]
            check = partial(_check_lab, access, shell, findings)
            tasks.append(Task("checking the network", check, inputs))
        if wanted := request["resize"]:
            resize = partial(access.hypervisor.resize, wanted, journal.result_of(RESIZE) or {})
            tasks.append(Task(RESIZE, resize, wanted))
        journal.run(tasks)
    return {
        "update_id": request["update_id"],
        "journal": journal.entries,
        "warnings": as_text(findings),
        "keys": keys,
    }


def _send_program(shell: Shell) -> None:
    shell.run(["sudo", "-n", "python3", "-"], stdin=delivery_script())


def _network_check_inputs(access: Access) -> object:
    """Lists the settings whose change reruns the network checks."""
    plan, settings, cluster = access.plan, access.plan.settings, access.plan.settings.cluster
    return [
        [(machine.name, machine.ip, machine.mac) for machine in plan.machines],
        [plan.cidr, plan.gateway, settings.network.mtu, settings.network.addressing],
        [settings.dns.mode, settings.dns.servers, plan.upstream_dns, settings.load_balancer],
        [cluster.proxy, cluster.trust_bundle, cluster.image_mirrors, settings.preflight],
        cluster.offline,
    ]


def _check_lab(access: Access, shell: Shell, findings: list[Finding]) -> None:
    found = lab_checks.check_lab(access.plan, shell, only_faults=True)
    # These checks are for new nodes. They must not block a new helper for an existing cluster.
    if any(finding.level == "error" for finding in found) and _has_every_node(access, shell):
        found = [as_warning(finding) for finding in found]
    findings.extend(_warnings_or_raise(found))


def _has_every_node(access: Access, shell: Shell) -> bool:
    vms = access.hypervisor.vms()
    return all(shell.reaches(n) if n.is_existing else n.name in vms for n in access.plan.nodes)


def _warnings_or_raise(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the warnings. Raises if there is an error."""
    notable = [finding for finding in findings if finding.level != "ok"]
    if any(finding.level == "error" for finding in notable):
        raise UserError(as_text(notable))
    return notable
