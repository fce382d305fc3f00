"""The preset for disks on Proxmox storage, with sergelogvinov/proxmox-csi-plugin."""

import json
from collections.abc import Iterator
from typing import Any

from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import Addon, Chart
from okd_infra.plan import Plan
from okd_infra.render.addons import parts
from okd_infra.state.facts import digest

DRIVER, REGION = "csi.proxmox.sinextra.dev", "proxmox"
CHART, VERSION = "oci://ghcr.io/sergelogvinov/charts/proxmox-csi-plugin", "0.5.9"
IMAGES = (  # that this version of the chart runs with our values
    "ghcr.io/sergelogvinov/proxmox-csi-controller:v0.19.1",
    "ghcr.io/sergelogvinov/proxmox-csi-node:v0.19.1",
    "registry.k8s.io/sig-storage/csi-attacher:v4.10.0",
    "registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.15.0",
    "registry.k8s.io/sig-storage/csi-provisioner:v5.3.0",
    "registry.k8s.io/sig-storage/csi-resizer:v1.14.0",
    "registry.k8s.io/sig-storage/livenessprobe:v2.16.0",
)
_NAME, _NAMESPACE = "proxmox-csi", "okd-infra-proxmox-storage"


def addons(plan: Plan, secrets: Secrets) -> Iterator[Addon]:
    storages = {name: each.proxmox for name, each in plan.settings.storage.items() if each.proxmox}
    if not storages:
        return
    config = json.dumps(driver_config(plan, secrets.storage_token or ""))
    ca_bundle = (plan.settings.cluster.trust_bundle or "") + plan.proxmox_cas
    files = {"config.yaml": config, "authorities.crt": ca_bundle}
    yield parts.addon("proxmox-storage", "storage (proxmox)", _NAMESPACE) | {
        "first": [
            parts.privileged_namespace(_NAMESPACE),
            parts.secret(_NAME, _NAMESPACE, files),
            parts.may_use_scc("privileged", f"{_NAME}-node", _NAMESPACE),
            parts.may_use_scc("nonroot-v2", f"{_NAME}-controller", _NAMESPACE),
        ],
        "chart": Chart(address=CHART, version=VERSION, values=_values(digest(files))),
        "objects": [_class(plan, name, storage) for name, storage in sorted(storages.items())],
        "classes": sorted(storages),
        "driver": DRIVER,
    }


def driver_config(plan: Plan, token: str) -> dict[str, Any]:
    token_id, _, value = token.partition("=")
    cluster = {
        "url": f"{plan.proxmox.endpoint}api2/json",
        "insecure": plan.proxmox.insecure,
        "token_id": token_id,
        "token_secret": value,
        "region": REGION,
    }
    # Proxmox deletes a disk only with the VM whose id is in its name, and there is no such VM.
    return {"features": {"controllerVmID": plan.volume_owner_id}, "clusters": [cluster]}


def _values(config_digest: str) -> dict[str, Any]:
    mount = {"mountPath": "/etc/ssl/certs/okd-infra.crt", "subPath": "authorities.crt"}
    return {
        "fullnameOverride": _NAME,
        "existingConfigSecret": _NAME,
        "logVerbosityLevel": 2,
        # The controller reads its config only at start, so a new digest must restart it.
        "controller": {"podAnnotations": {"okd-infra/config": config_digest}},
        "extraVolumes": [{"name": "authorities", "secret": {"secretName": _NAME}}],
        "extraVolumeMounts": [{"name": "authorities", **mount}],
        "node": {
            "tolerations": [{"operator": "Exists"}],
            "nodeSelector": {"topology.kubernetes.io/region": REGION},  # an existing node has none
        },
    }


def _class(plan: Plan, name: str, storage: str) -> Any:
    parameters = {"storage": storage, "csi.storage.k8s.io/fstype": "ext4", "ssd": "true"}
    mode = "WaitForFirstConsumer"  # a disk on a host's own storage ties its pod to that host
    return parts.storage_class(plan, name, DRIVER, parameters=parameters, volumeBindingMode=mode)
