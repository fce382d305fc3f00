"""Red Hat's operator catalogs for an offline cluster, which has their default sources off."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from okd_infra.onhelper.protocol import OFFLINE_CATALOGS, Addon, Operator
from okd_infra.plan import Plan, mirrors
from okd_infra.render.addons import parts

NAMESPACE = "openshift-marketplace"
_PREFIX = "mirror-"  # the marketplace operator manages the sources that have the default names
# The first of each is for an operator that names no catalog.
_REPOSITORIES = {
    "okd": {"community-operators": "registry.access.redhat.com/redhat/community-operator-index"},
    "openshift": {
        "redhat-operators": "registry.redhat.io/redhat/redhat-operator-index",
        "certified-operators": "registry.redhat.io/redhat/certified-operator-index",
        "community-operators": "registry.redhat.io/redhat/community-operator-index",
    },
}


def repositories(plan: Plan) -> dict[str, str]:
    return _REPOSITORIES[plan.settings.cluster.distribution]


def name_of(plan: Plan, operator: Operator) -> str:
    return operator["catalog"] or next(iter(repositories(plan)))


def operators_by_catalog(plan: Plan, addons: Iterable[Addon]) -> dict[str, list[Operator]]:
    found: dict[str, list[Operator]] = {}
    for operator in filter(None, (addon["operator"] for addon in addons)):
        found.setdefault(name_of(plan, operator), []).append(operator)
    return found


def addons(plan: Plan, others: Sequence[Addon]) -> Iterator[Addon]:
    """The sources have no tag. The helper adds that of the release which the cluster runs."""
    used = operators_by_catalog(plan, others)
    sources = [
        source(_PREFIX + name, name, mirrors.as_pulled(plan, repository))
        for name, repository in repositories(plan).items()
        if name in used
    ]
    if sources:
        yield parts.addon(OFFLINE_CATALOGS, "the mirrored catalogs", NAMESPACE) | {
            "after": ["capabilities"],
            "objects": sources,
        }


def subscribed_to_mirror(plan: Plan, addon: Addon) -> Addon:
    operator = addon["operator"]
    if not operator or (name := name_of(plan, operator)) not in repositories(plan):
        return addon
    return addon | {
        "operator": operator | {"catalog": _PREFIX + name},
        "after": [*addon["after"], OFFLINE_CATALOGS],
    }


def source(name: str, title: str, image: str) -> Any:
    spec = {
        "displayName": title,
        "sourceType": "grpc",
        "image": image,
        "updateStrategy": {"registryPoll": {"interval": "1h"}},
        "grpcPodConfig": {"securityContextConfig": "restricted"},
    }
    api_version = "operators.coreos.com/v1alpha1"
    return parts.kubernetes_object(api_version, "CatalogSource", name, spec=spec)
