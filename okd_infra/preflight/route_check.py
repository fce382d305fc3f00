"""Checks the route from the workstation to the helper, as far as possible before it exists."""

import errno
import os
import socket
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

from okd_infra.findings import Finding, waived
from okd_infra.remote.access import Access

_ROUTE_FIX = "add a route, or set helper.jumpHost to a machine that has one"
_GATEWAY_PORTS = (22, 53, 443)
_HOST_ANSWERED = {0, errno.ECONNREFUSED}
_CONNECT_SECONDS = 0.5


def check_route(access: Access, existing: Collection[str]) -> list[Finding]:
    if "route" in access.plan.settings.preflight.skip:
        return [waived("route")]
    found = list(_stale_agent())
    if access.plan.settings.helper.jump_host:
        found += _by_jump_host(access)
    elif not access.plan.hardware.is_nat:  # libvirt adds the route with its NAT network
        found += _direct(access, existing)
    return found or [Finding("route", "ok", f"this machine reaches {access.plan.cidr}")]


def _stale_agent() -> Iterator[Finding]:
    if path := os.environ.get("SSH_AUTH_SOCK"):
        with socket.socket(socket.AF_UNIX) as agent:
            if agent.connect_ex(path):
                message = (
                    "SSH_AUTH_SOCK names an agent that is gone, and Pulumi's SSH fails on that"
                )
                yield Finding("route", "error", message, "run: unset SSH_AUTH_SOCK")


def _by_jump_host(access: Access) -> Iterator[Finding]:
    with access.shell() as shell:
        target = "127.0.0.1" if access.plan.hardware.is_nat else str(access.plan.gateway)
        if error := shell.jump_host_error(target):
            message = f"no login at {access.plan.settings.helper.jump_host}: {error}"
            fix = "check helper.jumpHost, and add the public key of sshPrivateKey there"
            yield Finding("route", "error", message, fix)


def _direct(access: Access, existing: Collection[str]) -> Iterator[Finding]:
    plan = access.plan
    new_helpers = [vm for vm in plan.vms if vm.role == "helper" and vm.name not in existing]
    targets = [*((vm.ip, 22) for vm in new_helpers), *((plan.gateway, p) for p in _GATEWAY_PORTS)]
    with ThreadPoolExecutor(len(targets)) as threads:
        outcomes = list(threads.map(_connect, targets))
    for helper, outcome in zip(new_helpers, outcomes, strict=False):
        if outcome == 0:
            message = f"another machine already has {helper.ip}, the address of {helper.name}"
            yield Finding("route", "error", message, f"change {helper.keys['ip']}")
    if errno.ENETUNREACH in outcomes:
        yield Finding("route", "error", f"this machine has no route to {plan.cidr}", _ROUTE_FIX)
    elif new_helpers and _HOST_ANSWERED.isdisjoint(outcomes):
        message = f"the gateway {plan.gateway} does not answer this machine, so the helper may not"
        yield Finding("route", "warning", message, f"check network.gateway; or {_ROUTE_FIX}")


def _connect(target: tuple[IPv4Address, int]) -> int:
    """Tries a TCP connection, and returns its errno, which is 0 for success."""
    with socket.socket() as connection:
        connection.settimeout(_CONNECT_SECONDS)
        return connection.connect_ex((str(target[0]), target[1]))
