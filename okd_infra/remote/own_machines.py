"""Powers off and reboots the user's own machines, over SSH."""

import time
from collections.abc import Callable
from contextlib import suppress

from okd_infra.errors import UserError
from okd_infra.plan import Machine
from okd_infra.remote.ssh import Shell, Unreachable

_TIMEOUT_SECONDS = 1200  # a server's firmware can be slow to boot


def power_off(shell: Shell, node: Machine) -> None:
    _systemctl(shell, node, "poweroff")
    _wait_until(node, lambda: not shell.reaches(node), "is still on", "power it off")


def reboot(shell: Shell, node: Machine) -> None:
    if not (before := _boot_id(shell, node)):
        raise UserError(
            f"{node.name} does not answer\n  restart it by hand, and run okd-infra start"
        )
    _systemctl(shell, node, "reboot")
    fix = "look at its console, and run okd-infra start"
    _wait_until(node, lambda: _boot_id(shell, node) not in (before, None), "has not come back", fix)


def _systemctl(shell: Shell, node: Machine, action: str) -> None:
    with suppress(Unreachable):  # it was off already, or went down before it answered
        shell.run(["sudo", "systemctl", action], node=node)


def _boot_id(shell: Shell, node: Machine) -> str | None:
    try:
        return shell.run(["cat", "/proc/sys/kernel/random/boot_id"], node=node)
    except Unreachable:
        return None


def _wait_until(node: Machine, is_done: Callable[[], bool], fault: str, fix: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise UserError(f"{node.name} {fault}\n  {fix}")
        time.sleep(1)
