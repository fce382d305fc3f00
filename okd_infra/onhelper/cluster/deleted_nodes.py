"""Remembers the Nodes that we deleted while their machines ran, which then need a kubelet restart.

The list is in the cluster, so that a rerun, the second helper and a new helper all find it.
"""

from __future__ import annotations

from typing import Any

from ..host import state
from . import kube

_NAME = "okd-infra-deleted-nodes"  # a ConfigMap with the VM of each such Node, by its name
_PATH = f"{kube.SYSTEM_CONFIG_MAPS}/{_NAME}"


def remember(api: kube.Api, name: str, vm: str) -> None:
    """Call this before deleting the Node, so that an interruption cannot lose the entry."""
    _save(api, {**_load(api), name: vm})


def remember_removal(api: kube.Api, name: str, vm: str) -> None:
    """A worker outlives its Node. If its removal is then cancelled, it must join again."""
    remember(api, name, vm)
    with state.changing() as saved:
        if saved.members:
            saved.members.pop(name, None)


def unregistered(api: kube.Api, nodes: dict[str, Any], vms: dict[str, str]) -> list[str]:
    """Lists those of `vms` that still lack the Node that we deleted. Forgets the registered."""
    deleted = _load(api)
    missing = {name: vm for name, vm in deleted.items() if name not in nodes}
    if missing != deleted:
        _save(api, missing)
    return [name for name, vm in missing.items() if vms.get(name) == vm]


def _load(api: kube.Api) -> dict[str, str]:
    return dict((api.find(_PATH) or {}).get("data", {}))


def _save(api: kube.Api, vms: dict[str, str]) -> None:
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": _NAME}}
    api.apply(kube.SYSTEM_CONFIG_MAPS, {**header, "data": vms})
