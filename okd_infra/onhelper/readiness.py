"""Defines when a cluster is ready, as named conditions in the order that an install meets them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .protocol import ClusterView, Lab, Observation, planned


class Condition(NamedTuple):
    name: str
    phase: str  # the install's phase, while this is the first condition that fails
    faults: dict[str, str]  # the reason, by the name of the unhealthy object


def conditions(lab: Lab, cluster: ClusterView, *, is_installed: bool) -> list[Condition]:
    """Evaluates the conditions. If the API is down, the others are unknown and are left out."""
    if cluster.error:
        phase = "API down" if is_installed else "bootstrap" if cluster.is_bootstrapped else "boot"
        return [Condition("api", phase, {"API": cluster.error})]
    bootstrap = {} if cluster.is_bootstrapped else {"bootstrap": "not complete"}
    return [
        Condition("api", "boot", {}),
        Condition("bootstrap", "bootstrap", bootstrap),
        Condition("nodes", "nodes", missing(lab, cluster)),
        Condition("certificates", "nodes", uncertified(cluster)),
        Condition("operators", "operators", _faults(cluster.operators)),
        Condition("rollouts", "operators", _faults(cluster.rollouts)),
    ]


def phase(evaluated: list[Condition]) -> str:
    return next((condition.phase for condition in evaluated if condition.faults), "ready")


def phase_of(lab: Lab, observed: Observation) -> str:
    evaluated = conditions(lab, observed.cluster, is_installed=observed.is_installed)
    return phase(evaluated) if observed.is_prepared else "prepare"


def missing(lab: Lab, cluster: ClusterView) -> dict[str, str]:
    return _faults({n["name"]: cluster.nodes.get(n["name"], "absent") for n in planned(lab)})


def uncertified(cluster: ClusterView) -> dict[str, str]:
    unserved = dict.fromkeys(cluster.unserved, "without a serving certificate")
    return unserved | dict.fromkeys(cluster.approvable, "waiting for approval")


def unhealthy(cluster: ClusterView) -> dict[str, str]:
    operators = {f"operator {name}": text for name, text in cluster.operators.items()}
    return _faults(operators | cluster.rollouts)


def unhealthy_apart_from_cordons(cluster: ClusterView) -> dict[str, str]:
    """The faults to wait for. Leaves out those caused by a node that the user has cordoned."""
    excused = {f"machine config pool {name}" for name in cluster.held_pools}
    if "master" in cluster.held_pools:  # its operator waits for that pool, and then degrades
        excused |= {"operator machine-config", "cluster version"}
    return {name: text for name, text in unhealthy(cluster).items() if name not in excused}


def counts(lab: Lab, cluster: ClusterView) -> str:
    if cluster.error:
        return "waiting for the API"
    wanted, operators = len(planned(lab)), list(cluster.operators.values())
    ready = wanted - len(missing(lab, cluster))
    return f"nodes {ready}/{wanted}, operators {operators.count(None)}/{len(operators)}"


def _faults(problems: Mapping[str, str | None]) -> dict[str, str]:
    return {name: text for name, text in problems.items() if text}
