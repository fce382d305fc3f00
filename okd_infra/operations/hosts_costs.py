"""Works out what the cluster loses when some of its machines go down."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from okd_infra.findings import listed
from okd_infra.hypervisors.datacenter import Votes
from okd_infra.plan import Machine, Plan

ETCD_QUORUM, PROXMOX_QUORUM = "etcd-quorum", "proxmox-quorum"
HELPER, INGRESS, NFS = "helper", "ingress", "nfs"


class Cost(NamedTuple):
    name: str  # for --accept: one of those above, or a PVC as NAMESPACE/NAME
    message: str


@dataclass(frozen=True)
class Health:
    """The cluster before the machines go down."""

    down: frozenset[str] = frozenset()  # machines that are off, silent or not Ready
    api_error: str | None = None
    etcd_problem: str | None = None  # as its operator reports it
    uses_nfs: bool = False
    pvcs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # that only this node reaches


def of_machines(plan: Plan, health: Health, stopping: Set[str]) -> list[Cost]:
    return [
        *_etcd(plan, health, stopping),
        *_helpers(plan, health, stopping),
        *_ingress(plan, health, stopping),
        *_volumes(health, stopping),
    ]


def of_host(votes: Votes, host: str, other_hosts_up: set[str]) -> list[Cost]:
    """Checks Proxmox's own quorum. A single host has none, and neither has libvirt."""
    if len(votes.by_host) <= 1 or votes.have_quorum(other_hosts_up - {host}):
        return []
    message = (
        "the other hosts lose Proxmox's quorum: no guest can start, "
        "and a host that runs HA guests resets itself"
    )
    return [Cost(PROXMOX_QUORUM, message)]


def names(machines: Sequence[Machine]) -> set[str]:
    return {machine.name for machine in machines}


def _etcd(plan: Plan, health: Health, stopping: Set[str]) -> Iterator[Cost]:
    members = names(plan.control_plane)
    if health.api_error and stopping & names(plan.nodes):
        unknown = "no pod can be moved, and etcd's quorum is unknown"
        yield Cost(ETCD_QUORUM, f"{unknown}, because the API does not answer: {health.api_error}")
    elif stopping & members:
        lost = members & (stopping | health.down)
        if 2 * len(lost) >= len(members):
            left = f"{len(members - lost)} of {len(members)} members left"
            yield Cost(ETCD_QUORUM, f"etcd and the API stop without {listed(lost)} ({left})")
        elif health.etcd_problem and lost <= stopping:
            message = f"etcd could lose its quorum, because its operator is {health.etcd_problem}"
            yield Cost(ETCD_QUORUM, message)


def _helpers(plan: Plan, health: Health, stopping: Set[str]) -> Iterator[Cost]:
    helpers = names(plan.helpers)
    if stopping & helpers and helpers <= stopping | health.down:
        services = " and ".join(services_of_helpers(plan)) or "okd-infra's commands"
        yield Cost(HELPER, f"no helper is left for {services} without {listed(helpers)}")
    if health.uses_nfs and plan.helpers[0].name in stopping:
        yield Cost(NFS, f"the volumes of finish.nfs are on {plan.helpers[0].name} alone")


def services_of_helpers(plan: Plan) -> list[str]:
    """Lists what the running cluster cannot do without, and gets from a helper."""
    services = []
    if plan.settings.dns.mode != "external":
        services.append("DNS")
    if plan.entry_mode == "helper":
        services.append("the load balancer")
    return services


def _ingress(plan: Plan, health: Health, stopping: Set[str]) -> Iterator[Cost]:
    routers = names(plan.routers)
    if stopping & routers and routers <= stopping | health.down:
        yield Cost(INGRESS, f"no node can run a router without {listed(routers)}")


def _volumes(health: Health, stopping: Set[str]) -> Iterator[Cost]:
    for pvc in sorted({pvc for node in stopping for pvc in health.pvcs.get(node, ())}):
        nodes = [node for node, pvcs in health.pvcs.items() if pvc in pvcs]
        yield Cost(pvc, f"no pod can use this PVC without {listed(nodes)}")
