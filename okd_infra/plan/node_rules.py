"""Checks the nodes' labels, taints and extra NICs."""

from collections.abc import Iterator
from ipaddress import IPv4Address

from okd_infra.errors import Problem
from okd_infra.plan import Plan
from okd_infra.plan.addressing import cluster_networks

_RESERVED_LABELS = (
    *("kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"),
    *(f"node-role.kubernetes.io/{role}" for role in ("master", "control-plane", "worker", "infra")),
)


def labels(plan: Plan) -> Iterator[Problem]:
    for node in plan.nodes:
        for key in node.labels:
            if key in _RESERVED_LABELS or key.startswith("okd-infra/"):
                fix = "set infra: true instead" if key.endswith("/infra") else "remove it"
                yield Problem(node.keys["labels"], f"{key} is not a label to set by hand", fix)


def taints(plan: Plan) -> Iterator[Problem]:
    for node in plan.nodes:
        if node.role == "control-plane" and node.repels_pods:
            message = "would keep the cluster's own operators off the control plane"
            fix = "remove it; with two untainted workers, the control plane runs no workloads"
            yield Problem(node.keys["taints"], message, fix)
        kinds = [(taint.key, taint.effect) for taint in node.taints]
        if len(set(kinds)) < len(kinds):
            yield Problem(node.keys["taints"], "has one key twice with one effect", "remove one")


def networks(plan: Plan) -> Iterator[Problem]:
    own = cluster_networks(plan)
    holders: dict[IPv4Address, str] = {}
    for node in plan.nodes:
        key = node.keys.get("nics", "")
        for address in filter(None, (nic.address for nic in node.nics)):
            network = address.network
            if clashes := [name for name, other in own.items() if other.overlaps(network)]:
                yield Problem(key, f"{network} overlaps {clashes[0]}", "use a network of its own")
            elif address.ip in (network.network_address, network.broadcast_address):
                message = f"has no address left in {network} for {node.name}"
                yield Problem(key, message, "choose a lower firstIp")
            elif (holder := holders.setdefault(address.ip, node.name)) != node.name:
                message = f"gives {node.name} the address {address.ip}, which {holder} has"
                yield Problem(key, message, "choose another firstIp")


RULES = labels, taints, networks
