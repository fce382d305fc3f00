"""The preset for storage on an NFS server, with kubernetes-csi/csi-driver-nfs."""

from collections.abc import Iterator
from typing import Any

from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import Addon, Chart
from okd_infra.plan import Plan
from okd_infra.render.addons import parts

DRIVER = "nfs.csi.k8s.io"
CHART, VERSION = "https://kubernetes-csi.github.io/csi-driver-nfs/csi-driver-nfs", "4.13.4"
IMAGES = (  # that this version of the chart runs with our values
    "registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0",
    "registry.k8s.io/sig-storage/csi-provisioner:v6.3.0",
    "registry.k8s.io/sig-storage/csi-resizer:v2.2.0",
    "registry.k8s.io/sig-storage/livenessprobe:v2.19.0",
    "registry.k8s.io/sig-storage/nfsplugin:v4.13.4",
)
_NAMESPACE = "okd-infra-nfs-storage"
_ACCOUNTS = {"controller": "csi-nfs-controller-sa", "node": "csi-nfs-node-sa"}


def addons(plan: Plan, _: Secrets) -> Iterator[Addon]:
    if not (
        exports := {name: each.nfs for name, each in plan.settings.storage.items() if each.nfs}
    ):
        return
    values = {
        "serviceAccount": _ACCOUNTS,
        # Snapshots need CRDs that exist only with the capability CSISnapshot.
        "controller": {"enableSnapshotter": False},
        # The kubelet would visit every folder as root, and a server that squashes root refuses.
        "feature": {"enableFSGroupPolicy": False},
    }
    yield parts.addon("nfs-storage", "storage (nfs)", _NAMESPACE) | {
        "first": [
            parts.privileged_namespace(_NAMESPACE),
            *(parts.may_use_scc("privileged", name, _NAMESPACE) for name in _ACCOUNTS.values()),
            *(secret for name in sorted(exports) if (secret := _options(plan, name))),
        ],
        "chart": Chart(address=CHART, version=VERSION, values=values),
        "objects": [_class(plan, name, export) for name, export in sorted(exports.items())],
        "classes": sorted(exports),
        "driver": DRIVER,
    }


def _class(plan: Plan, name: str, export: str) -> Any:
    server, _, share = export.partition(":")
    # Pods run as arbitrary users, and a server that squashes root lets the kubelet change no owner.
    parameters = {"server": server, "share": share, "mountPermissions": "0777"}
    if secret := _options(plan, name):
        for key, value in secret["metadata"].items():
            parameters[f"csi.storage.k8s.io/provisioner-secret-{key}"] = value
    return parts.storage_class(plan, name, DRIVER, parameters=parameters)


def _options(plan: Plan, name: str) -> Any:
    """A Secret with the mount options. The driver reads only this when it deletes a volume."""
    if not (options := plan.settings.storage[name].mount_options):
        return None
    return parts.secret(f"mount-options-{name}", _NAMESPACE, {"mountOptions": ",".join(options)})
