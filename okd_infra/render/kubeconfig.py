"""The administrator's kubeconfig, for a workstation."""

import yaml

from okd_infra.plan import Plan


def portable(kubeconfig: str, plan: Plan, proxy_url: str | None = None) -> str:
    """A kubeconfig that works without DNS for the cluster's zone.

    It connects to an IP address, and asks for the certificate of `api-int`, which stays the
    cluster's own when the user replaces that of `api`.
    """
    document = yaml.safe_load(kubeconfig)
    way = {"server": server(plan), "tls-server-name": f"api-int.{plan.zone}"}
    for entry in document["clusters"]:
        entry["cluster"] |= way | ({"proxy-url": proxy_url} if proxy_url else {})
    return yaml.safe_dump(document, width=2**30)


def server(plan: Plan) -> str:
    """An API address that stays valid: not the bootstrap node or a single node's load balancer."""
    first, *others = plan.control_plane
    return f"https://{plan.api_addresses[-1] if others else first.ip}:6443"
