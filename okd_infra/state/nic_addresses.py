"""Keeps the addresses of further NICs for the nodes that 0.2.0 deployed."""

from dataclasses import replace
from typing import Any

from okd_infra.plan import History, derive
from okd_infra.state.resolve import StoredPlan, resolve


def with_offsets(history: History, settings: dict[str, Any]) -> History:
    """That release stored no offsets. They follow from the `settings` that it applied."""
    applied = resolve(StoredPlan(settings, history))
    return replace(history, nic_offsets=derive.nic_offsets(applied.settings, history))
