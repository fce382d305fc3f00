"""Identifies a Kubernetes object, whichever API version, folder or chart it comes from."""

from __future__ import annotations

from typing import Any, NamedTuple

OLM, RBAC = "operators.coreos.com", "rbac.authorization.k8s.io"
NAMESPACE = "", "Namespace"
CRD = "apiextensions.k8s.io", "CustomResourceDefinition"
PVC = "", "PersistentVolumeClaim"
STATEFUL_SET = "apps", "StatefulSet"
JOB = "batch", "Job"
SUBSCRIPTION = OLM, "Subscription"
CSV = OLM, "ClusterServiceVersion"
OPERATOR_GROUP = OLM, "OperatorGroup"
CATALOG = OLM, "CatalogSource"

# OpenShift serves these under a second name too.
ALIASES = {
    ("project.openshift.io", "Project"): NAMESPACE,
    **{
        ("authorization.openshift.io", kind): (RBAC, kind)
        for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
    },
}


class Identity(NamedTuple):
    group: str
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


def group_kind(manifest: Any) -> tuple[str, str]:
    written = manifest["apiVersion"].rpartition("/")[0], manifest["kind"]
    return ALIASES.get(written, written)


def identity_of(manifest: Any) -> Identity:
    """An object's group, kind, namespace and name. A manifest may leave its namespace empty."""
    metadata = manifest["metadata"]
    return Identity(*group_kind(manifest), metadata.get("namespace") or "", metadata["name"])


def annotations_of(manifest: Any) -> dict[str, str]:
    return manifest["metadata"].get("annotations") or {}


def annotated(manifest: Any, annotations: dict[str, str]) -> Any:
    metadata = {**manifest["metadata"], "annotations": annotations_of(manifest) | annotations}
    return {**manifest, "metadata": metadata}
