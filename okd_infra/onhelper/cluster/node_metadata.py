"""Applies the plan's labels, taints and annotations to a Node, and removes only our own.

A new Node is not Ready until its network runs, so it gets them before any ordinary pod.
"""

from __future__ import annotations

import json
from typing import Any

from ..protocol import NodeMetadata
from . import kube, owned_nodes

_APPLIED = "okd-infra/dress"  # an annotation: the NodeMetadata that was last applied
_NONE = NodeMetadata(labels={}, annotations={}, taints=[])


def apply(api: kube.Api, node: Any, wanted: NodeMetadata | None) -> None:
    if change := difference(node, wanted):
        api.patch(owned_nodes.path(node), change)


def difference(node: Any, wanted: NodeMetadata | None) -> dict[str, Any] | None:
    """The merge patch for a Node, or None. Manual edits stay until the plan changes."""
    stored = kube.annotation(node, _APPLIED)
    applied, new = json.loads(stored) if stored else _NONE, wanted or _NONE
    if applied == new:
        return None
    ours = {(taint["key"], taint["effect"]) for taint in (*applied["taints"], *new["taints"])}
    others = [t for t in node["spec"].get("taints", ()) if (t["key"], t["effect"]) not in ours]
    record = {_APPLIED: json.dumps(wanted, sort_keys=True) if wanted else None}
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],  # the patch replaces all taints
        "labels": {**dict.fromkeys(applied["labels"]), **new["labels"]},
        "annotations": {**dict.fromkeys(applied["annotations"]), **new["annotations"], **record},
    }
    return {"metadata": metadata, "spec": {"taints": others + new["taints"]}}
