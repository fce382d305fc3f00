"""Turns the etcd operator's quorum guard off and on.

While the guard is on, the operator rolls nothing out if a member is missing. An annotation says why
it is off, so that any later update can finish the work.
"""

from __future__ import annotations

from . import kube

ETCD = "/apis/operator.openshift.io/v1/etcds/cluster"
_REASON = "okd-infra/unguarded"
_OVERRIDE = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"


def reason(api: kube.Api) -> str | None:
    return kube.annotation(api.find(ETCD), _REASON)


def turn_off(api: kube.Api, why: str) -> None:
    spec = {"unsupportedConfigOverrides": {_OVERRIDE: True}}
    api.patch(ETCD, {"metadata": {"annotations": {_REASON: why}}, "spec": spec})


def turn_on(api: kube.Api) -> None:
    """Removes our override, and the field if it is then empty, which would block upgrades."""
    overrides = api.get(ETCD)["spec"].get("unsupportedConfigOverrides") or {}
    has_others = bool(overrides.keys() - {_OVERRIDE})
    spec = {"unsupportedConfigOverrides": {_OVERRIDE: None} if has_others else None}
    api.patch(ETCD, {"metadata": {"annotations": {_REASON: None}}, "spec": spec})
