"""The class that declares an RPC, and the types that many requests share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypedDict, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")
RPCS: dict[str, Rpc[Any, Any]] = {}


class Rpc(Generic[Request, Result]):
    handler: Callable[[Request], Result]  # set when its module in handlers/ is imported

    def __init__(
        self,
        name: str,
        module: str = "",
        *,
        is_job: bool = False,  # runs as a systemd unit, and survives a lost connection
        must_finish: bool = False,  # its job or its timer's service must not be stopped half-way
        decode: Callable[[Any], Result] = lambda result: result,
    ) -> None:
        self.name, self.module, self.decode = name, module or name, decode
        self.is_job, self.must_finish = is_job, must_finish
        RPCS[name] = self

    def handled_by(self, handler: Callable[[Request], Result]) -> Callable[[Request], Result]:
        self.handler = handler
        return handler


class InstallPermission(TypedDict):
    """The permission to install an existing machine once, which erases `disk`."""

    disk: str
    install: str


class WithInstallPermission(TypedDict, total=False):
    existing: InstallPermission


class Node(WithInstallPermission):
    name: str
    role: str
    pool: str
    ip: str
    mac: str
    is_infra: bool


class Lab(TypedDict):
    zone: str
    installer: str
    boot: str
    boot_url: str
    api: list[str]
    ingress: list[str]
    nodes: list[Node]


def planned(lab: Lab) -> list[Node]:
    """The nodes that become members of the cluster: all but the bootstrap node."""
    return [node for node in lab["nodes"] if node["role"] != "bootstrap"]


def control_plane(lab: Lab) -> list[Node]:
    return [node for node in lab["nodes"] if node["role"] == "control-plane"]


class InternetAccess(TypedDict):
    """How to reach the internet."""

    proxy_environment: dict[str, str]
    trust_bundle: str | None


class MayBeOffline(TypedDict, total=False):
    is_offline: bool  # only the mirrors can be reached


class DownloadSource(TypedDict):
    mirror: str | None  # of the release's files
    web: InternetAccess


class ClusterCredentials(TypedDict):
    """The credentials that a new helper needs for an installed cluster."""

    token: str  # the install's id, and the serial number of each of its VMs
    kubeconfig: str
    kubeadmin_password: str


class ClusterInfo(TypedDict):
    cluster_id: str
    version: str


class LabRequest(TypedDict):
    lab: Lab


class NodesRequest(TypedDict):
    lab: Lab
    nodes: list[str]


class TimedNodesRequest(TypedDict):
    lab: Lab
    nodes: list[str]
    timeout: int
