"""The release that the cluster runs, and the life that its certificates have left."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..host import notes
from ..protocol import About
from . import kube

PATH = f"{kube.CONFIG}/clusterversions/version"
SIGNER = "the kubelets' signer"
_SIGNER = (
    "/api/v1/namespaces/openshift-kube-apiserver-operator/secrets/kube-apiserver-to-kubelet-signer"
)


def about(api: kube.Api) -> About | None:
    """As last seen, while the API is away: a restore must know it then."""
    with suppress(kube.ApiError, KeyError):
        found = api.get(PATH)
        # An upgrade that has begun counts, since there is no way back from it.
        running = found["status"]["desired"]["version"]
        notes.keep("about", About(cluster_id=found["spec"]["clusterID"], version=running))
    known: About | None = notes.read("about")
    return known


def has_settled(found: Any) -> bool:
    return bool(found["status"]["history"][0]["state"] == "Completed")


def completed(found: Any) -> str:
    """The newest release that the cluster has wholly reached, or else the one it began with."""
    history = found["status"]["history"]
    newest = next((entry for entry in history if entry["state"] == "Completed"), history[-1])
    return str(newest["version"])


def installed_at(api: kube.Api) -> float:
    return kube.created_at(api.get("/api/v1/namespaces/kube-system"))


def signer_expiry(api: kube.Api) -> float | None:
    annotations = (api.find(_SIGNER) or {}).get("metadata", {}).get("annotations", {})
    expiry = annotations.get("auth.openshift.io/certificate-not-after")
    return kube.seconds(expiry) if expiry else None
