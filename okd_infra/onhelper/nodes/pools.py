"""Waits until the machine config operator has brought an edit to every node."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from .. import machine_configs
from ..cluster import health, kube, node_keys
from ..host.system import Failure, Progress
from ..protocol import EVERY_POOL, NodeSettings

KEYS = "SSH keys"  # stands for a file's path in a Trace
_ANNOTATION = "machineconfiguration.openshift.io/"
_INTERVAL = 1
_NOTICE_SECONDS = 60  # for the operator to act on an edit that may also change nothing
_RENDER_SECONDS = 600  # for it to act on an edit that must change something
_DEGRADED_SECONDS = 20  # a shorter fault may clear by itself
_RECOVERY_SECONDS = 180  # for a pool that was degraded before, which this edit may fix
_GO_ON = "The operator keeps trying, and pulumi up waits again."


class Trace(NamedTuple):
    """A text that a file of the nodes' configuration has, or no longer has, after an edit."""

    path: str
    text: str
    is_present: bool


class Rollout:
    """Follows one edit. Create it first: until the operator acts, a pool still looks up to date."""

    def __init__(self, api: kube.Api, request: NodeSettings) -> None:
        self._api, self._request = api, request
        pools = api.items(kube.MACHINE_CONFIG_POOLS)
        self._targets_before = {_name(pool): _target(pool) for pool in pools}
        self._degraded_before = {_name(pool) for pool in pools if _fault(pool)}
        self._files: dict[str, dict[str, str]] = {}
        self._since: dict[str, float] = {}
        self._began = 0.0

    def finish(self, roles: Collection[str], traces: Collection[Trace]) -> None:
        """Waits for the pools. Those of these `roles` are expected to get a new configuration."""
        progress, status = Progress(), ""
        self._began = changed_at = time.monotonic()
        while True:
            try:
                pools = self._api.items(kube.MACHINE_CONFIG_POOLS)
                nodes = self._api.items(kube.NODES)
                lines = (self._status(pool, nodes, roles, traces) for pool in pools)
                if not (latest := "; ".join(filter(None, lines))):
                    return
                if latest != status:
                    status, changed_at = latest, time.monotonic()
                progress.report(status)
            except kube.ApiError:  # a control-plane node is rebooting
                self._since.clear()
                progress.report("waiting for the API")
            if time.monotonic() - changed_at > self._request["timeout"]:
                raise Failure(
                    f"The nodes made no progress for cluster.installTimeout: {status}.\n"
                    "Start a node that is off, or see which PodDisruptionBudget blocks its drain. "
                    f"{_GO_ON}"
                )
            time.sleep(_INTERVAL)

    def _status(
        self, pool: Any, nodes: list[Any], roles: Collection[str], traces: Collection[Trace]
    ) -> str:
        """What this pool still has to do, or an empty text. Fails if it will not get there."""
        name, status = _name(pool), pool.get("status", {})
        patience = _RECOVERY_SECONDS if name in self._degraded_before else _DEGRADED_SECONDS
        if self._has_lasted(f"{name} degraded", bool(fault := _fault(pool)), patience):
            raise Failure(
                f"The machine config pool {name} is degraded: {fault}\n"
                "Fix that or revert the edit, and run pulumi up."
            )
        if fault:
            return f"pool {name} is degraded"
        is_seen = status.get("observedGeneration", 0) >= pool["metadata"]["generation"]
        if not (self._is_rendered(pool, roles, traces) and is_seen):
            return f"pool {name}: waiting for its new configuration"
        updated, count = status.get("updatedMachineCount", 0), status.get("machineCount", 0)
        if updated == count:
            return ""
        if pool["spec"].get("paused"):
            raise Failure(
                f"The machine config pool {name} is paused, so its nodes keep their settings. "
                f"Set its spec.paused to false, and run pulumi up."
            )
        members = [node for node in nodes if _is_member(node, name)]
        busy = [f"{_name(node)} {work}" for node in members if (work := _work(node))]
        blocking = [] if busy else [text for node in members if (text := _unavailability(node))]
        if self._has_lasted(f"{name} blocked", bool(blocking), self._request["drain_timeout"]):
            raise Failure(
                f"The machine config pool {name} updates no node while {' and '.join(blocking)}. "
                f"Start, uncordon or replace that node. {_GO_ON}"
            )
        return ", ".join([f"pool {name}: {updated} of {count} nodes updated", *busy, *blocking])

    def _is_rendered(self, pool: Any, roles: Collection[str], traces: Collection[Trace]) -> bool:
        name, target, elapsed = _name(pool), _target(pool), time.monotonic() - self._began
        files = self._files_of(target) if traces else {}
        # Some releases bring a file to the nodes by another way.
        unmet = [t for t in traces if t.path in files and (t.text in files[t.path]) != t.is_present]
        if missing := sorted({trace.path for trace in unmet if trace.is_present}):
            if elapsed > _RENDER_SECONDS:
                raise Failure(
                    f"The configuration of the pool {name} still lacks the edit of "
                    f"{', '.join(missing)}. A MachineConfig may override that file; otherwise "
                    "see the operators network and machine-config in okd-infra status."
                )
            return False
        # A custom pool inherits the workers' configuration.
        base_role = "master" if name == "master" else "worker"
        is_affected = not {EVERY_POOL, name, base_role}.isdisjoint(roles)
        is_unchanged = is_affected and target == self._targets_before.get(name)
        # Another object may hold what we have removed, and a new manifest may change no file.
        return not (unmet or is_unchanged) or elapsed > _NOTICE_SECONDS

    def _files_of(self, target: str) -> dict[str, str]:
        if target not in self._files:
            config = self._api.get(f"{kube.MACHINE_CONFIGS}/{target}")
            texts = machine_configs.file_texts(config["spec"])
            self._files[target] = texts | {KEYS: node_keys.keys_in(config)}
        return self._files[target]

    def _has_lasted(self, key: str, holds: bool, seconds: float) -> bool:
        now = time.monotonic()
        since = self._since[key] = self._since.get(key, now) if holds else now
        return holds and now - since > seconds


def _name(resource: Any) -> str:
    return str(resource["metadata"]["name"])


def _target(pool: Any) -> str:
    return str(pool["spec"].get("configuration", {}).get("name", ""))


def _fault(pool: Any) -> str | None:
    """Why the pool is degraded. The two specific conditions come first, as they give a reason."""
    return health.problem(pool, {"RenderDegraded": False, "NodeDegraded": False, "Degraded": False})


def _is_member(node: Any, pool: str) -> bool:
    config = kube.annotation(node, f"{_ANNOTATION}desiredConfig") or ""
    return config.rpartition("-")[0] == f"rendered-{pool}"


def _work(node: Any) -> str:
    def differs(one: str, other: str) -> bool:
        first, second = (kube.annotation(node, _ANNOTATION + key) for key in (one, other))
        return first != second

    if not differs("currentConfig", "desiredConfig"):
        return ""
    if health.problem(node, health.NODE):
        return "is not Ready"
    return "is draining" if differs("desiredDrain", "lastAppliedDrain") else "is updating"


def _unavailability(node: Any) -> str:
    if health.problem(node, health.NODE):
        return f"{_name(node)} is not Ready"
    return f"{_name(node)} is cordoned" if node["spec"].get("unschedulable") else ""
