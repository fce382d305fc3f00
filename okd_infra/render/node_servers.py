"""The MachineConfigs that name the nodes' DNS and time servers."""

import base64
from typing import Any

from okd_infra.plan import Plan
from okd_infra.render.files import template

ROLES = "master", "worker"


def time_config(plan: Plan, role: str) -> dict[str, Any]:
    return _machine_config(plan, role, "chrony", {"/etc/chrony.conf": "node-chrony.conf"})


def dns_config(plan: Plan, role: str) -> dict[str, Any]:
    """Overrides the DNS servers that a node was installed with. An install does not need it.

    It holds no connection profile: with one in its Ignition config, CoreOS would not keep the
    static address of a new node's kernel arguments.
    """
    templates = {
        "/etc/NetworkManager/conf.d/10-okd-infra-dns.conf": "node-dns.conf",
        "/etc/systemd/resolved.conf.d/90-okd-infra-dns.conf": "node-resolved.conf",
    }
    return _machine_config(plan, role, "okd-infra-dns", templates)


def _machine_config(plan: Plan, role: str, name: str, templates: dict[str, str]) -> dict[str, Any]:
    files = [_file(path, template(source, plan=plan)) for path, source in templates.items()]
    return {
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {
            "name": f"99-{role}-{name}",
            "labels": {"machineconfiguration.openshift.io/role": role},
        },
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": files}}},
    }


def _file(path: str, text: str) -> dict[str, Any]:
    encoded = base64.b64encode(text.encode()).decode()
    return {
        "path": path,
        "mode": 0o644,
        "overwrite": True,
        "contents": {"source": f"data:text/plain;charset=utf-8;base64,{encoded}"},
    }
