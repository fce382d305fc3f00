"""Checks the health of the cluster's objects by their conditions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

NODE = {"Ready": True}
OPERATOR = {"Available": True, "Degraded": False, "Progressing": False}
VERSION = {"Available": True, "Failing": False, "Progressing": False}
POOL = {"Updated": True, "Degraded": False}


def problem(resource: Any, wanted: Mapping[str, bool]) -> str | None:
    """Describes the first condition that is not as wanted. None if all of them are."""
    conditions = {c["type"]: c for c in resource.get("status", {}).get("conditions") or []}
    for kind, must_hold in wanted.items():
        condition = conditions.get(kind, {})
        if (condition.get("status") == "True") != must_hold:
            message = " ".join(condition.get("message", "").split())[:300]
            return f"{'not ' if must_hold else ''}{kind}{': ' if message else ''}{message}"
    return None


def problems(resources: list[Any], wanted: Mapping[str, bool]) -> dict[str, str | None]:
    return {resource["metadata"]["name"]: problem(resource, wanted) for resource in resources}


def ready(nodes: Mapping[str, Any]) -> set[str]:
    return {name for name, node in nodes.items() if not problem(node, NODE)}


def is_only_short_of_ready_nodes(pool: Any) -> bool:
    """Whether a MachineConfigPool is up to date but for an unready node, such as a cordoned one."""
    status = pool.get("status", {})
    count = status.get("machineCount", 0)
    is_configured = status.get("updatedMachineCount") == count
    is_healthy = not problem(pool, {"Degraded": False})
    return is_configured and is_healthy and status.get("readyMachineCount", 0) < count
