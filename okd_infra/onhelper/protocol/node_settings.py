"""The calls that compare and apply the settings which the nodes first got from the installer."""

from __future__ import annotations

from typing import Any, TypedDict

from .base import Lab, Rpc


class NodeValues(TypedDict):
    ssh_keys: list[str]
    auths: dict[str, Any]  # the pull secret's entries, by registry
    trust_bundle: str
    mirrors: dict[str, list[str]]  # by source
    proxy: dict[str, str]  # fields of the Proxy's spec
    manifests: list[str]  # one object in each text


class NodeSettings(TypedDict):
    lab: Lab
    wanted: NodeValues
    timeout: int


# Returns one line for each difference, and changes nothing.
NODE_SETTINGS_DRIFT = Rpc[NodeSettings, list[str]]("node-settings-drift", "node_settings")
APPLY_NODE_SETTINGS = Rpc[NodeSettings, None]("apply-node-settings", "node_settings", is_job=True)
