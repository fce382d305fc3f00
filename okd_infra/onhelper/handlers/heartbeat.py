"""The task that a timer runs every 30 seconds on each of two helpers."""

from __future__ import annotations

from contextlib import suppress

from ..addons import certificates
from ..cluster import kube, peer
from ..host import state
from ..host.system import say, succeeds
from ..protocol import BACK_UP, HEARTBEAT, RENEW, SYNC_GROUPS, Heartbeat


@HEARTBEAT.handled_by
def heartbeat(request: Heartbeat) -> None:
    if not state.load().is_installed:
        return
    was_on_duty = peer.is_on_duty()
    peer.heartbeat(request)
    if peer.is_on_duty() and not was_on_duty:
        say("the first helper is down, so this one runs the timers' jobs")
        # One may have been due since that helper went down. A lab need not have each of them.
        for rpc in (BACK_UP, RENEW, SYNC_GROUPS):
            succeeds("systemctl", "start", "--no-block", f"okd-infra-{rpc.name}.service")
    with suppress(kube.ApiError):  # the other helper may have renewed it
        certificates.serve_published(kube.client(request["lab"]))
