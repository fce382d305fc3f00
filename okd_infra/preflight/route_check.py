"""Whether the workstation will reach the helper, as far as that shows before the helper exists."""

import errno
import os
import selectors
import socket
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from ipaddress import IPv4Address

from okd_infra.findings import Finding, waived
from okd_infra.live.access import Access

_JUMP = "add a route, or set helper.jumpHost to a machine that has one"
_GATEWAY_PORTS = (22, 53, 443)
_ANSWERS = {0, errno.ECONNREFUSED}
_KNOCK_SECONDS, _NEIGHBOUR_SECONDS = 0.5, 0.1


def check_route(access: Access, existing: Collection[str]) -> list[Finding]:
    if "route" in access.plan.settings.preflight.skip:
        return [waived("route")]
    found = list(_stale_agent())
    if access.plan.settings.helper.jump_host:
        found += _by_jump_host(access)
    elif not access.plan.hardware.is_nat:  # that route comes with the network
        found += _direct(access, existing)
    return found or [Finding("route", "ok", f"this machine reaches {access.plan.cidr}")]


def _stale_agent() -> Iterator[Finding]:
    if (path := os.environ.get("SSH_AUTH_SOCK")) and hasattr(socket, "AF_UNIX"):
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
            fix = "check helper.jumpHost, and add the public half of sshPrivateKey there"
            yield Finding("route", "error", message, fix)


def _direct(access: Access, existing: Collection[str]) -> Iterator[Finding]:
    plan = access.plan
    to_make = [vm for vm in plan.vms if vm.role == "helper" and vm.name not in existing]
    targets = [*((vm.ip, 22) for vm in to_make), *((plan.gateway, p) for p in _GATEWAY_PORTS)]
    outcomes = _knock(targets)
    for helper, outcome in zip(to_make, outcomes, strict=False):
        if outcome == 0:
            message = f"another machine already has {helper.ip}, the address of {helper.name}"
            yield Finding("route", "error", message, f"change {helper.keys['ip']}")
    if errno.ENETUNREACH in outcomes:
        yield Finding("route", "error", f"this machine has no route to {plan.cidr}", _JUMP)
    elif to_make and _ANSWERS.isdisjoint(outcomes):
        message = f"the gateway {plan.gateway} does not answer this machine; the helper may not"
        yield Finding("route", "warning", message, f"check network.gateway; or {_JUMP}")


def _knock(targets: Sequence[tuple[IPv4Address, int]]) -> list[int]:
    """Each connection's errno. Once one is answered, its neighbours get only a moment more."""
    deadline = time.monotonic() + _KNOCK_SECONDS
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in targets]
        outcomes = {}
        for probe, (address, port) in zip(probes, targets, strict=True):
            probe.setblocking(False)
            outcomes[probe] = probe.connect_ex((str(address), port))
        while waiting := [probe for probe in probes if outcomes[probe] == errno.EINPROGRESS]:
            if _ANSWERS.intersection(outcomes.values()):
                deadline = min(deadline, time.monotonic() + _NEIGHBOUR_SECONDS)
            if not (ended := _writable(waiting, deadline - time.monotonic())):
                break
            outcomes |= {one: one.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) for one in ended}
    return list(outcomes.values())


def _writable(probes: Sequence[socket.socket], seconds: float) -> list[socket.socket]:
    with selectors.DefaultSelector() as selector:
        for probe in probes:
            selector.register(probe, selectors.EVENT_WRITE, probe)
        return [key.data for key, _ in selector.select(seconds)]
