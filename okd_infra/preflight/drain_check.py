"""Keeps an update from putting a new VM on a host that is about to reboot."""

from collections.abc import Collection

from okd_infra.findings import Finding, listed
from okd_infra.remote import operation_lock
from okd_infra.remote.access import Access

_CHECK = "drained"


def check_drains(access: Access, existing: Collection[str]) -> list[Finding]:
    datacenter = access.hypervisor.datacenter()
    if not (datacenter and existing) or _CHECK in access.plan.settings.preflight.skip:
        return []
    findings = []
    for host in sorted({host for hosts in datacenter.drains().values() for host in hosts}):
        new = [vm.name for vm in access.plan.vms if vm.host == host and vm.name not in existing]
        fix = f"once {host} is back, run: okd-infra resume-host {host}"
        # `replace` has deleted the old VM by now, and must be able to finish.
        if new and not operation_lock.is_own_update():
            message = f"{host} is drained, and this update would create {listed(new)} on it"
            findings.append(Finding(_CHECK, "error", message, fix))
        else:
            message = f"{host} is drained; an update that changes a stopped VM also starts it"
            findings.append(Finding(_CHECK, "warning", message, fix))
    return findings
