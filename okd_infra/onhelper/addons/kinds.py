"""Lists the kinds that are known to hold no data. Every other kind is assumed to hold some."""

from __future__ import annotations

from .identity import OLM, RBAC

_STATELESS_GROUPS = (
    *("admissionregistration.k8s.io", "apiregistration.k8s.io", "apps", "autoscaling"),
    *("autoscaling.k8s.io", "batch", "coordination.k8s.io", "discovery.k8s.io"),
    *("flowcontrol.apiserver.k8s.io", "gateway.networking.k8s.io", "networking.k8s.io"),
    *("node.k8s.io", "policy", RBAC, "scheduling.k8s.io"),
    *("apps.openshift.io", "console.openshift.io", "helm.openshift.io", "quota.openshift.io"),
    *("route.openshift.io", "security.openshift.io"),
)
_STATELESS_KINDS = {
    # A namespace holds data only if its contents do.
    "": "ConfigMap Endpoints LimitRange Namespace Pod PodTemplate ReplicationController "
    "ResourceQuota Secret Service ServiceAccount",
    "storage.k8s.io": "CSIDriver CSIStorageCapacity StorageClass",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass",
    OLM: "CatalogSource ClusterServiceVersion InstallPlan OperatorCondition OperatorGroup "
    "Subscription",
    "argoproj.io": "Application",  # unless it has a finalizer
    "config.openshift.io": "ImageDigestMirrorSet ImageTagMirrorSet",
    "machineconfiguration.openshift.io": "ContainerRuntimeConfig KubeletConfig MachineConfig",
    "metallb.io": "BGPAdvertisement BGPPeer IPAddressPool L2Advertisement",
    "monitoring.coreos.com": "AlertmanagerConfig PodMonitor Probe PrometheusRule ServiceMonitor",
    "template.openshift.io": "Template",
    "user.openshift.io": "Group",
}
# No operator can add a kind or a version to these.
_BUILT_IN_GROUPS = (
    *("", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apps", "autoscaling", "batch"),
    *("extensions", "networking.k8s.io", "policy", RBAC, "storage.k8s.io"),
)


def is_stateless(group: str, kind: str) -> bool:
    return group in _STATELESS_GROUPS or kind in _STATELESS_KINDS.get(group, "").split()


def is_built_in(group: str) -> bool:
    return group in _BUILT_IN_GROUPS
