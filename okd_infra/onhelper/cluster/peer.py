"""Decides which of two helpers runs the timers' jobs, and tells each what the other has done.

Each helper renews a Lease of its own, and reads the other's. The first helper is always on duty.
The second is on duty while the first one's Lease is not renewed. No clocks are compared, and a
helper that is cut off from etcd's quorum cannot take a job.
"""

from __future__ import annotations

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone

from .. import alerts, paths
from ..host import notes
from ..host.system import ensure_jobs_folder, locked, read_stored, succeeds, wait_for, write_json
from ..protocol import HEARTBEAT, Heartbeat, LastBackup
from . import kube

MISSED_HEARTBEATS = 4  # two minutes, which is longer than a reboot takes
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_FIRST, _SECOND = "okd-infra-first-helper", "okd-infra-second-helper"
_STATUS = "okd-infra/status"
_CONFIG = paths.CONFIG / f"{HEARTBEAT.name}.json"  # only a lab with two helpers has it
_SEEN = paths.JOBS / "peer.json"
_JOB_LOCK = paths.JOBS / "job.lock"
_JOB_SECONDS = 1800


@dataclass
class Peer:
    """The other helper, as this one last saw it."""

    renewed_at: str | None = None
    missed: int = 0  # heartbeats in a row
    is_busy: bool = False  # with a job
    reported: list[str] = field(default_factory=list)  # the keys of the alerts that it has sent

    @property
    def is_down(self) -> bool:
        return self.missed >= MISSED_HEARTBEATS


def config() -> Heartbeat | None:
    return json.loads(_CONFIG.read_text()) if _CONFIG.exists() else None


def last_seen() -> Peer:
    return Peer(**json.loads(_SEEN.read_text())) if config() and _SEEN.exists() else Peer()


def last_backup() -> LastBackup | None:
    return notes.read("peer-backup") if config() else None


def is_first() -> bool:
    return not (own := config()) or own["is_first"]


def is_on_duty() -> bool:
    return is_first() or last_seen().is_down


def answers_ping(address: str) -> bool:
    return succeeds("ping", "-c", "1", "-w", "2", address)


def heartbeat(own: Heartbeat) -> None:
    """Counts whether the other helper is alive. While the API is down, a ping decides."""
    with _changing() as peer:
        try:
            is_alive = _exchange(own, peer)
        except kube.ApiError:
            is_alive = answers_ping(own["peer_address"])
        peer.missed = 0 if is_alive else peer.missed + 1


def refresh() -> Peer:
    """Exchanges status with the other helper between two heartbeats. Raises if the API is down."""
    if not (own := config()):
        return Peer()
    with _changing() as peer:
        if _exchange(own, peer):
            peer.missed = 0
    return peer


@contextmanager
def job() -> Iterator[bool]:
    """Yields whether this helper should run a job, and keeps the other from starting one.

    Each says that it is busy before it looks at the other, so they cannot both miss each other. The
    second then gives way, and the first waits for a job that the second has already begun.
    """
    if not is_on_duty():
        yield False
        return
    try:
        if is_first():
            with exclusively():
                yield True
        else:
            with _busy():
                yield refresh().is_down
    finally:
        with suppress(kube.ApiError):
            refresh()


@contextmanager
def exclusively() -> Iterator[None]:
    """Waits for the other helper's job to end, for work that this helper must do in any case."""
    with _busy():
        with suppress(kube.ApiError):  # then the other helper cannot start a job either
            wait_for(_is_peer_idle, _JOB_SECONDS, interval=5)
        yield


def _is_peer_idle() -> bool:
    peer = refresh()
    return peer.is_down or not peer.is_busy


def _exchange(own: Heartbeat, peer: Peer) -> bool:
    """Renews this helper's Lease, and reads the other's. Returns whether that was renewed."""
    api = kube.client(own["lab"])
    name, other = (_FIRST, _SECOND) if own["is_first"] else (_SECOND, _FIRST)
    ours = {"is_busy": _is_busy(), "reported": _reported(), "backup": notes.read("backup")}
    api.apply(
        _LEASES,
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "annotations": {_STATUS: json.dumps(ours)}},
            "spec": {"renewTime": f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"},
        },
    )
    if not (lease := api.find(f"{_LEASES}/{other}")):
        return False
    status = json.loads(kube.annotation(lease, _STATUS) or "{}")
    peer.is_busy, peer.reported = bool(status.get("is_busy")), status.get("reported") or []
    with suppress(OSError):  # a full disk must not look like a helper that is down
        notes.write("peer-backup", status.get("backup"))
    before, peer.renewed_at = peer.renewed_at, lease["spec"].get("renewTime")
    return bool(peer.renewed_at != before)


def _reported() -> list[str]:
    memory = alerts.Memory(**read_stored(paths.ALERTS, alerts.FORMAT))
    return sorted(key for key, alert in memory.firing.items() if alert not in memory.unsent)


@contextmanager
def _changing() -> Iterator[Peer]:
    ensure_jobs_folder()
    with locked("peer"):
        yield (peer := last_seen())
        write_json(_SEEN, asdict(peer))


@contextmanager
def _busy() -> Iterator[None]:
    ensure_jobs_folder()
    with _JOB_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def _is_busy() -> bool:
    with _JOB_LOCK.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
