"""OKD and OpenShift clusters on Proxmox VE, as Pulumi components."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from okd_infra.components import Cluster, ClusterArgs, HelperNode, OkdNode, Site

__all__ = ["Cluster", "ClusterArgs", "HelperNode", "OkdNode", "Site"]


def __getattr__(name: str) -> object:
    """Imports the components on first use, so that the okd-infra command never imports Pulumi."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from okd_infra import components

    return getattr(components, name)
