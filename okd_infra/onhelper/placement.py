"""Where workloads and routers may run."""

from __future__ import annotations

import json

from . import kube, members
from .messages import Placement

_ROUTERS = (
    "/apis/operator.openshift.io/v1/namespaces/openshift-ingress-operator"
    "/ingresscontrollers/default"
)
_SCHEDULER = f"{kube.CONFIG}/schedulers/cluster"
_APPLIED = "okd-infra/placement"


def open_masters(api: kube.Api, placement: Placement) -> None:
    if placement["masters_schedulable"]:
        api.patch(_SCHEDULER, {"spec": {"mastersSchedulable": True}})


def apply(api: kube.Api, placement: Placement) -> bool:
    """False while there are no routers to place. Edits by hand last until the plan changes."""
    if not (routers := api.find(_ROUTERS)):
        return False
    wanted = json.dumps(placement, sort_keys=True)
    applied = routers["metadata"].get("annotations", {}).get(_APPLIED)
    if applied == wanted:
        return True
    open_masters(api, placement)
    spec: dict[str, object] = {"replicas": placement["router_count"]}
    if placement["routers_on_infra"]:
        spec["nodePlacement"] = {"nodeSelector": {"matchLabels": {members.INFRA: ""}}}
    elif applied and json.loads(applied)["routers_on_infra"]:
        spec["nodePlacement"] = None
    api.patch(_ROUTERS, {"metadata": {"annotations": {_APPLIED: wanted}}, "spec": spec})
    return True
