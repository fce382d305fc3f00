"""Reads the release that the cluster runs, and when its certificates expire."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from .. import upgrades
from ..host import notes
from ..protocol import ClusterInfo
from . import kube

PATH = f"{kube.CONFIG}/clusterversions/version"
SIGNER = "the kubelets' signer"
_SIGNER = (
    "/api/v1/namespaces/openshift-kube-apiserver-operator/secrets/kube-apiserver-to-kubelet-signer"
)


def cluster_info(api: kube.Api) -> ClusterInfo | None:
    """The cluster's id and version. If the API is down, as in a restore, the last ones seen."""
    with suppress(kube.ApiError, KeyError):
        cluster_version = api.get(PATH)
        # An upgrade that has begun counts, since there is no way back from it.
        running = upgrades.desired(cluster_version)
        cluster_id = cluster_version["spec"]["clusterID"]
        notes.write("about", ClusterInfo(cluster_id=cluster_id, version=running))
    known: ClusterInfo | None = notes.read("about")
    return known


def is_upgrade_complete(cluster_version: Any) -> bool:
    return bool(cluster_version["status"]["history"][0]["state"] == "Completed")


def completed(cluster_version: Any) -> str:
    """The newest release whose upgrade has completed, or else the one that was installed."""
    history = cluster_version["status"]["history"]
    newest = next((entry for entry in history if entry["state"] == "Completed"), history[-1])
    return str(newest["version"])


def installed_at(api: kube.Api) -> float:
    return kube.created_at(api.get("/api/v1/namespaces/kube-system"))


def signer_expiry(api: kube.Api) -> float | None:
    expiry = kube.annotation(api.find(_SIGNER), "auth.openshift.io/certificate-not-after")
    return kube.seconds(expiry) if expiry else None
