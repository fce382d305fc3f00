"""Each node's labels, taints and annotations, and the profiles of its extra NICs."""

from typing import Any

from okd_infra.onhelper.protocol import NodeMetadata
from okd_infra.plan import Machine, Plan
from okd_infra.render.addons.proxmox import REGION
from okd_infra.render.files import template


def metadata(plan: Plan) -> dict[str, NodeMetadata]:
    """The labels, taints and annotations of each node that has any."""
    found = {}
    for node in plan.control_plane + plan.workers:
        taints = [{k: v for k, v in taint._asdict().items() if v} for taint in node.taints]
        node_metadata = NodeMetadata(labels=dict(node.labels), annotations={}, taints=taints)
        if has_zone(plan, node):
            # The CSI driver finds a VM by these, because its name differs from the Node's.
            topology = {
                "topology.kubernetes.io/region": REGION,
                "topology.kubernetes.io/zone": node.current_host,
            }
            node_metadata["labels"] |= topology
            node_metadata["annotations"]["proxmox.sinextra.dev/instance-id"] = str(node.vm_id)
        if any(node_metadata.values()):
            found[node.name] = node_metadata
    return found


def has_zone(plan: Plan, machine: Machine) -> bool:
    """Whether a machine's Node is labelled with its host, for the Proxmox storage driver."""
    has_disks = any(each.proxmox for each in plan.settings.storage.values())
    return has_disks and machine.role in ("control-plane", "worker") and not machine.is_existing


def connections(node: Machine) -> dict[str, str]:
    """The NetworkManager profiles of a node's extra NICs, by connection name."""
    named = {f"okd-infra-net{number}": nic for number, nic in enumerate(node.nics, 1)}
    return {
        name: template("nic.nmconnection", connection=name, nic=nic) for name, nic in named.items()
    }


def nics(plan: Plan) -> dict[str, Any]:
    """The extra NICs of each node, for the tasks that configure them."""
    return {
        node.name: {
            "ip": str(node.ip),
            "files": connections(node),
            "cards": [  # the stored key for the NICs
                {
                    "mac": n.mac.lower(),
                    "mtu": n.mtu,
                    "addresses": [str(n.address)] if n.address else [],
                }
                for n in node.nics
            ],
        }
        for node in plan.nodes
        if node.nics
    }
