"""The calls for restarting, stopping and starting machines."""

from __future__ import annotations

from typing import TypedDict

from .base import LabRequest, Rpc, TimedNodesRequest


class CertificateDates(TypedDict):
    installed_at: float
    expire_at: float | None  # the kubelets' signer


class DisableBackends(TypedDict):
    nodes: list[str]
    seconds: int  # after this time the nodes return to the load balancer in any case


class DrainedHost(TypedDict):
    host: str
    machines: list[str]  # those that are shut down with it


SET_DRAINED = Rpc[DrainedHost, None]("set-drained", "maintenance")
FAIL_OVER = Rpc[str, None]("fail-over", "traffic")
CERTIFICATES = Rpc[LabRequest, CertificateDates]("certificates", "maintenance")
CORDON = Rpc[TimedNodesRequest, None]("cordon", "maintenance")
DRAIN = Rpc[TimedNodesRequest, None]("drain", "maintenance")
UNCORDON = Rpc[TimedNodesRequest, None]("uncordon", "maintenance")
REJOIN = Rpc[TimedNodesRequest, None]("rejoin", "maintenance")
DISABLE_BACKENDS = Rpc[DisableBackends, None]("disable-backends", "traffic")
