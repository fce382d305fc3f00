"""Builds the requests for the helper's program from the plan."""

from collections.abc import Iterable

from okd_infra.distros import DISTROS
from okd_infra.onhelper import paths, protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import boot, downloads, helper, installer, nodes
from okd_infra.render.credentials import Credentials
from okd_infra.render.facts import internet_access, lab, lab_without_ingress
from okd_infra.render.files import File, Part, Service
from okd_infra.state.facts import frozen_facts

# We replace the whole configuration of these, so a machine that already runs one is refused.
_EXCLUSIVE_DAEMONS = {"dnsmasq", "docker-registry", "haproxy", "keepalived", "nginx"}


def setup(plan: Plan, machine: Machine, credentials: Credentials) -> protocol.Setup:
    settings, distro = plan.settings.helper, DISTROS[plan.settings.helper.os]
    parts = helper.parts(plan, machine, credentials)
    units = {part.service.unit for part in parts}
    packages = {*settings.packages, *(name for part in parts for name in part.packages)}
    packages.update(distro.packages["program"], distro.packages["tools"])
    if plan.settings.cluster.boot == "iso":
        packages.update(distro.packages["iso"])
    if downloads.needs_nmstate(plan):
        packages.update(distro.packages["nmstate"])
    commands = []
    if not settings.existing:
        packages.update(distro.packages["guest"])
        commands.append(["systemctl", "start", "--no-block", "qemu-guest-agent"])
    if plan.existing_nodes:
        commands.append(["install", "-d", "-m", "700", "-o", distro.web_user, str(paths.TAKEN)])
    if settings.timezone:
        commands.append(["timedatectl", "set-timezone", settings.timezone])
    if distro.has_selinux and "haproxy" in units:
        commands.append(["setsebool", "-P", "haproxy_connect_any", "on"])
    return protocol.Setup(
        disk_gib=None if settings.existing else machine.disk_gib,
        package_manager=distro.package_manager,
        packages=sorted(packages),
        mirror=settings.package_mirror,
        repositories=dict(distro.repositories),
        trust=_services(_trust(plan)),
        commands=commands,
        daemons=sorted(units & _EXCLUSIVE_DAEMONS),
        web=internet_access(plan),
    )


def _trust(plan: Plan) -> list[Part]:
    distro, bundle = DISTROS[plan.settings.helper.os], plan.settings.cluster.trust_bundle
    update = ((distro.trust_command,),)
    service = Service("trust", after_change=update, after_removal=update)
    return (
        [Part(service, (File(f"{distro.trust_folder}/okd-infra.crt", bundle),))] if bundle else []
    )


def files(plan: Plan, machine: Machine, credentials: Credentials) -> protocol.Files:
    return protocol.Files(services=_services(helper.parts(plan, machine, credentials)))


def _services(parts: Iterable[Part]) -> list[protocol.Service]:
    return [
        protocol.Service(
            name=part.service.name,
            unit=part.service.unit,
            listens=list(part.service.listens),
            after_change=[list(command) for command in part.service.after_change],
            after_removal=[list(command) for command in part.service.after_removal],
            is_the_machines=part.service.is_the_machines,
            files=[
                protocol.File(
                    path=file.path,
                    content=file.content,
                    mode=file.mode,
                    group=file.group,
                    checker=list(file.checker),
                    needs_restart=file.needs_restart,
                )
                for file in part.files
            ],
        )
        for part in parts
    ]


def drain_removed(plan: Plan) -> protocol.DrainRemoved:
    return protocol.DrainRemoved(
        lab=lab(plan),
        placement=_placement(plan),
        keeps_nfs=plan.settings.finish.nfs,
        delete_data={name: pool.delete_data for name, pool in plan.settings.workers.items()},
        timeout=plan.settings.cluster.drain_timeout,
    )


def node_to_delete(plan: Plan, node: Machine, vm: str) -> protocol.NodeToDelete:
    timeout = plan.settings.cluster.drain_timeout
    return protocol.NodeToDelete(
        lab=lab_without_ingress(plan),
        name=node.name,
        role=node.role,
        pool=node.pool,
        vm=vm,
        timeout=timeout,
    )


def _placement(plan: Plan) -> protocol.Placement:
    routers = len(plan.routers)
    placement = protocol.Placement(
        masters_schedulable=plan.masters_schedulable,
        routers_on_infra=any(node.is_infra for node in plan.routers),
        # DNS sends traffic to every one of these nodes, whether it runs a router or not.
        router_count=routers if plan.entry_mode == "dns" else min(routers, 2),
    )
    if keys := sorted({taint.key for n in plan.routers if n.is_infra for taint in n.taints}):
        placement["tolerations"] = [{"key": key, "operator": "Exists"} for key in keys]
    return placement


def prepare(plan: Plan, credentials: Credentials) -> protocol.Prepare:
    return protocol.Prepare(
        lab=lab(plan),
        version=plan.settings.cluster.version,
        inputs={file.path: file.content for file in installer.files(plan, credentials)},
        masters_schedulable=plan.masters_schedulable,
        frozen=frozen_facts(plan),
        iso_arguments=_iso_arguments(plan),
        mirror=downloads.mirror_url(plan),
        web=internet_access(plan),
    )


def _iso_arguments(plan: Plan) -> dict[str, str]:
    booted = plan.nodes if plan.settings.cluster.boot == "iso" else ()
    return {node.name: boot.kernel_arguments(plan, node) for node in booted}


def reissue(plan: Plan, vms: dict[str, str]) -> protocol.Reissue:
    arguments = _iso_arguments(plan)
    return protocol.Reissue(
        lab=lab(plan),
        vms=vms,
        iso_arguments=arguments,
        mirror=downloads.mirror_url(plan),
        web=internet_access(plan),
    )


def install(plan: Plan, vms: dict[str, str], tokens: Iterable[str]) -> protocol.Install:
    return protocol.Install(
        lab=lab(plan),
        vms=vms,
        install_tokens=sorted(set(tokens)),
        placement=_placement(plan),
        dresses=nodes.metadata(plan),  # the stored key for the nodes' labels and taints
        mirror=downloads.mirror_url(plan),
        web=internet_access(plan),
        timeout=plan.settings.cluster.install_timeout,
    )
