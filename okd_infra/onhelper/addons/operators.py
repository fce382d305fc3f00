"""Builds the Subscription and OperatorGroup that make OLM install an operator."""

from __future__ import annotations

from typing import Any

from .. import release_files
from ..cluster import kube, version
from ..host.system import Failure
from ..protocol import Addon, Operator
from . import objects, readiness
from .identity import OLM

_MARKETPLACE = "openshift-marketplace"
_PACKAGES = f"/apis/packages.{OLM}/v1/namespaces/{_MARKETPLACE}/packagemanifests"
CATALOGS = f"/apis/{OLM}/v1alpha1/namespaces/{_MARKETPLACE}/catalogsources"
_PREFERRED = "community-operators", "certified-operators", "redhat-operators"  # lowest first


class NotOffered(objects.NotYet):
    """No catalog offers the package. A new catalog takes a moment to list its packages."""


def subscription(api: kube.Api, wanted: Operator, namespace: str) -> list[Any]:
    offer = _find_package(api, wanted)
    channels = {channel["name"]: channel for channel in offer["channels"]}
    if (channel := wanted["channel"] or offer["defaultChannel"]) not in channels:
        raise Failure(f"{wanted['package']} has no channel {channel}. Use {', '.join(channels)}.")
    spec = {
        "name": wanted["package"],
        "channel": channel,
        "source": offer["catalogSource"],
        "sourceNamespace": offer["catalogSourceNamespace"],
    }
    metadata = {"name": wanted["package"], "namespace": namespace}
    itself = {"apiVersion": f"{OLM}/v1alpha1", "kind": "Subscription", "metadata": metadata}
    return [*_operator_group(api, channels[channel], namespace), {**itself, "spec": spec}]


def with_running_release(api: kube.Api, addon: Addon) -> Addon:
    """Gives the mirrored catalogs the tag of the release that the cluster runs."""
    tag = release_files.catalog_tag(version.completed(api.get(version.PATH)))
    catalogs = [with_image(each, f"{each['spec']['image']}:{tag}") for each in addon["objects"]]
    return {**addon, "objects": catalogs}


def with_image(catalog: Any, image: str) -> Any:
    return {**catalog, "spec": {**catalog["spec"], "image": image}}


def _find_package(api: kube.Api, wanted: Operator) -> Any:
    package, catalog = wanted["package"], wanted["catalog"]
    listed = api.items(f"{_PACKAGES}?fieldSelector=metadata.name%3D{package}")
    offers = {each["status"]["catalogSource"]: each["status"] for each in listed}
    ranked = sorted(offers, key=lambda name: _PREFERRED.index(name) if name in _PREFERRED else -1)
    if (chosen := catalog or next(reversed(ranked), "")) in offers:
        return offers[chosen]
    catalogs = {each["metadata"]["name"]: each for each in api.items(CATALOGS)}
    for source in (each for name, each in catalogs.items() if catalog in (None, name)):
        if fault := readiness.problem(api, source):
            raise objects.NotYet(fault)
    if offers:
        raise NotOffered(
            f"{catalog} does not offer {package}. Set catalog to {' or '.join(offers)}."
        )
    raise NotOffered(
        f"No catalog offers {package}; the cluster has {', '.join(catalogs) or 'none'}. "
        "See okd-infra oc get packagemanifests. On OKD, catalog: okderators has more."
    )


def _operator_group(api: kube.Api, channel: Any, namespace: str) -> list[Any]:
    """The OperatorGroup to create, if any. OLM needs exactly one in the namespace."""
    present = api.items(f"/apis/{OLM}/v1/namespaces/{namespace}/operatorgroups")
    if any(each["metadata"]["name"] != namespace or not objects.is_ours(each) for each in present):
        return []
    modes = channel["currentCSVDesc"].get("installModes", ())
    is_own = any(mode["type"] == "OwnNamespace" and mode["supported"] for mode in modes)
    metadata = {"name": namespace, "namespace": namespace}
    group = {"apiVersion": f"{OLM}/v1", "kind": "OperatorGroup", "metadata": metadata}
    return [{**group, "spec": {"targetNamespaces": [namespace]} if is_own else {}}]
