"""Applies the plan's labels, taints and annotations to a Node, and removes only our own.

A new Node is not Ready until its network runs, so it has them before an ordinary pod is scheduled.
"""

from __future__ import annotations

import json
from typing import Any

from ..protocol import NodeMetadata
from . import kube, owned_nodes

_WORN = "okd-infra/dress"
_NONE = NodeMetadata(labels={}, annotations={}, taints=[])


def apply(api: kube.Api, found: Any, wanted: NodeMetadata | None) -> None:
    if change := difference(found, wanted):
        api.patch(owned_nodes.path(found), change)


def difference(found: Any, wanted: NodeMetadata | None) -> dict[str, Any] | None:
    """The merge patch for a Node, or None. Manual edits stay until the plan changes."""
    noted = found["metadata"].get("annotations", {}).get(_WORN)
    worn, new = json.loads(noted) if noted else _NONE, wanted or _NONE
    if worn == new:
        return None
    ours = {(taint["key"], taint["effect"]) for taint in (*worn["taints"], *new["taints"])}
    others = [t for t in found["spec"].get("taints", ()) if (t["key"], t["effect"]) not in ours]
    note = {_WORN: json.dumps(wanted, sort_keys=True) if wanted else None}
    metadata = {
        "resourceVersion": found["metadata"]["resourceVersion"],  # the taints are replaced whole
        "labels": {**dict.fromkeys(worn["labels"]), **new["labels"]},
        "annotations": {**dict.fromkeys(worn["annotations"]), **new["annotations"], **note},
    }
    return {"metadata": metadata, "spec": {"taints": others + new["taints"]}}
