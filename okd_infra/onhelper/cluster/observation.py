"""Collects the state of the helper and the cluster. `readiness` and `diagnosis` interpret it."""

from __future__ import annotations

import csv
import http.client
import shutil
import time
from contextlib import suppress
from typing import Any

from .. import paths
from ..boot import offers
from ..host import downloads, state
from ..protocol import HAPROXY_STATUS_PORT, ClusterView, Lab, Observation
from . import backups, csr, drain, health, kube, owned_nodes, served, version

_BOOTSTRAP = "/api/v1/namespaces/kube-system/configmaps/bootstrap"
_CERTIFICATES_SECONDS = 24 * 3600
_HAPROXY_STATS = f"http://127.0.0.1:{HAPROXY_STATUS_PORT}/;csv"
_CONFIG_STATE = "machineconfiguration.openshift.io/state"


def everything(lab: Lab) -> Observation:
    saved = state.load()
    cluster = view(kube.client(lab), lab)[0] if saved.identity else ClusterView("no install yet")
    is_old = 0 < saved.generated_at < time.time() - _CERTIFICATES_SECONDS
    disk = shutil.disk_usage(paths.HOME)
    observed = Observation(
        has_expired=is_old and not cluster.is_bootstrapped,
        is_prepared=saved.identity is not None,
        is_bootstrapped=cluster.is_bootstrapped,
        is_installed=saved.is_installed,
        leases=offers.leases(),
        fetches={address: sorted(files) for address, files in offers.fetches().items()},
        answering=sorted(offers.answering(node["ip"] for node in lab["nodes"])),
        backends=backends(),
        cluster=cluster,
        last_backup=backups.newest(),
        disk_size=disk.total,
        disk_free=disk.free,
    )
    if saved.is_installed and not cluster.error:
        _add_version_and_expiries(observed, kube.client(lab), lab)
    return observed


def _add_version_and_expiries(observed: Observation, api: kube.Api, lab: Lab) -> None:
    info = version.cluster_info(api)
    observed.version, observed.expiries = info["version"] if info else None, served.expiries(lab)
    with suppress(kube.ApiError):
        observed.age = time.time() - version.installed_at(api)
        if expiry := version.signer_expiry(api):
            observed.expiries[version.SIGNER] = expiry


def view(api: kube.Api, lab: Lab) -> tuple[ClusterView, dict[str, Any]]:
    """The cluster's state, and the Nodes from which it was read."""
    was_bootstrapped = state.load().is_bootstrapped
    try:
        nodes = owned_nodes.by_name(api, lab)
        requests = api.items(csr.CSRS)
        operators = api.items(f"{kube.CONFIG}/clusteroperators")
        release = api.find(version.PATH) or {}
        pools = api.items(kube.MACHINE_CONFIG_POOLS)
        bootstrap = api.find(_BOOTSTRAP) or {}
    except kube.ApiError as error:
        return ClusterView(str(error), was_bootstrapped), {}
    ready = health.ready(nodes)
    new = {name: node for name, node in nodes.items() if not owned_nodes.has_joined(node)}
    cordoned = sorted(name for name, node in nodes.items() if drain.is_cordoned_by_user(node))
    held = _held_pools(pools, nodes, cordoned)
    cause = f"not Updated while {', '.join(cordoned)} stays cordoned; see okd-infra oc adm uncordon"
    pool_problems = health.problems(pools, health.POOL) | dict.fromkeys(held, cause)
    return ClusterView(
        is_bootstrapped=was_bootstrapped or bootstrap.get("data", {}).get("status") == "complete",
        nodes={name: health.problem(node, health.NODE) for name, node in nodes.items()},
        operators=health.problems(operators, health.OPERATOR),
        rollouts={
            "cluster version": health.problem(release, health.VERSION),
            **{f"machine config pool {name}": text for name, text in pool_problems.items()},
        },
        pending=[
            [request["metadata"]["name"], *csr.review(request, lab, ready)]
            for request in filter(csr.is_pending, requests)
        ],
        unserved=csr.uncertified(lab, new, requests, time.time()),
        cordoned=cordoned,
        held_pools=held,
        degraded=_degraded(operators, release, pools),
        rebooting={name: _ready_changed_at(n) for name, n in nodes.items() if _is_rebooting(n)},
    ), nodes


def _degraded(operators: list[Any], release: Any, pools: list[Any]) -> dict[str, str]:
    of_operators = health.problems(operators, {"Available": True, "Degraded": False})
    of_pools = health.problems(pools, {"Degraded": False})
    problems = {
        **{f"operator {name}": text for name, text in of_operators.items()},
        "cluster version": health.problem(release, {"Failing": False}),
        **{f"machine config pool {name}": text for name, text in of_pools.items()},
    }
    return {name: text for name, text in problems.items() if text}


def _is_rebooting(node: Any) -> bool:
    """Whether the machine config operator is updating the node, or okd-infra has cordoned it."""
    is_cordoned_by_us = node["spec"].get("unschedulable") and not drain.is_cordoned_by_user(node)
    return bool(is_cordoned_by_us) or kube.annotation(node, _CONFIG_STATE) == "Working"


def _ready_changed_at(node: Any) -> float:
    for condition in node.get("status", {}).get("conditions") or ():
        if condition["type"] == "Ready" and condition.get("lastTransitionTime"):
            return kube.seconds(condition["lastTransitionTime"])
    return kube.created_at(node)


def _held_pools(pools: list[Any], nodes: dict[str, Any], cordoned: list[str]) -> list[str]:
    """The MachineConfigPools that are not Updated only because the user has cordoned a node."""
    unschedulable = {name for name, node in nodes.items() if node["spec"].get("unschedulable")}
    if not cordoned or unschedulable != set(cordoned) or health.ready(nodes) != nodes.keys():
        return []
    return [pool["metadata"]["name"] for pool in pools if health.is_only_short_of_ready_nodes(pool)]


def backends() -> dict[str, dict[str, str]]:
    states: dict[str, dict[str, str]] = {}
    with suppress(OSError, http.client.HTTPException):  # some labs have no HAProxy
        page = downloads.open_url(_HAPROXY_STATS, downloads.DIRECT, timeout=2).read()
        for row in csv.DictReader(page.decode().removeprefix("# ").splitlines()):
            if row.get("pxname") in ("api", "machine-config", "ingress-http", "ingress-https"):
                states.setdefault(row["svname"], {})[row["pxname"]] = row["status"].split()[0]
    return states
