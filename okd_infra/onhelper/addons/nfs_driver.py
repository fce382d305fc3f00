"""Keeps the NFS driver's chart installable on releases where a CSIDriver is immutable."""

from __future__ import annotations

import copy

from ..cluster import kube
from ..host.system import say
from ..protocol import Addon

_DRIVER = "nfs.csi.k8s.io"
_MUTABLE_FROM = 29  # Kubernetes 1.29, in OKD 4.16


def with_possible_policy(api: kube.Api, addon: Addon) -> Addon:
    """Keeps the installed fsGroupPolicy if it cannot change. Returns other add-ons unchanged."""
    if addon["driver"] != _DRIVER:
        return addon
    driver = api.find(f"/apis/storage.k8s.io/v1/csidrivers/{_DRIVER}")
    if not driver or int(api.get("/version")["minor"].rstrip("+")) >= _MUTABLE_FROM:
        return addon
    changes_owners = driver["spec"]["fsGroupPolicy"] == "File"
    if changes_owners:
        say(f"note: {addon['setting']} needs no_root_squash until the cluster runs 4.16")
    kept = copy.deepcopy(addon)
    assert kept["chart"]
    kept["chart"]["values"]["feature"] = {"enableFSGroupPolicy": changes_owners}
    return kept
