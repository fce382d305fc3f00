"""Moves daemons to the programs and libraries that an update has installed, with no outage."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..protocol import SecurityUpdates
from . import dns_queue, transaction
from .system import Failure, has_address, locked, run, say, wait_for

_PROCESSES = Path("/proc")
_NGINX_PID = Path("/run/nginx.pid")
_REPLACED_CODE = re.compile(r" r-xp .* /(usr|lib|lib64|bin|sbin)/.* \(deleted\)$", re.MULTILINE)
# Restarting these ends no session and loses no request.
_HARMLESS = ("ssh", "sshd", "chrony", "chronyd", "qemu-guest-agent")
_START_SECONDS = 20


def renew_outdated(request: SecurityUpdates) -> list[str]:
    """Renews the daemons that run replaced code. Returns those that must wait for a reboot."""
    ways: dict[str, Callable[[int], object]] = {
        # HAProxy's master process executes the new program, and passes its sockets on.
        "haproxy": lambda _: run("systemctl", "reload", "haproxy"),
        "dnsmasq": lambda _: _restart_dnsmasq(request["dns_addresses"]),
        "nginx": _replace_nginx,
    }
    shared = request["shared_address"]
    run("systemctl", "daemon-reload")
    left = ["systemd"] if _runs_replaced_code(1) else []
    with locked(transaction.DAEMONS):
        services = {s["unit"]: s for s in transaction.Ledger.load(transaction.DAEMONS).services}
        for unit, pid in _outdated().items():
            is_standby = unit == "keepalived" and not (shared and has_address(shared))
            if not (unit in _HARMLESS or (unit in services and (unit in ways or is_standby))):
                left.append(unit)
                continue
            say(f"renewing {unit}")
            # If the new version refuses its configuration, the old process keeps serving.
            for file in services[unit]["files"] if unit in services else ():
                if file["checker"]:
                    run(*file["checker"], file["path"])
            if unit in ways:
                ways[unit](pid)
            else:
                run("systemctl", "try-restart", unit)
    return left


def _outdated() -> dict[str, int]:
    """The services that run replaced code, each with its main process. Our own are left out."""
    found = {}
    for block in run("systemctl", "show", "--property=Id,MainPID", "*.service").split("\n\n"):
        fields = dict(re.findall(r"^(\w+)=(.*)$", block, re.MULTILINE))
        unit, pid = fields.get("Id", "").removesuffix(".service"), int(fields.get("MainPID", 0))
        if pid and not unit.startswith(("okd-infra-", "user@")) and _runs_replaced_code(pid):
            found[unit] = pid
    return dict(sorted(found.items()))


def _runs_replaced_code(pid: int) -> bool:
    with suppress(OSError):
        return bool(_REPLACED_CODE.search((_PROCESSES / f"{pid}/maps").read_text(errors="replace")))
    return False


def _restart_dnsmasq(addresses: list[str]) -> None:
    with dns_queue.holding(addresses):
        run("systemctl", "restart", "dnsmasq")


def _replace_nginx(old: int) -> None:
    """Uses nginx's own upgrade: a new master takes the sockets, and the old one finishes."""

    def has_successor() -> bool:
        with suppress(OSError, ValueError):
            return int(_NGINX_PID.read_text()) != old
        return False

    os.kill(old, signal.SIGUSR2)
    if not wait_for(has_successor, _START_SECONDS, 0.05):
        raise Failure("The new nginx does not start. The old one keeps serving.")
    os.kill(old, signal.SIGQUIT)
