"""Checks the objects in the extra manifests and in the add-ons' folders.

The bootstrap node retries each object until it is created, so an object that the API refuses blocks
the install forever. It never updates an object: of two with the same name, the second is silently
skipped.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from okd_infra.config.manifest_objects import Bare, Identity, Manifest
from okd_infra.config.manifests import KEY, objects
from okd_infra.errors import Problem, quoted
from okd_infra.plan import Plan

MACHINE_CONFIGS = "machineconfiguration.openshift.io"
_CONFIG = "config.openshift.io"
# Objects that the installer makes as well, and the files that it keeps them in.
INSTALLERS_OWN = {
    Identity(_CONFIG, "ClusterVersion", "version"): "cvo-overrides.yaml",
    Identity(_CONFIG, "DNS", "cluster"): "cluster-dns-02-config.yml",
    Identity(_CONFIG, "FeatureGate", "cluster"): "99_feature-gate.yaml",
    Identity(_CONFIG, "Infrastructure", "cluster"): "cluster-infrastructure-02-config.yml",
    Identity(_CONFIG, "Ingress", "cluster"): "cluster-ingress-02-config.yml",
    Identity(_CONFIG, "Network", "cluster"): "cluster-network-02-config.yml",
    Identity(_CONFIG, "Proxy", "cluster"): "cluster-proxy-01-config.yaml",
    Identity(_CONFIG, "Scheduler", "cluster"): "cluster-scheduler-02-config.yml",
    Identity("", "ConfigMap", "cluster-config-v1", "kube-system"): "cluster-config.yaml",
    Identity("", "ConfigMap", "user-ca-bundle", "openshift-config"): "user-ca-bundle-config.yaml",
    Identity("", "Secret", "kubeadmin", "kube-system"): "99_kubeadmin-password-secret.yaml",
    Identity("", "Secret", "pull-secret", "openshift-config"): (
        "openshift-config-secret-pull-secret.yaml"
    ),
    **{
        Identity(MACHINE_CONFIGS, "MachineConfig", name): f"99_openshift-machineconfig_{name}.yaml"
        for name in ("99-master-ssh", "99-worker-ssh")
    },
}
_NAMESPACED = {
    "": "ConfigMap Endpoints LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service "
    "ServiceAccount",
    "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "image.openshift.io": "ImageStream",
    "k8s.cni.cncf.io": "NetworkAttachmentDefinition",
    "monitoring.coreos.com": "PodMonitor PrometheusRule ServiceMonitor",
    "networking.k8s.io": "Ingress NetworkPolicy",
    "operator.openshift.io": "IngressController",
    "operators.coreos.com": "CatalogSource OperatorGroup Subscription",
    "policy": "PodDisruptionBudget",
    "rbac.authorization.k8s.io": "Role RoleBinding",
    "route.openshift.io": "Route",
}
_BUILT_IN_GROUPS = (
    r"|apps|autoscaling|batch|policy|(.*\.)?(k8s\.io|x-k8s\.io|openshift\.io|coreos\.com"
    r"|cni\.cncf\.io|metal3\.io|operatorframework\.io|ovn\.org)"
)
_BUILT_IN_NAMESPACES = r"default|kube-(system|public|node-lease)|openshift(-.*)?"


class _Flaw(NamedTuple):
    message: str
    fix: str
    is_warning: bool = False


def problems(plan: Plan) -> Iterator[Problem]:
    if plan.history.is_installed:
        return  # state/node_edits.py asks again when they are edited
    given = objects(plan.manifests)
    folder = _Folder(given)
    for item in given:
        flaws = [*_structure_flaws(item, by_installer=True), *_unquoted_values(item)] or [
            *folder.flaws(item),
            *_installer_conflicts(plan, item),
            *_machine_config_flaws(plan, item),
        ]
        yield from _as_problems(KEY, item, flaws)


def in_addon(plan: Plan, key: str, given: list[Manifest], *, is_patched: bool) -> Iterator[Problem]:
    """Checks an add-on's objects, allowing for kustomize patches that may replace a value."""
    last = {item.identity: item for item in given}
    for item in given:
        values = [*_unquoted_values(item), *_machine_config_flaws(plan, item)]
        values = [flaw._replace(is_warning=flaw.is_warning or is_patched) for flaw in values]
        later = last[item.identity]
        if not is_patched and item.identity.name and later.body != item.body:
            message = f"is defined differently in {quoted(later.file)}, which replaces this one"
            values.append(_Flaw(message, "remove it", is_warning=True))
        yield from _as_problems(
            key, item, list(_structure_flaws(item, by_installer=False)) or values
        )


def _as_problems(key: str, item: Manifest, flaws: list[_Flaw]) -> Iterator[Problem]:
    _, kind, name, _ = item.identity
    title, file = " ".join(quoted(word) for word in (kind, name) if word), quoted(item.file)
    for message, fix, is_warning in flaws:
        yield Problem(key, f"{file}: {title} {message}", f"in {file}, {fix}", is_warning)


def _structure_flaws(item: Manifest, *, by_installer: bool) -> Iterator[_Flaw]:
    group, kind, name, _ = item.identity
    if item.lacks_separator:
        yield _Flaw("is merged with the object before it", "put a line of --- between the objects")
    elif not (kind and item.word("apiVersion")):
        yield _Flaw("has an empty apiVersion or kind", "fill in both")
    elif group == "kustomize.config.k8s.io" and not by_installer:
        fix = "remove it, or rename the file to kustomization.yaml"
        yield _Flaw("is for kustomize, which reads no file of that name", fix)
    elif group == "kustomize.config.k8s.io":
        fix = "put what oc kustomize prints instead, and move its inputs out of the folder"
        yield _Flaw("is for kustomize, which the installer does not run", fix)
    elif not name and by_installer:
        yield _Flaw("has no name", "add metadata.name; generateName does not work here")
    elif not (name or item.word("metadata", "generateName")):
        yield _Flaw("has no name", "add metadata.name")


def _unquoted_values(item: Manifest) -> Iterator[_Flaw]:
    group, kind, _, _ = item.identity
    holds_data = not group and kind in ("ConfigMap", "Secret")
    texts = [
        {key: item.at("metadata", key) for key in ("name", "namespace")},
        *(item.at("metadata", key) for key in ("labels", "annotations")),
        *(item.at(key) for key in ("data", "stringData") if holds_data),
    ]
    for mapping in texts:
        for key, value in mapping.items() if isinstance(mapping, dict) else ():
            if isinstance(value, Bare):
                message = f"has a number or a boolean for {quoted(key)}, where the API needs text"
                yield _Flaw(message, f"put the value of {quoted(key)} in quotes")


class _Folder:
    """Checks the objects against each other: duplicates, namespaces and CRDs."""

    def __init__(self, given: list[Manifest]) -> None:
        self._first = {item.identity: item for item in reversed(given)}
        self._namespaces = {
            name for _, kind, name, _ in self._first if kind in ("Namespace", "Project")
        }
        self._scopes = {
            (group, kind): "Namespaced"
            for group, kinds in _NAMESPACED.items()
            for kind in kinds.split()
        }
        for item in given:
            if item.identity.kind == "CustomResourceDefinition":
                defined = item.word("spec", "group"), item.word("spec", "names", "kind")
                self._scopes[defined] = item.word("spec", "scope")

    def flaws(self, item: Manifest) -> Iterator[_Flaw]:
        group, kind, _, namespace = item.identity
        first, scope = self._first[item.identity], self._scopes.get((group, kind))
        if first.body != item.body:
            message = f"is defined differently in {quoted(first.file)}, so this one is skipped"
            yield _Flaw(message, "remove it, and merge its content into the other definition")
        if scope == "Namespaced" and not namespace:
            yield _Flaw(
                "has no namespace, and the install has no default", "add metadata.namespace"
            )
        elif scope == "Namespaced" and not self._has_namespace(namespace):
            message = f"is in the namespace {quoted(namespace)}, which nothing creates"
            yield _Flaw(message, f"add a Namespace named {quoted(namespace)}")
        elif not scope and not re.fullmatch(_BUILT_IN_GROUPS, group):
            message = f"blocks the install until something defines {quoted(group)}"
            fix = "add its CustomResourceDefinition, or remove it and apply it after the install"
            yield _Flaw(message, fix, is_warning=True)

    def _has_namespace(self, namespace: str) -> bool:
        return namespace in self._namespaces or bool(re.fullmatch(_BUILT_IN_NAMESPACES, namespace))


def _installer_conflicts(plan: Plan, item: Manifest) -> Iterator[_Flaw]:
    is_machine_config = item.identity[:2] == (MACHINE_CONFIGS, "MachineConfig")
    if item.identity in INSTALLERS_OWN:
        if is_machine_config and plan.is_agent:
            # Its files cannot be replaced, and the first boot would merge the two objects.
            yield _Flaw("has the name of one of the agent installer's own", "rename it")
        else:
            message = "replaces the installer's object, and so discards the settings stored in it"
            yield _Flaw(message, "remove it, unless you mean that", is_warning=True)


def _machine_config_flaws(plan: Plan, item: Manifest) -> Iterator[_Flaw]:
    if item.identity[:2] != (MACHINE_CONFIGS, "MachineConfig"):
        return
    if not item.word("metadata", "labels", f"{MACHINE_CONFIGS}/role"):
        fix = f"add the label {MACHINE_CONFIGS}/role: worker, or master"
        yield _Flaw("has no role, so no standard pool uses it", fix, is_warning=True)
    release = plan.settings.cluster.release
    version = item.word("spec", "config", "ignition", "version")
    newest = "4" if release < (4, 19) else "5" if release <= (4, 22) else "9"
    if item.at("spec", "config") and not re.fullmatch(rf"(2\.[0-2]|3\.[0-{newest}])\.0", version):
        message = f"has the Ignition version {quoted(version)}, which this release cannot read"
        yield _Flaw(message, "set spec.config.ignition.version: 3.4.0")
