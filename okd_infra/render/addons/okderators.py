"""The OKDerators catalog, for operators that Red Hat offers only with a subscription."""

from collections.abc import Iterator, Sequence

from okd_infra.onhelper.protocol import OKDERATORS, Addon
from okd_infra.plan import Plan
from okd_infra.render.addons import parts

NAME, _NAMESPACE = OKDERATORS, "openshift-marketplace"
_IMAGE = "quay.io/okderators/catalog-index"


def addons(plan: Plan, others: Sequence[Addon]) -> Iterator[Addon]:
    if not any(addon["operator"] and addon["operator"]["catalog"] == NAME for addon in others):
        return
    tag = plan.settings.cluster.okderators_tag  # without one, the helper chooses
    spec = {
        "displayName": "OKDerators",
        "sourceType": "grpc",
        "image": f"{_IMAGE}:{tag}" if tag else _IMAGE,
        "updateStrategy": {"registryPoll": {"interval": "1h"}},
        "grpcPodConfig": {"securityContextConfig": "restricted"},
    }
    catalog = parts.kubernetes_object(
        "operators.coreos.com/v1alpha1", "CatalogSource", NAME, spec=spec
    )
    yield parts.addon(NAME, "the catalog okderators", _NAMESPACE) | {
        "after": ["capabilities"],
        "objects": [catalog],
    }
