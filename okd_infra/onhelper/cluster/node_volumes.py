"""Finds the bound volumes that no pod could use any more once some nodes are gone."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..protocol import Lab, NodeVolumes
from . import drain, kube, owned_nodes


def look_up(api: kube.Api, lab: Lab, leaving: Collection[str]) -> NodeVolumes:
    return without(leaving, owned_nodes.by_name(api, lab), api.items(kube.VOLUMES))


def without(leaving: Collection[str], nodes: Mapping[str, Any], volumes: list[Any]) -> NodeVolumes:
    """Which volumes stay reachable without `leaving` and other nodes that are being removed."""
    staying = [n for name, n in nodes.items() if name not in leaving and not drain.is_leaving(n)]
    result = NodeVolumes(claims={}, reachable=[])
    for volume in filter(kube.is_bound, volumes):
        if any(can_reach(node, volume) for node in staying):
            result["reachable"].append(volume["metadata"]["name"])
            continue
        for name in leaving:
            if name in nodes and can_reach(nodes[name], volume):
                result["claims"].setdefault(name, []).append(kube.pvc_name(volume))
    return result


def can_reach(node: Any, volume: Any) -> bool:
    """Whether the node matches the volume's node affinity, by the scheduler's rules."""
    required = volume["spec"].get("nodeAffinity", {}).get("required")
    return not required or any(_matches(term, node) for term in required["nodeSelectorTerms"])


def _matches(term: Any, node: Any) -> bool:
    labels, fields = node["metadata"].get("labels", {}), {"metadata.name": node["metadata"]["name"]}
    results = [
        *(_holds(rule, labels) for rule in term.get("matchExpressions", ())),
        *(_holds(rule, fields) for rule in term.get("matchFields", ())),
    ]
    return bool(results) and all(results)  # an empty term matches no node


def _holds(rule: Any, labels: Mapping[str, str]) -> bool:
    operator: str = rule["operator"]
    value, values = labels.get(rule["key"]), rule.get("values", [])
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(values[0])
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else difference < 0
