"""Writes the administrator's kubeconfig to a file on the workstation, or renews it there."""

from copy import deepcopy
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.private_files import private_file
from okd_infra.plan import Plan
from okd_infra.render.kubeconfig import Kubeconfig, admin_name, name_after_cluster, portable

_CA = "certificate-authority-data"
_EXTENSION = "okd-infra"  # names the stack in a cluster entry; oc keeps it in an edit


def write_kubeconfig(deployment: Deployment, out: Path) -> None:
    """Writes the file. An existing one must be for this lab alone, and keeps the user's edits."""
    plan = deployment.access.plan
    new = yaml.safe_load(portable(deployment.credentials()["kubeconfig"], plan))
    name_after_cluster(new, plan)
    owner = {"name": _EXTENSION, "extension": {"stack": deployment.name.rpartition("/")[2]}}
    new["clusters"][0]["cluster"]["extensions"] = [owner]
    try:
        text = out.read_text() if out.is_file() else ""
        renewed = _renewed(yaml.safe_load(text), new, plan) if text else new
    except (OSError, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        renewed = None  # it is unreadable, or no kubeconfig
    if not renewed:
        raise UserError(
            f"{out} is not this stack's kubeconfig, or holds another cluster too\n"
            "  move it away, or choose another --out"
        )
    with private_file(out) as file:
        file.write(yaml.safe_dump(renewed, width=2**30).encode())


def _renewed(old: Kubeconfig, new: Kubeconfig, plan: Plan) -> Kubeconfig | None:
    """Gives an older file the current address and certificates. Returns None if it is not ours."""
    name_after_cluster(old, plan)
    cluster, admin = new["clusters"][0]["cluster"], new["users"][0]["user"]
    clusters = [entry["cluster"] for entry in old["clusters"]]
    former_admin = {entry["name"]: entry["user"] for entry in old["users"]}[admin_name(plan)]
    own = [each for each in clusters if _is_own(each, cluster, plan)]
    # `oc project` adds copies of the cluster and of the user, under other names.
    own_addresses = [(each["server"], each.get(_CA)) for each in own]
    if not own or any((each["server"], each.get(_CA)) not in own_addresses for each in clusters):
        return None
    if former_admin.keys() != admin.keys():
        return None
    for each in clusters:
        extensions = [*_extensions(each, ours=False), *deepcopy(cluster["extensions"])]
        each |= cluster | {"extensions": extensions}
    for entry in old["users"]:
        if entry["user"] == former_admin:
            entry["user"] = dict(admin)
    return old


def _is_own(old: dict[str, Any], new: dict[str, Any], plan: Plan) -> bool:
    """Tells whether a cluster entry is one that this command wrote for this stack."""
    if old["server"] == plan.api_url:  # as 0.1.0 wrote it, and as any installer does
        return old.get(_CA) == new.get(_CA)
    if old.get("tls-server-name") != new["tls-server-name"]:
        return False
    if old.get(_CA) == new.get(_CA):
        return True
    # A reinstall has changed the CA. Another lab can have the same name, and even the same network.
    host = ip_address(urlsplit(old["server"]).hostname or "")
    is_in_lab = old["server"] == new["server"] or host in plan.cidr
    return is_in_lab and _extensions(old, ours=True) in ([], new["extensions"])


def _extensions(cluster: dict[str, Any], *, ours: bool) -> list[Any]:
    return [
        each for each in cluster.get("extensions") or () if (each["name"] == _EXTENSION) == ours
    ]
