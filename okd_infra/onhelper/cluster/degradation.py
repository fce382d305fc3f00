"""Fails a step that leaves a cluster operator degraded.

A ClusterOperator says Degraded only once a fault has lasted for 2 minutes, and some for 30
(library-go's pkg/operator/status). The operator's own resource shows the fault at once.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..host import notes
from ..host.system import Failure, Progress
from . import health, kube

_BASELINE = "faults-before-extras"
_INTERVAL = 1
_NOTICE_SECONDS = 5  # for an operator to notice a change
_LASTING_SECONDS = 180  # a shorter fault may clear by itself
_TIMEOUT_SECONDS = 1800  # for a roll-out to end


@dataclass(frozen=True)
class _Fault:
    operator: str
    condition: str  # on the operator's own resource; empty for the ClusterOperator's Degraded
    reason: str
    is_rolling_out: bool

    @property
    def key(self) -> str:
        return f"{self.operator}/{self.condition}"


@contextmanager
def failing_on_new_faults(api: kube.Api) -> Iterator[None]:
    """Fails if the block leaves an operator degraded that was healthy before.

    The earlier faults stay recorded until the block succeeds, so that a retry hides no new fault.
    """
    if (before := notes.read(_BASELINE)) is None:
        notes.write(_BASELINE, before := sorted(fault.key for fault in _faults(api)))
    yield
    if faults := _await_persistent_faults(api, set(before)):
        named = {fault.operator: fault.reason for fault in faults}
        lines = [f"Operator {name} is now degraded: {reason}" for name, reason in named.items()]
        advice = "Fix or revert the last edit of the add-ons, certificates or logins"
        raise Failure("\n".join([*lines, f"{advice}, and run pulumi up."]))
    clear_baseline()


def clear_baseline() -> None:
    notes.write(_BASELINE, None)


def _await_persistent_faults(api: kube.Api, before: set[str]) -> list[_Fault]:
    """Watches the operators, and returns the new faults that do not clear by themselves."""
    progress, began = Progress(), time.monotonic()
    since: dict[str, float] = {}
    while True:
        now = time.monotonic()
        is_late = now - began > _TIMEOUT_SECONDS
        try:
            faults = _new_faults(_faults(api), before)
            pools = api.items(kube.MACHINE_CONFIG_POOLS) if faults else []
        except kube.ApiError:  # a new certificate restarts the API servers
            since = {}
            if is_late:
                raise
        else:
            if not faults and now - began >= _NOTICE_SECONDS:
                return []
            nodes_reboot = any(health.problem(pool, {"Updating": False}) for pool in pools)
            stable = [each for each in faults if not (each.is_rolling_out or nodes_reboot)]
            since = {each.key: since.get(each.key, now) for each in stable}
            persistent = [each for each in stable if now - since[each.key] >= _LASTING_SECONDS]
            if persistent or is_late:
                return persistent or faults
            if faults:
                progress.report(f"waiting for operator {faults[0].operator}: {faults[0].reason}")
        time.sleep(_INTERVAL)


def _new_faults(faults: list[_Fault], before: set[str]) -> list[_Fault]:
    """The faults that are not in `before`. Prefers an operator's own conditions to its summary."""
    explained = {fault.operator for fault in faults if fault.condition}
    return [
        fault
        for fault in faults
        if before.isdisjoint((fault.key, f"{fault.operator}/"))
        and (fault.condition or fault.operator not in explained)
    ]


def _faults(api: kube.Api) -> list[_Fault]:
    all_faults = []
    for operator in api.items(f"{kube.CONFIG}/clusteroperators"):
        name = operator["metadata"]["name"]
        is_rolling_out = bool(health.problem(operator, {"Progressing": False}))
        for verdict in (each for each in _conditions(operator) if each["type"] == "Degraded"):
            if verdict["status"] == "True":
                all_faults.append(_Fault(name, "", _reason(verdict), is_rolling_out))
            if verdict.get("message") != "All is well":
                all_faults += [
                    _Fault(name, each["type"], f"{each['type']}: {_reason(each)}", is_rolling_out)
                    for each in _own_conditions(api, operator)
                    if each["type"].endswith("Degraded") and each["status"] == "True"
                ]
    return all_faults


def _own_conditions(api: kube.Api, operator: Any) -> Iterator[Any]:
    for related in operator["status"].get("relatedObjects") or ():
        if (related["group"], related["name"]) == ("operator.openshift.io", "cluster"):
            path = f"/apis/operator.openshift.io/v1/{related['resource']}/cluster"
            yield from _conditions(api.find(path) or {})


def _conditions(resource: Any) -> list[Any]:
    return list(resource.get("status", {}).get("conditions") or ())


def _reason(condition: Any) -> str:
    return " ".join((condition.get("message") or condition.get("reason") or "").split())[:500]
