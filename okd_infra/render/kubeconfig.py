"""The administrator's kubeconfig, for a workstation."""

import yaml

from okd_infra.plan import Plan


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


def server(plan: Plan) -> str:
    """An API address that stays valid: not the bootstrap node or a single node's load balancer."""
    first, *others = plan.control_plane
    return f"https://{plan.api_addresses[-1] if others else first.ip}:6443"
