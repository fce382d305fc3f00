"""Builds the parts that many of the helper's requests and timers have in common."""

from okd_infra.onhelper import protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import installer


def lab(plan: Plan) -> protocol.Lab:
    return protocol.Lab(
        zone=plan.zone,
        installer=plan.settings.cluster.installer,
        boot=plan.settings.cluster.boot,
        boot_url=plan.boot_url,
        api=[str(address) for address in plan.api_addresses],
        ingress=[str(address) for address in plan.ingress_addresses],
        nodes=[_node(plan, node) for node in plan.nodes],
    )


def control_plane_lab(plan: Plan) -> protocol.Lab:
    """The lab with only its control-plane nodes, so that a new worker changes no request."""
    whole = lab(plan)
    return {**whole, "nodes": protocol.control_plane(whole)}


def lab_without_ingress(plan: Plan) -> protocol.Lab:
    """`control_plane_lab` without the ingress addresses, which may be those of workers."""
    return {**control_plane_lab(plan), "ingress": []}


def _node(plan: Plan, node: Machine) -> protocol.Node:
    facts = protocol.Node(
        name=node.name,
        role=node.role,
        pool=node.pool,
        ip=str(node.ip),
        mac=node.mac.lower(),
        is_infra=node.is_infra,
    )
    if node.install_disk:
        facts["existing"] = protocol.InstallPermission(
            disk=node.install_disk, install=plan.install_of(node)
        )
    return facts


def internet_access(plan: Plan) -> protocol.InternetAccess:
    cluster, environment = plan.settings.cluster, {}
    if proxy := cluster.proxy:
        given = {"http_proxy": proxy.http, "https_proxy": proxy.https}
        environment = {name: url for name, url in given.items() if url}
        environment["no_proxy"] = installer.no_proxy(plan)
    return protocol.InternetAccess(proxy_environment=environment, trust_bundle=cluster.trust_bundle)


def backup(plan: Plan) -> protocol.Backup | None:
    if not (settings := plan.settings.backup):
        return None
    return protocol.Backup(
        keep=settings.keep,
        to=settings.to,
        source=",".join(str(helper.ip) for helper in plan.helpers),
        has_proxy=bool(plan.settings.cluster.proxy),
    )
