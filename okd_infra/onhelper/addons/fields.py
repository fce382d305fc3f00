"""Compares two versions of an object, and tells which fields of a manifest are still ours."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from . import objects

# These field managers take over fields by design: our other add-ons, autoscalers, role
# aggregation, image triggers and CA injectors.
_EXPECTED_MANAGERS = (
    *(objects.MANAGER, objects.HELM, "kube-controller-manager", "openshift-controller-manager"),
    *("clusterrole-aggregation-controller", "service-ca-operator", "cluster-network-operator"),
    "cert-manager-cainjector",
)
_BLANK = None, "", "Cg=="  # the last is a newline, the usual placeholder for a CA bundle
_BOOKKEEPING = "status", "metadata.managedFields", "metadata.resourceVersion", "metadata.generation"


def changed(live: Any, wanted: Any, path: str = "") -> Iterator[str]:
    """The paths at which two objects differ, such as `spec.ports[0].port`."""
    if live == wanted or path in _BOOKKEEPING:
        return
    if isinstance(live, dict) and isinstance(wanted, dict):
        for key in sorted(live.keys() | wanted.keys()):
            yield from changed(live.get(key), wanted.get(key), f"{path}.{key}" if path else key)
    elif isinstance(live, list) and isinstance(wanted, list) and len(live) == len(wanted):
        if all(item in wanted for item in live) and all(map(_name_of, live)):
            return  # the server may reorder a list to which others have added items
        for index, (one, other) in enumerate(zip(live, wanted)):
            yield from changed(one, other, f"{path}[{index}]")
    else:
        yield path


def still_ours(manifest: Any, live: Any, manager: str) -> Any:
    """The manifest without the fields that a controller has taken over, or that it left blank.

    An application may keep its keys in a field that was blank, so a repair must not empty it.
    """
    ours, expected = [], []
    for entry in live["metadata"].get("managedFields") or ():
        if entry.get("manager") == manager:
            ours.append(entry.get("fieldsV1", {}))
        elif entry.get("manager", "").startswith(_EXPECTED_MANAGERS):
            expected.append(entry.get("fieldsV1", {}))
    return _without_taken(manifest, live, ours, expected)


def _without_taken(wanted: Any, live: Any, ours: Sequence[Any], expected: Sequence[Any]) -> Any:
    """`ours` and `expected` are the managers' field sets at this place in the object."""

    def inside(key: str, value: Any, present: Any) -> Any:
        return _without_taken(value, present, _below(ours, key), _below(expected, key))

    def is_taken(key: str) -> bool:
        # Applying without a field that we still own would remove that field.
        if key == "name" or key not in live or _below(ours, f"f:{key}"):
            return False
        return wanted[key] in _BLANK or {} in _below(expected, f"f:{key}")

    if isinstance(wanted, dict) and isinstance(live, dict):
        return {k: inside(f"f:{k}", v, live.get(k)) for k, v in wanted.items() if not is_taken(k)}
    if isinstance(wanted, list) and isinstance(live, list) and all(map(_name_of, wanted)):
        present = {_name_of(item): item for item in live}
        keys = [f'k:{{"name":{json.dumps(item["name"])}}}' for item in wanted]
        if any(_below(ours, key) for key in keys):  # or else the list is replaced as a whole
            return [inside(key, item, present.get(item["name"])) for key, item in zip(keys, wanted)]
    return wanted


def _below(field_sets: Sequence[Any], key: str) -> list[Any]:
    return [each[key] for each in field_sets if key in each]


def _name_of(item: Any) -> str | None:
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else None
