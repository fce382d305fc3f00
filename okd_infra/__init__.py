"""OKD and OpenShift clusters on Proxmox VE, as Pulumi components."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from okd_infra.components import Cluster, ClusterArgs, HelperNode, OkdNode, Site

__all__ = ["Cluster", "ClusterArgs", "HelperNode", "OkdNode", "Site"]


def __getattr__(name: str) -> object:
    # Pulumi takes a second to import, and `okd-infra check` has no use for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from okd_infra import collector

    collector.relax()
    from okd_infra import components

    return getattr(components, name)
