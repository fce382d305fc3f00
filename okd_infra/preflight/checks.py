"""Runs the live checks in order, for `pulumi up` and for `doctor`."""

from concurrent.futures import ThreadPoolExecutor

from okd_infra.errors import UserError
from okd_infra.findings import Finding, blocker
from okd_infra.preflight import dhcp_check
from okd_infra.preflight.drain_check import check_drains
from okd_infra.preflight.lab_checks import check_files, check_lab
from okd_infra.preflight.route_check import check_route
from okd_infra.remote.access import Access


def before_vms(access: Access) -> list[Finding]:
    existing = access.hypervisor.vms()
    before_install = not any(node.name in existing for node in access.plan.control_plane)
    with ThreadPoolExecutor() as threads:
        route = threads.submit(check_route, access, existing)  # it mostly waits for timeouts
        drains = threads.submit(check_drains, access, existing)
        found = access.hypervisor.check(before_install=before_install)
    return [*found, *drains.result(), *route.result()]


def every_check(access: Access) -> list[Finding]:
    try:
        findings = before_vms(access)
    except UserError as error:
        findings = [_failed(access.plan.hardware.section, error)]
    if str(access.plan.helpers[0].ip) not in access.host_keys:
        findings += dhcp_check.before_helper(access.plan)
    absent = access.absent_helpers()
    prober = next((h for h in access.plan.helpers if h not in absent), None)
    for helper in access.plan.helpers:
        if str(helper.ip) not in access.host_keys:
            message = f"{helper.name} is not there yet; pulumi up checks the network from it"
            findings.append(Finding("helper", "ok", message))
            continue
        try:
            with access.shell(helper) as shell:
                if helper == prober:
                    findings += check_lab(access.plan, shell, helper=helper)
                findings += check_files(access.plan, shell)
        except UserError as error:
            findings.append(_failed("route", error))
    return findings


def _failed(check: str, error: UserError) -> Finding:
    message, _, fix = str(error).partition("\n")
    return blocker(check, message, fix.strip())
