"""Stores the settings that the timers renew certificates and copy groups from.

With two helpers, the cluster holds their digest, so a helper that missed an update cannot undo it.
"""

from __future__ import annotations

import json

from .. import paths
from ..cluster import kube, peer
from ..host.system import Failure, delete, digest, write_json
from ..protocol import ApplyAddons

_NAME = "okd-infra-timers"
_PATH = f"{kube.SYSTEM_CONFIG_MAPS}/{_NAME}"


def load() -> ApplyAddons | None:
    return json.loads(paths.FOR_TIMERS.read_text()) if paths.FOR_TIMERS.exists() else None


def save(api: kube.Api, request: ApplyAddons) -> None:
    if request["certificates"] or request["login"]:
        write_json(paths.FOR_TIMERS, {**request, "addons": []})
    else:
        delete(paths.FOR_TIMERS)
    if peer.config() or api.find(_PATH):  # a second helper that is being removed still runs
        declare_current(api)


def declare_current(api: kube.Api) -> None:
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": _NAME}}
    api.apply(kube.SYSTEM_CONFIG_MAPS, {**header, "data": {"digest": _digest()}})


def refuse_if_outdated(api: kube.Api) -> None:
    current = peer.config() and api.find(_PATH)
    if current and current.get("data") != {"digest": _digest()}:
        raise Failure("this helper has missed an update; run pulumi up with both helpers up")


def _digest() -> str:
    request = load()
    return digest(request and [request["certificates"], request["login"]])
