"""Builders of the Kubernetes objects that presets consist of."""

import base64
from collections.abc import Mapping
from typing import Any

from okd_infra.onhelper.protocol import Addon
from okd_infra.plan import Plan

RBAC = "rbac.authorization.k8s.io"
PREREQUISITES = ["capabilities", "proxmox-storage", "nfs-storage"]  # of every other add-on


def addon(name: str, setting: str, namespace: str) -> Addon:
    """An empty add-on, to which the caller adds contents with `|`."""
    return Addon(
        name=name,
        setting=setting,
        namespace=namespace,
        after=[],
        first=[],
        operator=None,
        chart=None,
        objects=[],
        files={},
        kustomization=None,
        secrets={},
        classes=[],
        driver=None,
        deletes_data=False,
        timeout=1200,
    )


def kubernetes_object(
    api_version: str, kind: str, name: str, namespace: str = "", **body: Any
) -> Any:
    identity = {"name": name, "namespace": namespace} if namespace else {"name": name}
    metadata = identity | body.get("metadata", {})
    return {"apiVersion": api_version, "kind": kind, **body, "metadata": metadata}


def namespace(name: str) -> Any:
    return kubernetes_object("v1", "Namespace", name)


def privileged_namespace(name: str) -> Any:
    """A namespace whose pods may be privileged, and may run on every node."""
    modes = "enforce", "audit", "warn"
    labels = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in modes}
    labels["security.openshift.io/scc.podSecurityLabelSync"] = "false"
    metadata = {"labels": labels, "annotations": {"openshift.io/node-selector": ""}}
    return kubernetes_object("v1", "Namespace", name, metadata=metadata)


def secret(name: str, namespace: str, texts: Mapping[str, str], **metadata: Any) -> Any:
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return kubernetes_object("v1", "Secret", name, namespace, data=data, metadata=metadata)


def account(name: str, namespace: str) -> Any:
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def binding(name: str, role: str, subject: Any, namespace: str = "") -> Any:
    kind = "RoleBinding" if namespace else "ClusterRoleBinding"
    to = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return kubernetes_object(f"{RBAC}/v1", kind, name, namespace, roleRef=to, subjects=[subject])


def may_use_scc(scc: str, name: str, namespace: str) -> Any:
    role = f"system:openshift:scc:{scc}"
    return binding(f"{name}-{scc}", role, account(name, namespace), namespace)


def storage_class(plan: Plan, name: str, driver: str, **body: Any) -> Any:
    is_default = str(name == plan.default_storage_class).lower()
    metadata = {"annotations": {"storageclass.kubernetes.io/is-default-class": is_default}}
    body |= {"metadata": metadata, "provisioner": driver, "allowVolumeExpansion": True}
    given = plan.settings.storage[name]
    body["reclaimPolicy"] = given.reclaim_policy
    if given.mount_options:
        body["mountOptions"] = list(given.mount_options)
    return kubernetes_object("storage.k8s.io/v1", "StorageClass", name, **body)
