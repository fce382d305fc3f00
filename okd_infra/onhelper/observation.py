"""Looks at the helper and the cluster, and judges nothing."""

from __future__ import annotations

import csv
import http.client
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from . import csr, downloads, health, kube, members, offers, state
from .messages import Lab, Look

_BOOTSTRAP = "/api/v1/namespaces/kube-system/configmaps/bootstrap"
_CERTIFICATES_SECONDS = 24 * 3600
_POOLS = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools"


@dataclass
class ClusterView:
    """What the API says. Each complaint is None where all is well."""

    error: str | None = None
    is_bootstrapped: bool = False
    nodes: dict[str, str | None] = field(default_factory=dict)
    operators: dict[str, str | None] = field(default_factory=dict)
    rollouts: dict[str, str | None] = field(default_factory=dict)
    pending: list[list[str | None]] = field(default_factory=list)  # request, node, objection
    serving: list[str] = field(default_factory=list)  # nodes whose serving request is approved

    @property
    def awaits_approval(self) -> bool:
        return any(not objection for _, _, objection in self.pending)


@dataclass
class Observation:
    is_prepared: bool
    has_expired: bool  # the installer's certificates, before the bootstrap could replace them
    is_bootstrapped: bool
    is_installed: bool
    leases: dict[str, str]
    fetches: dict[str, list[str]]
    answering: list[str]
    backends: dict[str, dict[str, str]]  # node, backend, state
    cluster: ClusterView

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> Observation:
        return cls(**{**given, "cluster": ClusterView(**given["cluster"])})


def observe(request: Look) -> dict[str, Any]:
    return asdict(everything(request["lab"]))


def everything(lab: Lab) -> Observation:
    saved = state.load()
    cluster = view(kube.client(lab), lab)[0] if saved.identity else ClusterView("no install yet")
    is_bootstrapped = saved.is_bootstrapped or cluster.is_bootstrapped
    return Observation(
        has_expired=not is_bootstrapped and 0 < saved.made_at < time.time() - _CERTIFICATES_SECONDS,
        is_prepared=saved.identity is not None,
        is_bootstrapped=is_bootstrapped,
        is_installed=saved.is_installed,
        leases=offers.leases(),
        fetches={address: sorted(served) for address, served in offers.fetches().items()},
        answering=sorted(offers.answering(node["ip"] for node in lab["nodes"])),
        backends=_backends(),
        cluster=cluster,
    )


def view(api: kube.Api, lab: Lab) -> tuple[ClusterView, dict[str, Any]]:
    """The view, and the Nodes that it was made from."""
    try:
        nodes = members.by_name(api, lab)
        requests = api.items(csr.CSRS)
        operators = api.items(f"{kube.CONFIG}/clusteroperators")
        version = api.find(f"{kube.CONFIG}/clusterversions/version") or {}
        pools = health.complaints(api.items(_POOLS), health.POOL)
        bootstrap = api.find(_BOOTSTRAP) or {}
    except kube.ApiError as error:
        return ClusterView(str(error)), {}
    ready = health.ready(nodes)
    return ClusterView(
        is_bootstrapped=bootstrap.get("data", {}).get("status") == "complete",
        nodes={name: health.complaint(node, health.NODE) for name, node in nodes.items()},
        operators=health.complaints(operators, health.OPERATOR),
        rollouts={
            "cluster version": health.complaint(version, health.VERSION),
            **{f"machine config pool {name}": text for name, text in pools.items()},
        },
        pending=[
            [request["metadata"]["name"], *csr.judge(request, lab, ready)]
            for request in filter(csr.is_pending, requests)
        ],
        serving=[
            csr.judge(request, lab, ready).node
            for request in requests
            if request["spec"]["signerName"] == csr.SERVING and not csr.is_pending(request)
        ],
    ), nodes


def _backends() -> dict[str, dict[str, str]]:
    backends: dict[str, dict[str, str]] = {}
    with suppress(OSError, http.client.HTTPException):  # some labs have no HAProxy
        page = downloads.open_url("http://127.0.0.1:9000/;csv", downloads.DIRECT, timeout=2).read()
        for row in csv.DictReader(page.decode().removeprefix("# ").splitlines()):
            if row.get("pxname") in ("api", "machine-config", "ingress-http", "ingress-https"):
                backends.setdefault(row["svname"], {})[row["pxname"]] = row["status"].split()[0]
    return backends
