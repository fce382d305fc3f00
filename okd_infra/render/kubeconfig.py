"""The administrator's kubeconfig, for a workstation."""

from typing import Any

import yaml

from okd_infra.plan import Plan

Kubeconfig = dict[str, Any]
_INSTALLERS_NAME = "admin"  # of the context and of the user, in every cluster


def portable(kubeconfig: str, plan: Plan, proxy_url: str | None = None) -> str:
    """Rewrites a kubeconfig so that it works without DNS for the cluster's zone.

    It connects to an IP address, and verifies the certificate of `api-int`, which does not change
    when the user replaces the certificate of `api`.
    """
    document = yaml.safe_load(kubeconfig)
    connection = {"server": server(plan), "tls-server-name": f"api-int.{plan.zone}"}
    if proxy_url:
        connection["proxy-url"] = proxy_url
    for entry in document["clusters"]:
        entry["cluster"] |= connection
    return yaml.safe_dump(document, width=2**30)


def name_after_cluster(document: Kubeconfig, plan: Plan) -> None:
    """Renames the installer's context and user, so that the files of two clusters can be merged.

    The stack output keeps the installer's names. A program may refer to them, and a changed
    kubeconfig can make Pulumi replace the resources that were made with it.
    """
    context, user = plan.settings.cluster.name, admin_name(plan)
    if _rename(document["users"], user):
        for entry in document["contexts"]:
            if entry["context"].get("user") == _INSTALLERS_NAME:
                entry["context"]["user"] = user
    is_current = document.get("current-context") == _INSTALLERS_NAME
    if _rename(document["contexts"], context) and is_current:
        document["current-context"] = context


def admin_name(plan: Plan) -> str:
    return f"admin@{plan.settings.cluster.name}"


def _rename(entries: list[dict[str, Any]], name: str) -> bool:
    """Renames the installer's entry, unless the name is taken. Returns whether it did."""
    by_name = {entry["name"]: entry for entry in entries}
    if name in by_name or _INSTALLERS_NAME not in by_name:
        return False
    by_name[_INSTALLERS_NAME]["name"] = name
    return True


def server(plan: Plan) -> str:
    """An API address that stays valid: not the bootstrap node or a single node's load balancer."""
    first, *others = plan.control_plane
    return f"https://{plan.api_addresses[-1] if others else first.ip}:6443"
