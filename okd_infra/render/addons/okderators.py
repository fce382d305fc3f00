"""The OKDerators catalog, for operators that Red Hat offers only with a subscription."""

from collections.abc import Iterator, Sequence

from okd_infra.onhelper.protocol import OKDERATORS, Addon
from okd_infra.plan import Plan, mirrors
from okd_infra.render.addons import catalogs, parts

NAME = OKDERATORS
IMAGE = "quay.io/okderators/catalog-index"


def addons(plan: Plan, others: Sequence[Addon]) -> Iterator[Addon]:
    if NAME not in catalogs.operators_by_catalog(plan, others):
        return
    image = mirrors.as_pulled(plan, IMAGE)
    if tag := plan.settings.cluster.okderators_tag:  # without one, the helper chooses
        image += f":{tag}"
    yield parts.addon(NAME, "the catalog okderators", catalogs.NAMESPACE) | {
        "after": ["capabilities"],
        "objects": [catalogs.source(NAME, "OKDerators", image)],
    }
