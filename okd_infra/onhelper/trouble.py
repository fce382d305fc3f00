"""Decides what needs a person, for `status --check` and for the helper's own alerts."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import NamedTuple

from . import readiness
from .protocol import Lab, Observation, planned

_HOUR, _DAY, _GIB = 3600, 24 * 3600, 1024**3
# The cluster renews its certificates when a fifth of their lifetime is left: 6 days or more.
_CERTIFICATE_SECONDS = 5 * _DAY
_REBOOT_SECONDS = 15 * 60  # how long a planned reboot may take
_LEAST_FREE_SHARE = 0.1
# While the API is down, trouble of these kinds is unknown. It has not cleared.
KINDS_THAT_NEED_THE_API = "node", "operator", "add-on", "certificate"


class Trouble(NamedTuple):
    kind: str  # install, operator, add-on, or a key of `alerts.RULES`
    subject: str
    message: str

    @property
    def key(self) -> str:
        """Stays the same for as long as this trouble lasts. The message may change."""
        return f"{self.kind}/{self.subject}"


def find(lab: Lab, observed: Observation, now: float, backup_period: int | None) -> list[Trouble]:
    """All that needs a person. `backup_period` is in seconds, or None with no scheduled backups."""
    if not observed.is_installed:
        return [Trouble("install", "cluster", "the install has not finished"), *disk(observed)]
    return [
        *_cluster(observed),
        *_nodes(lab, observed, now),
        *certificates(observed, now),
        *backups(observed, now, backup_period),
        *disk(observed),
    ]


def _cluster(observed: Observation) -> Iterator[Trouble]:
    cluster = observed.cluster
    if cluster.error:
        yield Trouble("api", "cluster", f"the API is down: {cluster.error}")
    not_excused = readiness.unhealthy_apart_from_cordons(cluster)
    for name, text in cluster.degraded.items():
        if name in not_excused:
            yield Trouble("operator", name, f"{name} is {text}")
    for setting, fault in observed.extras.items():
        if fault:
            yield Trouble("add-on", setting, f"{setting}: {fault}")


def _nodes(lab: Lab, observed: Observation, now: float) -> Iterator[Trouble]:
    cluster = observed.cluster
    unready = {} if cluster.error else readiness.missing(lab, cluster)
    for node in planned(lab):
        name, fault = node["name"], unready.get(node["name"])
        # A dead node stays Ready for most of a minute, so its silence counts too.
        if not fault and node["ip"] in observed.answering:
            continue
        since = cluster.rebooting.get(name)
        if since and not (fault and now - since > _REBOOT_SECONDS):
            continue
        state = f"is {fault}" if fault else f"does not answer at {node['ip']}"
        yield Trouble("node", name, f"node {name} {state}")


def certificates(observed: Observation, now: float) -> Iterator[Trouble]:
    for name, expiry in observed.expiries.items():
        # A new cluster's first certificates last a day by design.
        if expiry - now < _CERTIFICATE_SECONDS and observed.age > _DAY:
            date = time.strftime("%Y-%m-%d", time.gmtime(expiry))
            yield Trouble("certificate", name, f"the certificate of {name} expires on {date}")


def backups(observed: Observation, now: float, period: int | None) -> Iterator[Trouble]:
    if not (period and (last := observed.last_backup)):
        return
    if not last["made_at"] or now - last["made_at"] > period + _HOUR:
        yield Trouble("backup", "overdue", "a backup is overdue")
    if last["error"]:
        yield Trouble("backup", "failed", f"the last attempt at a backup failed: {last['error']}")


def disk(observed: Observation) -> Iterator[Trouble]:
    if observed.disk_free < observed.disk_size * _LEAST_FREE_SHARE:
        free = f"{observed.disk_free / _GIB:.1f} of {observed.disk_size / _GIB:.0f} GiB"
        fix = "free some of it, or raise helper.disk"
        yield Trouble("disk", "helper", f"the helper's disk has {free} free; {fix}")
