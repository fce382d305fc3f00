"""Says of each object in cluster.manifests which nodes it configures, and whether it may go."""

from typing import Any, TypedDict

from okd_infra.config.manifest_objects import Identity, Manifest
from okd_infra.config.manifests import objects
from okd_infra.onhelper import machine_configs, protocol
from okd_infra.onhelper.addons.kinds import is_stateless
from okd_infra.plan import Plan
from okd_infra.plan.manifest_rules import INSTALLERS_OWN, MACHINE_CONFIGS
from okd_infra.state.digests import keyed, object_key

_CONFIG = "config.openshift.io"
# The objects that hold a setting. A manifest of the same name replaces that setting.
_SETTING_OF = {
    Identity(MACHINE_CONFIGS, "MachineConfig", "99-master-ssh"): protocol.SSH_KEYS,
    Identity(MACHINE_CONFIGS, "MachineConfig", "99-worker-ssh"): protocol.SSH_KEYS,
    Identity("", "Secret", "pull-secret", "openshift-config"): protocol.PULL_SECRET,
    Identity("", "ConfigMap", "user-ca-bundle", "openshift-config"): protocol.TRUST_BUNDLE,
    Identity(_CONFIG, "ImageDigestMirrorSet", "image-digest-mirror"): protocol.MIRRORS,
    Identity(_CONFIG, "Proxy", "cluster"): protocol.PROXY,
}
_MIRROR_KINDS = "ImageDigestMirrorSet", "ImageTagMirrorSet", "ImageContentSourcePolicy"
_NODE_KINDS = (
    *((_CONFIG, kind) for kind in ("Image", "Node", "ClusterImagePolicy", "ImagePolicy")),
    ("performance.openshift.io", "PerformanceProfile"),
)
# Deleting one of these can delete volumes, or what an operator or Argo CD has deployed.
_HOLDING_KINDS = "Namespace", "StatefulSet", "Application", "ClusterServiceVersion"
# The installer creates objects here, and a manifest may have taken the place of one.
_INSTALLERS_NAMESPACES = (
    *("kube-system", "openshift-config", "openshift-config-managed", "openshift-etcd"),
    *("openshift-kube-apiserver", "openshift-machine-api", "openshift-machine-config-operator"),
)


class ManifestDigests(TypedDict):
    """What the record keeps of an object, to say later what an edit of it does."""

    body: str
    pools: list[str]
    rebooting: str | None  # of what reboots a node when it changes
    fixed: dict[str, str]  # of each section that a running node cannot change


def by_key(plan: Plan) -> dict[str, Manifest]:
    found: dict[str, Manifest] = {}
    for item in objects(plan.manifests):
        found.setdefault(object_key(item.identity, ""), item)
    return found


def digests_of(plan: Plan, seed: str) -> dict[str, ManifestDigests]:
    return {key: _digests(item, seed) for key, item in by_key(plan).items()}


def in_addons(plan: Plan) -> set[str]:
    """The keys of the add-ons' objects, both with and without their default namespace."""
    return {
        object_key(item.identity, namespace)
        for name, folder in plan.addon_folders.items()
        for item in folder.objects
        for namespace in ("", plan.settings.addons[name].namespace or name)
    }


def replaced_settings(plan: Plan) -> dict[str, Identity]:
    given = {item.identity for item in objects(plan.manifests)}
    return {setting: identity for identity, setting in _SETTING_OF.items() if identity in given}


def pools_of(item: Manifest) -> list[str]:
    group, kind, _, _ = item.identity
    if (group, kind) == (MACHINE_CONFIGS, "MachineConfig"):
        role = item.word("metadata", "labels", machine_configs.ROLE)
        return [role] if role else []
    is_for_nodes = group == MACHINE_CONFIGS or kind in _MIRROR_KINDS or (group, kind) in _NODE_KINDS
    return [protocol.EVERY_POOL] if is_for_nodes else []


def is_mirror_set(identity: Identity) -> bool:
    return identity.kind in _MIRROR_KINDS


def holds_setting(identity: Identity) -> bool:
    return identity in _SETTING_OF


def is_installers(identity: Identity) -> bool:
    return identity in INSTALLERS_OWN or holds_setting(identity)


def is_compared(identity: Identity) -> bool:
    """Not an object that runs once, or that okd-infra edits for other settings."""
    is_routers = identity[1:3] == ("IngressController", "default")
    return not (is_installers(identity) or is_routers or identity.kind in ("Job", "Pod"))


def reason_to_keep(identity: Identity) -> str | None:
    """Why an object stays in the cluster when it leaves the folder. None if it is deleted."""
    if is_installers(identity) or identity.namespace in _INSTALLERS_NAMESPACES:
        return "the cluster may need it"
    if is_mirror_set(identity):
        return None
    if identity.kind in _HOLDING_KINDS or not is_stateless(identity.group, identity.kind):
        return "it may hold data, or the cluster may need it"
    return None


def _digests(item: Manifest, seed: str) -> ManifestDigests:
    pools, fixed = pools_of(item), {}
    rebooting: Any = item.body.get("spec") if pools and not is_mirror_set(item.identity) else None
    if pools and item.identity.kind == "MachineConfig":
        spec = item.at("spec")
        if item.word("spec", "fips").lower() == "false":  # as `oc get` prints it
            spec = spec | {"fips": None}
        rebooting = machine_configs.rebooting_sections(spec)
        fixed = machine_configs.fixed_sections(spec)
    return ManifestDigests(
        body=keyed(seed, item.body),
        pools=pools,
        rebooting=keyed(seed, rebooting) if rebooting else None,
        fixed={name: keyed(seed, section) for name, section in fixed.items()},
    )
