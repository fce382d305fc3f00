"""The calls that compare and apply the settings which the nodes first got from the installer."""

from __future__ import annotations

from typing import Any, TypedDict

from .base import InternetAccess, Lab, Rpc

# Each part of the nodes' settings is named after its setting. The cluster stores these names.
SSH_KEYS, PULL_SECRET, TRUST_BUNDLE = "cluster.sshKeys", "pullSecret", "cluster.trustBundle"
MIRRORS, PROXY, MANIFESTS = "cluster.imageMirrors", "cluster.proxy", "cluster.manifests"
SERVERS = "DNS and time servers"  # follows from several settings
# A login with one of these values only satisfies an installer. It never replaces a real login.
EMPTY_LOGIN, MADE_UP_LOGIN = "Og==", "aWQ6cGFzcw=="  # ":" and "id:pass" in base64
EVERY_POOL = "*"


class TrustBundle(TypedDict):
    pem: str
    is_for_pods: bool  # not if it holds only the image cache's CA


class NodeServers(TypedDict):
    dns: list[Any]  # a MachineConfig for each role
    time: list[Any]  # the same, unless one of the manifests replaces it
    network: str  # which the helpers are in
    have_changed: bool  # since the install, as far as the record knows


class NodeManifest(TypedDict):
    text: str
    pools: list[str]  # the roles whose nodes it configures
    may_delete: bool  # when it leaves the folder
    is_compared: bool  # not an object that ends by itself, or that other settings edit


class NodeTrial(TypedDict):
    """How the helper tries a proxy or a mirror before the cluster gets it."""

    web: InternetAccess
    source: str  # the release's registry
    cache: str | None  # the image cache's address; it answers even if the source does not


class NodeSettings(TypedDict):
    lab: Lab
    parts: dict[str, Any]  # lacks a part whose object one of the manifests replaces
    manifests: dict[str, NodeManifest]  # by GROUP/KIND/NAMESPACE/NAME
    defaults: dict[str, NodeManifest]  # our objects, for when a manifest no longer replaces them
    in_addons: list[str]  # the objects that an add-on has, which are therefore never deleted
    own_key: str  # the public half of sshPrivateKey, which is never removed
    # For a cluster that an earlier release installed: the parts that the preview has named.
    named: list[str] | None
    trial: NodeTrial | None  # None if preflight.skip has the check `registry`
    timeout: int
    drain_timeout: int


class NodeDifference(TypedDict):
    setting: str
    text: str
    disruption: str  # the worst that removing the difference does to a node: drain, reboot or ""


class NodeOutcome(TypedDict):
    is_compared: bool  # not if the cluster was down, and nothing had to be applied
    waiting: list[NodeDifference]  # left as they are, until a preview has named them
    warnings: list[str]
    revoked_keys: list[str]  # of the install; the bootstrap node still has them


class NodeDrift(TypedDict):
    """One line for each difference."""

    changed: list[str]  # by hand; a repair undoes these
    waiting: list[str]  # only an update may apply these


# Applies the parts that were edited since the last update, and leaves drift in the others.
UPDATE_NODE_SETTINGS = Rpc[NodeSettings, NodeOutcome](
    "update-node-settings", "node_settings", is_job=True
)
NODE_SETTINGS_DRIFT = Rpc[NodeSettings, NodeDrift]("node-settings-drift", "node_settings")
# Puts back what the last update applied. It deletes no object, and applies no waiting edit.
APPLY_NODE_SETTINGS = Rpc[NodeSettings, None]("apply-node-settings", "node_settings", is_job=True)
