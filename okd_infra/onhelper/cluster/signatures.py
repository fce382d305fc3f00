"""Gives an offline cluster the signatures of a release, which it cannot fetch itself."""

from __future__ import annotations

from . import kube

_CONFIG_MAPS = "/api/v1/namespaces/openshift-config-managed/configmaps"
_LABEL = "release.openshift.io/verification-signatures"


def store(api: kube.Api, by_digest: dict[str, list[str]]) -> None:
    """Stores signatures, in base64. The cluster still verifies each with its own keys."""
    for digest, signatures in by_digest.items():
        prefix = digest.replace(":", "-")
        config_map = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"okd-infra-{prefix}", "labels": {_LABEL: ""}},
            "binaryData": {f"{prefix}-{n}": each for n, each in enumerate(signatures, 1)},
        }
        api.apply(_CONFIG_MAPS, config_map)
