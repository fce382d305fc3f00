"""The calls that create boot media, and admit nodes to the cluster."""

from __future__ import annotations

from typing import TypedDict

from .base import ClusterCredentials, DownloadSource, Lab, Rpc


class NodeMetadata(TypedDict):
    labels: dict[str, str]
    annotations: dict[str, str]
    taints: list[dict[str, str]]


class WithTolerations(TypedDict, total=False):
    tolerations: list[dict[str, str]]  # of the routers, for a tainted infra pool


class Placement(WithTolerations):
    masters_schedulable: bool
    routers_on_infra: bool
    router_count: int


class Prepare(DownloadSource):
    lab: Lab
    version: str
    inputs: dict[str, str]
    masters_schedulable: bool
    frozen: dict[str, str]
    iso_arguments: dict[str, str]


class Prepared(TypedDict):
    token: str
    isos: dict[str, str]  # node name to the label of the ISO that it needs
    made_at: float  # changes when the ISOs are recreated, so that they are uploaded again


class Reissue(DownloadSource):
    lab: Lab
    vms: dict[str, str]
    iso_arguments: dict[str, str]


class Install(DownloadSource):
    lab: Lab
    vms: dict[str, str]  # node name to a value that is new with each VM
    install_tokens: list[str]  # the install ids in the VMs' serial numbers
    placement: Placement
    dresses: dict[str, NodeMetadata]  # by node name
    timeout: int


class ApproveCsrs(TypedDict):
    lab: Lab
    dresses: dict[str, NodeMetadata]


PREPARE = Rpc[Prepare, Prepared]("prepare", is_job=True)
REISSUE = Rpc[Reissue, dict[str, str]]("reissue", "prepare")  # returns Prepared.isos
INSTALL = Rpc[Install, ClusterCredentials]("install", is_job=True)
APPROVE_CSRS = Rpc[ApproveCsrs, None]("tend", "csr_timer")
REOFFER = Rpc[str, None]("reoffer", "prepare")  # permits another install at this address
