"""The service that looks for trouble every few seconds, and reports it to `alertsWebhook`.

Each kind of trouble has one reporter. The first helper watches the cluster, and the second does
while the first is down. An alert is ended by the helper that sent it. Each helper also watches
itself and the other helper.
"""

from __future__ import annotations

import math
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from .. import alerts, paths, trouble
from ..cluster import alertmanager, backups, kube, peer, vitals
from ..host import notes, planned_work, security_updates, state
from ..host.outbox import Outbox
from ..host.system import Failure
from ..protocol import (
    HAPROXY_STATUS_PORT,
    ROUTE_NOTE,
    SECURITY_UPDATES_NOTE,
    WATCH,
    ClusterView,
    Lab,
    Observation,
    Watch,
    control_plane,
)
from ..trouble import Trouble

_PERIOD_SECONDS = 10
_OUTAGES = {"api", "node", "helper"}  # the kinds of trouble that planned work causes
_OF_CLUSTER = {"api", "node", "backup", "certificate"}  # the kinds that either helper may report
_REBOOT_SECONDS = 15 * 60
_BACK_SECONDS = 10 * 60  # a stop ends without `okd-infra start` once the API answers for so long
_RETRY_SECONDS = 3600  # covers two runs of a timer that failed, which is retried every half hour
_LONE_API_SECONDS = 180  # the only API server is away at each of its roll-outs
_DISK_CLEARS_AT = 0.12  # above the share that raises the alert, so that it does not flap


@WATCH.handled_by
def watch(request: Watch) -> None:
    """Ends when a new program is delivered, which systemd then starts."""
    watcher, program = Watcher(request), paths.PROGRAM.resolve()
    while paths.PROGRAM.resolve() == program:
        began = time.monotonic()
        watcher.check()
        time.sleep(max(1, began + _PERIOD_SECONDS - time.monotonic()))


class Watcher:
    def __init__(self, request: Watch) -> None:
        assert request["webhook"]
        self._request, lab = request, request["lab"]
        self._outbox = Outbox(request["webhook"], request["web"])
        self._memory = self._outbox.memory
        holds = {"updates": _RETRY_SECONDS}
        if len(control_plane(lab)) == 1:
            holds["api"] = _LONE_API_SECONDS
        labels = {"cluster": lab["zone"], "helper": request["helper"]}
        self._tracker = alerts.Tracker(self._memory, labels, holds)
        self._rebooting: dict[str, float] = {}
        self._api_seen_at = -math.inf
        self._back_since = time.monotonic()
        self._ended_for_peer: set[str] = set()  # alerts that the peer cannot end while it is down

    def check(self) -> None:
        saved = state.load()
        if saved.is_installed or not self._request["watches_cluster"]:
            # Before and after, since a command may begin or end while a check waits for a node.
            is_busy = planned_work.is_command_running()
            is_on_duty = self._request["watches_cluster"] or peer.last_seen().is_down
            must_end_alerts = any(alerts.kind_of(key) in _OF_CLUSTER for key in self._memory.firing)
            watches_cluster = saved.is_installed and (is_on_duty or must_end_alerts)
            observed = self._observe(saved, watches_cluster=watches_cluster)
            found = list(self._of_helpers(observed))
            if watches_cluster:
                found += self._ours(list(self._of_cluster(observed, saved)), is_on_duty=is_on_duty)
            is_busy = is_busy or planned_work.is_command_running()
            muted = self._muted_kinds(found, is_busy=is_busy)
            drained = _keys_of_drained_machines()
            unknown = [
                key
                for key in self._memory.firing
                if alerts.kind_of(key) in muted or key in drained or _is_unknown(key, observed)
            ]
            wanted = [each for each in found if each.kind not in muted and each.key not in drained]
            self._tracker.update(wanted, unknown, time.time(), time.monotonic())
            self._outbox.flush()
            if self._request["watches_cluster"] and not observed.cluster.error:
                self._keep_route()

    def _observe(self, saved: state.State, *, watches_cluster: bool) -> Observation:
        disk = shutil.disk_usage(paths.HOME)
        observed = Observation(
            is_prepared=True,
            has_expired=False,
            is_bootstrapped=True,
            is_installed=True,
            leases={},
            fetches={},
            answering=[],
            backends={},
            cluster=ClusterView(),
            disk_size=disk.total,
            disk_free=disk.free,
        )
        if watches_cluster:
            vitals.add_to(observed, kube.client(self._request["lab"]), self._members(saved))
            if not observed.cluster.error:
                self._rebooting, self._api_seen_at = observed.cluster.rebooting, time.monotonic()
            elif time.monotonic() - self._api_seen_at < _REBOOT_SECONDS:
                observed.cluster.rebooting = self._rebooting  # a single node takes the API with it
        return observed

    def _members(self, saved: state.State) -> Lab:
        """The lab without the nodes that an update is still installing."""
        lab = self._request["lab"]
        return {**lab, "nodes": [n for n in lab["nodes"] if n["name"] in (saved.members or ())]}

    def _ours(self, found: list[Trouble], *, is_on_duty: bool) -> list[Trouble]:
        """The trouble that this helper has reported, or should report since the other has not."""
        new = {each.key for each in found if each.kind in _OF_CLUSTER} - self._memory.firing.keys()
        if new and is_on_duty and not any(each.kind == "api" for each in found):
            with suppress(kube.ApiError, OSError):  # after a boot, the peer's state is unknown
                peer.refresh()
        other = peer.last_seen()
        ended = set(other.reported) - {each.key for each in found}
        self._ended_for_peer = self._ended_for_peer | ended if other.is_down else set()
        theirs = new & set(other.reported) - self._ended_for_peer if is_on_duty else new
        return [each for each in found if each.key not in theirs]

    def _of_cluster(self, observed: Observation, saved: state.State) -> Iterator[Trouble]:
        # No backup is due before an update has made the first one on this helper.
        is_set_up = saved.finished.get("backup") not in (None, backups.TURNED_OFF, "unknown")
        period = self._request["backup_period"] if is_set_up else None
        servers = {node["name"] for node in control_plane(self._request["lab"])}
        is_api_excused = len(servers) == 1 and servers <= observed.cluster.rebooting.keys()
        for each in trouble.find(self._members(saved), observed, time.time(), period):
            if not (each.kind == "api" and is_api_excused):
                yield each

    def _of_helpers(self, observed: Observation) -> Iterator[Trouble]:
        name, known = self._request["helper"], self._memory.known_peers
        yield from trouble.disk(observed)
        if error := notes.read(SECURITY_UPDATES_NOTE):
            yield Trouble("updates", name, f"{name}: {error}")
        if reason := security_updates.reboot_reason():
            yield Trouble("reboot", name, f"{name} needs a restart: {reason}")
        known[:] = [other for other in known if other in self._request["peers"]]
        pings = self._request.get("pings_peers")
        for other, address in self._request["peers"].items():
            if peer.answers_ping(address) if pings else _haproxy_answers(address):
                known[:] = sorted({*known, other})
            elif other in known:  # otherwise it is still being set up
                silent = other if pings else f"HAProxy on {other}"
                yield Trouble("helper", other, f"{silent} does not answer at {address}")

    def _muted_kinds(self, found: list[Trouble], *, is_busy: bool) -> set[str]:
        is_stopped = planned_work.is_stopped()
        if not is_stopped or is_busy or any(each.kind in ("api", "helper") for each in found):
            self._back_since = time.monotonic()
        elif time.monotonic() - self._back_since > _BACK_SECONDS:
            with suppress(OSError):
                planned_work.set_stopped(False)
        muted = set(_OUTAGES) if is_busy or is_stopped else set()
        # The backup that was missed during a stop fails until the cluster is back.
        if is_stopped or 0 <= time.time() - planned_work.started_at() < _RETRY_SECONDS:
            muted.add("backup")
        return muted

    def _keep_route(self) -> None:
        """Follows other people's edits of Alertmanager's routes, and puts ours back."""
        problem = None
        if alertmanager.is_recorded(self._request["webhook"]):
            try:
                alertmanager.reconcile(kube.client(self._request["lab"]), self._request)
            except kube.ApiError:
                return
            except Failure as error:
                problem = str(error).partition("\n")[0]
        with suppress(OSError):
            notes.write(ROUTE_NOTE, problem)


def _keys_of_drained_machines() -> set[str]:
    return {f"{kind}/{name}" for kind in _OUTAGES for name in planned_work.drained_machines()}


def _is_unknown(key: str, observed: Observation) -> bool:
    """Whether trouble that was not found again may still be there."""
    kind, _, subject = key.partition("/")
    if observed.cluster.error and kind in ("api", *trouble.KINDS_THAT_NEED_THE_API):
        return True
    return {
        "node": subject in observed.cluster.rebooting,
        "certificate": subject not in observed.expiries,
        "disk": observed.disk_free < observed.disk_size * _DISK_CLEARS_AT,
    }.get(kind, False)


def _haproxy_answers(address: str) -> bool:
    with suppress(OSError), socket.create_connection((address, HAPROXY_STATUS_PORT), timeout=2):
        return True
    return False
