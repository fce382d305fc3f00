"""What `doctor` and `status` say about the hosts."""

from collections.abc import Iterator
from typing import Any

from okd_infra.errors import UserError
from okd_infra.findings import Finding, listed
from okd_infra.hypervisors.datacenter import Votes
from okd_infra.operations import hosts_costs
from okd_infra.plan import Plan
from okd_infra.remote.access import Access

CHECK = "host-loss"
_FIXES = {
    hosts_costs.ETCD_QUORUM: "put three control-plane nodes on three hosts",
    hosts_costs.HELPER: "have two helpers (helper.count) on two hosts",
    hosts_costs.INGRESS: "put the nodes that run routers on two hosts",
    hosts_costs.NFS: "use a storage class on shared storage in place of finish.nfs",
    hosts_costs.PROXMOX_QUORUM: "give Proxmox a third vote, by a host or a QDevice",
}


def check_host_loss(access: Access) -> list[Finding]:
    """Says which host's loss would stop the cluster. A VM counts where it is, or will be made."""
    plan = access.plan
    if not plan.vms or CHECK in plan.settings.preflight.skip:
        return []
    try:
        vms, datacenter = access.hypervisor.vms(), access.hypervisor.datacenter()
        votes = datacenter.votes() if datacenter else Votes({})
    except UserError:  # another check reports that
        return []
    places = {m.name: vms[m.name].host if m.name in vms else m.host for m in plan.vms}
    return host_loss(plan, places, votes)


def host_loss(plan: Plan, places: dict[str, str], votes: Votes) -> list[Finding]:
    hosts, findings = sorted(set(places.values())), []
    for host in hosts:
        stopping = {name for name, place in places.items() if place == host}
        health = hosts_costs.Health(uses_nfs=plan.settings.finish.nfs)
        costs = hosts_costs.of_machines(plan, health, stopping)
        if not hosts_costs.services_of_helpers(plan):
            costs = [cost for cost in costs if cost.name != hosts_costs.HELPER]
        stops_cluster = any(cost.name != hosts_costs.NFS for cost in costs)
        costs += hosts_costs.of_host(votes, host, set(votes.by_host))
        if not costs:
            continue
        effect = "stop the cluster" if stops_cluster else "not stop the cluster, but"
        message = f"losing {host} would {effect}: {'; '.join(cost.message for cost in costs)}"
        if len(hosts) == 1:  # whoever has one host cannot act on a warning
            findings.append(Finding(CHECK, "ok", f"there is one host, and {message}"))
        else:
            fix = "; ".join(_FIXES[cost.name] for cost in costs)
            findings.append(Finding(CHECK, "warning", message, fix))
    return findings or [Finding(CHECK, "ok", "the cluster survives the loss of any one host")]


def states(access: Access) -> list[dict[str, Any]]:
    """Lists the hosts for `status`. Only a hypervisor that can have several lists any."""
    try:
        if not (datacenter := access.hypervisor.datacenter()):
            return []
        answers, drains = datacenter.hosts(), datacenter.drains()
    except UserError:  # the report says that already, about the VMs
        return []
    drained = {host for hosts in drains.values() for host in hosts}
    return [
        {
            "name": host,
            "isOnline": answers.get(host, False),
            "drained": [name for name, hosts in drains.items() if host in hosts],
        }
        for host in sorted({*answers, *drained})
    ]


def down_with_their_hosts(hosts: list[dict[str, Any]], machines: list[dict[str, Any]]) -> set[str]:
    offline = {host["name"] for host in hosts if not host["isOnline"]}
    drained = {name for host in hosts for name in host["drained"]}
    return {
        machine["name"]
        for machine in machines
        if machine["host"] in offline or (machine["name"] in drained and machine["power"] == "off")
    }


def troubles(
    hosts: list[dict[str, Any]], machines: list[dict[str, Any]]
) -> Iterator[tuple[str, str, bool]]:
    """Yields a host's name, what is wrong with it, and whether that affects this cluster."""
    for host in hosts:
        name = host["name"]
        here = [machine for machine in machines if machine["host"] == name]
        if not host["isOnline"]:
            vms = f", with {listed(each['name'] for each in here)}" if here else ""
            yield name, f"host {name} is offline{vms}", bool(here)
        if host["drained"]:
            running = [machine["name"] for machine in here if machine["power"] == "on"]
            but = f", but runs {listed(running)}" if running else ""
            yield name, f"host {name} is drained{but}; run okd-infra resume-host {name}", True
