"""Turns trouble into alerts: one when it begins and one when it ends, in Alertmanager's format."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from .trouble import Trouble

RECEIVER = "okd-infra"
FORMAT = 1
# Three checks in a row must agree, so one lost packet or an etcd election is not an alert.
_HOLD_SECONDS = 15
_MOST_UNSENT = 1000
_LONGEST_DESCRIPTION = 1000
_NO_END = "0001-01-01T00:00:00Z"  # Go's zero time, which Alertmanager sends for a firing alert


class Rule(NamedTuple):
    name: str
    severity: str
    summary: str


# By the kind of trouble. The cluster's own alerts cover the other kinds, such as operators.
RULES = {
    "api": Rule("OkdInfraApiDown", "critical", "The cluster's API is down"),
    "node": Rule("OkdInfraNodeDown", "critical", "A node is down"),
    "helper": Rule("OkdInfraHelperDown", "critical", "A helper is down"),
    "backup": Rule("OkdInfraBackupMissing", "warning", "A backup failed or is overdue"),
    "certificate": Rule("OkdInfraCertificateExpiring", "warning", "A certificate expires soon"),
    "disk": Rule("OkdInfraDiskFilling", "warning", "A helper's disk is nearly full"),
    "updates": Rule("OkdInfraUpdatesFailing", "warning", "A helper's security updates fail"),
    "reboot": Rule("OkdInfraRebootDue", "info", "A helper's updates wait for a restart"),
    "test": Rule("OkdInfraTest", "info", "Alerts arrive here"),
}


class Alert(TypedDict):
    status: str
    labels: dict[str, str]
    annotations: dict[str, str]
    startsAt: str
    endsAt: str
    generatorURL: str
    fingerprint: str


@dataclass
class Memory:
    """What a helper keeps on its disk, so that a reboot neither loses nor repeats an alert."""

    format: int = FORMAT
    firing: dict[str, Alert] = field(default_factory=dict)  # by the trouble's key
    unsent: list[Alert] = field(default_factory=list)  # the oldest first
    known_peers: list[str] = field(default_factory=list)  # helpers that have ever answered


class Tracker:
    """Compares each check's trouble with the alerts that fire, and queues what has changed."""

    def __init__(self, memory: Memory, labels: Mapping[str, str], holds: Mapping[str, int]) -> None:
        """`holds` has the seconds that trouble must last, for kinds that need longer than most."""
        self._memory, self._labels, self._holds = memory, labels, holds
        self._differs_since: dict[str, float] = {}

    def update(
        self, troubles: Iterable[Trouble], unknown: Collection[str], now: float, monotonic: float
    ) -> None:
        """The alerts whose keys are in `unknown` could not be checked, so they do not end."""
        firing, unsent = self._memory.firing, self._memory.unsent
        found = {each.key: each for each in troubles if each.kind in RULES}
        differing = (found.keys() - firing.keys()) | (firing.keys() - found.keys() - set(unknown))
        self._differs_since = {key: self._differs_since.get(key, monotonic) for key in differing}
        for key, since in sorted(self._differs_since.items()):
            hold = self._holds.get(found[key].kind) if key in found else None
            if monotonic - since < (hold or _HOLD_SECONDS):
                continue
            del self._differs_since[key]
            if key in found:
                firing[key] = begun(found[key], self._labels, now - (monotonic - since))
                unsent.append(firing[key])
            else:
                unsent.append(ended(firing.pop(key), now))
        del unsent[:-_MOST_UNSENT]


def kind_of(key: str) -> str:
    return key.partition("/")[0]


def begun(trouble: Trouble, labels: Mapping[str, str], at: float) -> Alert:
    name, severity, summary = RULES[trouble.kind]
    every = {"alertname": name, "severity": severity, "subject": trouble.subject, **labels}
    return Alert(
        status="firing",
        labels=every,
        annotations={"summary": summary, "description": trouble.message[:_LONGEST_DESCRIPTION]},
        startsAt=_timestamp(at),
        endsAt=_NO_END,
        generatorURL="",
        fingerprint=hashlib.sha256(json.dumps(every, sort_keys=True).encode()).hexdigest()[:16],
    )


def ended(alert: Alert, at: float) -> Alert:
    return {**alert, "status": "resolved", "endsAt": _timestamp(at)}


def message(alert: Alert) -> dict[str, Any]:
    """Version 4 of Alertmanager's webhook message, for a group of one alert."""
    labels = alert["labels"]
    pairs = ", ".join(f"{name}={json.dumps(value)}" for name, value in sorted(labels.items()))
    return {
        "version": "4",
        "groupKey": f"{{}}:{{{pairs}}}",
        "truncatedAlerts": 0,
        "status": alert["status"],
        "receiver": RECEIVER,
        "groupLabels": labels,
        "commonLabels": labels,
        "commonAnnotations": alert["annotations"],
        "externalURL": "",
        "alerts": [alert],
    }


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
