"""Enables an optional cluster capability, for a step that needs one of its objects."""

from __future__ import annotations

from typing import Any

from ..host.system import Failure, Progress, wait_for
from . import kube, version

_MANAGER = "okd-infra-capabilities"  # the field manager of the add-on that sets them later
_SECONDS = 600


def enable(api: kube.Api, capabilities: dict[str, Any] | None, path: str) -> None:
    """Enables the capabilities, and waits until their operator has created the object at `path`."""
    if api.find(path):
        return
    if capabilities:
        wanted = {
            "apiVersion": "config.openshift.io/v1",
            "kind": "ClusterVersion",
            "metadata": {"name": "version"},
            "spec": {"capabilities": capabilities},
        }
        api.apply_at(version.PATH, wanted, _MANAGER)
    progress = Progress()

    def exists() -> bool:
        progress.report(f"waiting for the cluster to make {path}")
        return bool(api.find(path))

    if not wait_for(exists, _SECONDS):
        raise Failure(
            f"The cluster has not made {path} in {_SECONDS} s. "
            "Check cluster.capabilities, and see okd-infra status."
        )
