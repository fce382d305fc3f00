"""Moves new connections away from a node or a helper that is about to go down."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .. import paths
from ..cluster import observation
from ..host.system import has_address, run, running, succeeds
from ..protocol import DISABLE_BACKENDS, FAIL_OVER, DisableBackends

_SOCKET = paths.HOME.parent / "haproxy/stats"
_RESET_UNIT = "okd-infra-readmit"
_TABLE = "inet okd_infra"
_SHORT_REQUEST_SECONDS = 0.4
_TAKEOVER_SECONDS = 0.5


@DISABLE_BACKENDS.handled_by
def disable_backends(request: DisableBackends) -> None:
    """Takes exactly these nodes out of the load balancer. Their health checks continue."""
    succeeds("systemctl", "stop", f"{_RESET_UNIT}.timer")
    if not running("haproxy"):
        return
    if request["nodes"]:
        # In case the workstation never returns, schedule a reload, which resets these states.
        delay = f"--on-active={request['seconds']}"
        reload = "systemctl", "try-reload-or-restart", "haproxy"
        run("systemd-run", "--quiet", "--collect", f"--unit={_RESET_UNIT}", delay, *reload)
    for server, states in observation.backends().items():
        wanted = "drain" if server in request["nodes"] else "ready"
        for backend, state in states.items():
            if wanted == "drain" or state != "UP":
                _send_to_haproxy(f"set server {backend}/{server} state {wanted}")
    if request["nodes"]:
        time.sleep(_SHORT_REQUEST_SECONDS)


def _send_to_haproxy(command: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(str(_SOCKET))
        connection.sendall(f"{command}\n".encode())
        connection.recv(4096)


@FAIL_OVER.handled_by
def fail_over(address: str) -> None:
    """Fails the shared address over to the other helper. If that is down, the address returns."""
    if not has_address(address):
        return
    with _failing_over(address):
        time.sleep(_SHORT_REQUEST_SECONDS)
        run("systemctl", "stop", "keepalived")
        time.sleep(_TAKEOVER_SECONDS)
    run("systemctl", "start", "keepalived")


@contextmanager
def _failing_over(address: str) -> Iterator[None]:
    """Covers the moment in which no helper has the address.

    New connections are dropped: their clients retry after a second, and reach the other helper.
    A DNS client would wait five seconds, so this helper goes on answering the queries that it gets.
    """
    drop = f"ip daddr {address} tcp flags & (syn | ack) == syn drop"
    answer = f"ip daddr {address} udp dport 53 redirect"
    chains = (
        f"chain hold {{ type filter hook input priority -10; {drop}; }}; "
        f"chain dns {{ type nat hook prerouting priority -100; {answer}; }}"
    )
    run("nft", f"table {_TABLE} {{ {chains}; }}")
    try:
        yield
    finally:
        run("nft", f"delete table {_TABLE}")
