"""Lists the metadata of every object in the cluster, which the pruning rules need."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..cluster import kube
from . import kinds, objects
from .discovery import Discovery, Resource
from .identity import ALIASES, CRD, NAMESPACE, Identity, annotations_of
from .prune_rules import LiveObject

# These only show other objects, or are records that expire.
_VIEWS = "metrics.k8s.io", "packages.operators.coreos.com", "events.k8s.io", "oauth.openshift.io"
_VIEW_KINDS = "Event", "ImageStreamTag", "ImageTag"
_IN_ANY_NAMESPACE = {
    "ConfigMap": "kube-root-ca.crt openshift-service-ca.crt",
    "ServiceAccount": "builder default deployer",
    "RoleBinding": "system:deployers system:image-builders system:image-pullers",
}
# Field managers whose data in a ConfigMap or a Secret can be recreated.
_KNOWN_WRITERS = (
    *(objects.MANAGER, objects.HELM, "kube-controller-manager"),
    *("cluster-network-operator", "service-ca-operator"),
)


def everything(discovery: Discovery) -> tuple[list[LiveObject], list[str]]:
    """Returns all objects, and the API groups that could not be listed."""
    live: list[LiveObject] = []
    unread = []
    definitions = discovery.api.metadata("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    defined = {each["metadata"]["name"] for each in definitions}
    for group in (group for group in discovery.groups() if not group.endswith(_VIEWS)):
        try:
            for resource in filter(_is_stored, discovery.in_group(group)):
                live += _of_kind(discovery.api, resource, defined)
        except kube.ApiError as error:
            if kinds.is_built_in(group) or error.status is None:
                raise
            unread.append(group)  # its server or its conversion webhook is down
    return live, unread


def _is_stored(resource: Resource) -> bool:
    is_view = resource.kind in _VIEW_KINDS or (resource.group, resource.kind) in ALIASES
    return {"list", "delete"} <= set(resource.verbs) and not is_view


def _of_kind(api: kube.Api, resource: Resource, defined: set[str]) -> Iterator[LiveObject]:
    crd = Identity(*CRD, "", f"{resource.plural}.{resource.group}")
    for item in api.metadata(resource.path()):
        metadata = item["metadata"]
        name = Identity(
            resource.group, resource.kind, metadata.get("namespace", ""), metadata["name"]
        )
        if name.group_kind == NAMESPACE and "deletionTimestamp" in metadata:
            continue
        yield LiveObject(
            name,
            metadata["uid"],
            owners=tuple(owner["uid"] for owner in metadata.get("ownerReferences") or ()),
            crd=crd if crd.name in defined else None,
            is_ours=objects.is_ours(item),
            holds_data=_holds_data(name, item),
            is_pinned=objects.is_pinned(item),
            is_automatic=_is_automatic(name, item),
        )


def _holds_data(name: Identity, item: Any) -> bool:
    if name.group_kind == ("argoproj.io", "Application"):  # its finalizer deletes all its objects
        return bool(item["metadata"].get("finalizers"))
    if name.kind in ("ConfigMap", "Secret") and objects.is_ours(item):
        # An application may store its keys in an object that its manifests leave empty.
        return any(
            "f:data" in entry.get("fieldsV1", {})
            and not entry.get("manager", "").startswith(_KNOWN_WRITERS)
            for entry in item["metadata"].get("managedFields") or ()
        )
    return not kinds.is_stateless(*name.group_kind)


def _is_automatic(name: Identity, item: Any) -> bool:
    return (
        "deletionTimestamp" in item["metadata"]
        or name.kind in ("Endpoints", "Lease")
        or name.name in _IN_ANY_NAMESPACE.get(name.kind, "").split()
        or "kubernetes.io/service-account.name" in annotations_of(item)
        or "olm.copiedFrom" in (item["metadata"].get("labels") or {})
    )
