"""Creates boot media for nodes that join an installed cluster, from that cluster's current data."""

from __future__ import annotations

import base64
import json
from typing import Any

from .. import paths
from ..boot import coreos, offers, once
from ..host.system import relabel, say, write
from ..protocol import Install, Lab, Node, Prepare, Reissue
from . import kube

_JOIN_DATA = "/api/v1/namespaces/openshift-machine-api/secrets/{role}-user-data-managed"
_BOOT_IMAGES = "/api/v1/namespaces/openshift-machine-config-operator/configmaps/coreos-bootimages"


def make_isos(request: Prepare | Reissue, nodes: list[Node]) -> dict[str, str]:
    stream = _publish_join_data(request["lab"], nodes)
    iso = coreos.live_iso(stream, request)
    paths.ISOS.mkdir(exist_ok=True)
    isos = {node["name"]: f"join-{node['name']}" for node in nodes}
    for node in nodes:
        if "existing" in node:
            once.permit(node)
    for name, label in isos.items():
        if not (copy := paths.ISOS / f"{label}.iso").exists():
            coreos.copy_with_arguments(iso, copy, request["iso_arguments"][name])
    return isos


def offer(request: Prepare | Install, nodes: list[Node]) -> None:
    coreos.publish(_publish_join_data(request["lab"], nodes), request)
    for node in nodes:
        offers.offer(node, offers.node_script(node))


def _publish_join_data(lab: Lab, nodes: list[Node]) -> Any:
    """Serves the cluster's Ignition files for these nodes, and returns its CoreOS stream."""
    say(f"reading the cluster's join data for {', '.join(node['name'] for node in nodes)}")
    api = kube.await_api(lab)
    for role in {"worker" if node["role"] == "worker" else "master" for node in nodes}:
        ignition, secret = offers.IGNITION / f"{role}.ign", api.get(_JOIN_DATA.format(role=role))
        write(ignition, base64.b64decode(secret["data"]["userData"]), 0o644)
        relabel(ignition)
    return json.loads(api.get(_BOOT_IMAGES)["data"]["stream"])
