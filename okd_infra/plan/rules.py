"""Checks which settings can be combined, and the machines' sizes."""

import re
import zoneinfo
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from okd_infra.config.models import MOST_MACHINES, Pool, Settings
from okd_infra.distros import SYSTEM_ACCOUNTS
from okd_infra.errors import Problem, did_you_mean
from okd_infra.plan import Machine, Plan

OLDEST_RELEASE = (4, 14)
_MASTERS = ("controlPlane.count", "controlPlane.nodes")
_RELEASE = ("cluster.version", "cluster.distribution")
_CPU_MODELS_BY_LEVEL = {
    1: r"(kvm|qemu)(32|64)|486|pentium.?|athlon|phenom|core2?duo|conroe|penryn|opteron_g[123]",
    2: r"x86-64-v2(-aes)?|(nehalem|westmere|sandybridge|ivybridge|opteron_g[45])(-.*)?",
}


def pools(settings: Settings) -> dict[str, Pool]:
    workers = {f"workers.{name}": pool for name, pool in settings.workers.items()}
    return {"controlPlane": settings.control_plane, **workers}


def machine_limit(settings: Settings) -> Iterator[Problem]:
    """Refuses too many machines. It runs before the plan is made, so that it is quick."""
    sizes = {key: len(pool.nodes or ()) or pool.count or 0 for key, pool in pools(settings).items()}
    sizes["controlPlane"] = sizes["controlPlane"] or 3
    total = sum(sizes.values()) + settings.helper.count
    if settings.cluster.installer == "upi":
        total += 1  # the bootstrap node
    if total > MOST_MACHINES:
        yield Problem(
            max(sizes, key=sizes.__getitem__),
            f"brings the stack to {total:,} machines, past the limit of {MOST_MACHINES:,}",
            "use fewer nodes",
        )


def pool_members(plan: Plan) -> Iterator[Problem]:
    for key, pool in pools(plan.settings).items():
        if pool.nodes is not None and pool.count is not None:
            yield Problem(f"{key}.count", "a pool has count or nodes, not both", "remove one")
        elif pool.nodes is not None and pool.first_ip:
            yield Problem(
                f"{key}.firstIp", "does not apply to listed nodes", "give each node its own ip"
            )
        elif key != "controlPlane" and pool.nodes is None and pool.count is None:
            yield Problem(key, "has neither count nor nodes", "add one, such as count: 2")


def topology(plan: Plan) -> Iterator[Problem]:
    key = "controlPlane." + ("count" if plan.settings.control_plane.nodes is None else "nodes")
    count = len(plan.control_plane)
    if count not in (1, 3, 4, 5):
        nearest = 5 if count > 5 else 3
        yield Problem(
            key,
            f"a control plane cannot have {count} nodes",
            f"use {nearest}; 1, 3, 4 and 5 can be installed",
            rests_on=_MASTERS,
        )
    elif count > 3 and plan.settings.cluster.release < (4, 18):
        yield Problem(key, f"{count} nodes need release 4.18 or later", "use 3", rests_on=_RELEASE)
    elif count == 1 and plan.is_agent and plan.workers and not plan.history.is_installed:
        yield Problem(
            "workers",
            "the agent installer cannot install workers with a single control-plane node",
            f"raise {key} to 3, or add the workers after the install",
        )
    elif count == 1 and not plan.is_agent:
        yield Problem(
            key,
            "upstream supports a single node with the agent installer only",
            "set cluster.installer: agent",
            is_warning=True,
            rests_on=("cluster.installer",),
        )


def release(plan: Plan) -> Iterator[Problem]:
    cluster = plan.settings.cluster
    is_okd = "okd" in cluster.version
    if is_okd != (cluster.distribution == "okd"):
        yield Problem(
            "cluster.version",
            f"{cluster.version} is not a release of {cluster.distribution}",
            "remove cluster.distribution"
            if is_okd
            else "set cluster.distribution: openshift, or use a tag such as 4.21.0-okd-scos.11",
            rests_on=_RELEASE,
        )
    elif cluster.release < OLDEST_RELEASE:
        yield Problem(
            "cluster.version",
            f"{cluster.version} is too old for the install files that okd-infra writes",
            "use {}.{} or later".format(*OLDEST_RELEASE),
        )
    elif is_okd and cluster.release < (4, 19):
        yield Problem(
            "cluster.version",
            f"{cluster.version} boots Fedora CoreOS first, which breaks agent installs",
            "use 4.19 or later",
            is_warning=not plan.is_agent,
        )
    cpu = plan.hardware.cpu_model
    for level, models in _CPU_MODELS_BY_LEVEL.items():
        if level < cluster.cpu_level and re.fullmatch(models, cpu.lower()):
            yield Problem(
                "proxmox.cpuType",
                f"{cpu} is below x86-64-v{cluster.cpu_level}, which {cluster.version} needs",
                "use host or x86-64-v3",
                rests_on=_RELEASE,
            )


def boot_method(plan: Plan) -> Iterator[Problem]:
    cluster = plan.settings.cluster
    if cluster.boot == "iso" and not plan.is_agent:
        yield Problem(
            "cluster.boot",
            "iso needs the agent installer",
            "set cluster.installer: agent, or boot: pxe",
            rests_on=("cluster.installer",),
        )
    elif plan.settings.network.addressing == "static" and cluster.boot != "iso":
        yield Problem(
            "network.addressing",
            "static runs no DHCP server, which network boot needs",
            "set cluster.boot: iso with cluster.installer: agent, or addressing: dhcp",
            rests_on=("cluster.boot",),
        )


def load_balancer(plan: Plan) -> Iterator[Problem]:
    given, mode = plan.vips, plan.entry_mode
    usable = {"helper": ["vip"], "dns": [], "cluster": ["apiVip", "ingressVip"]}.get(mode, given)
    unusable = [name for name, address in given.items() if address and name not in usable]
    missing = [name for name in ("apiVip", "ingressVip") if not given[name]]

    def problem(key: str, message: str, fix: str) -> Problem:
        basis = "loadBalancer", "helper.count", "network.range", *_MASTERS
        return Problem(key, message, fix, rests_on=basis)

    if mode == "cluster" and len(plan.control_plane) == 1:
        yield problem("loadBalancer.mode", "cluster needs three nodes", "use mode: dns")
    elif mode == "cluster" and not plan.is_agent:
        yield Problem(
            "loadBalancer.mode",
            "cluster needs the agent installer",
            "set cluster.installer: agent, or mode: helper",
            rests_on=("cluster.installer",),
        )
    elif mode == "cluster" and missing:
        yield problem(
            f"loadBalancer.{missing[0]}",
            f"mode cluster needs {' and '.join(missing)}",
            f"give each a free address in {plan.cidr}",
        )
    elif mode == "external" and missing and not given["vip"]:
        yield problem(
            "loadBalancer.vip",
            "mode external needs the address of your load balancer",
            "set vip, or apiVip and ingressVip",
        )
    elif unusable:
        nearest = "helper" if unusable[0] == "vip" else "cluster"
        yield problem(
            f"loadBalancer.{unusable[0]}",
            f"has no use in mode {mode}",
            f"remove it, or set loadBalancer.mode: {nearest}",
        )
    elif mode == "helper" and len(plan.helpers) == 2 and not given["vip"]:
        yield problem(
            "loadBalancer.vip",
            "two helpers need an address to share",
            f"set it to a free address in {plan.cidr}, or set helper.count: 1",
        )
    elif mode == "helper" and given["vip"] and len(plan.helpers) == 1:
        yield problem(
            "loadBalancer.vip",
            "a shared address needs two helpers",
            "remove it, or set helper.count: 2",
        )


def dns_servers(plan: Plan) -> Iterator[Problem]:
    dns = plan.settings.dns
    if dns.mode == "external" and not dns.servers:
        yield Problem("dns.servers", "mode external needs your DNS servers", "list their addresses")
    elif dns.mode == "external" and dns.forwarders:
        yield Problem("dns.forwarders", "has no use in mode external", "remove it")
    elif dns.mode == "helper" and dns.servers:
        yield Problem(
            "dns.servers",
            "has no use while the helper serves DNS",
            "set dns.mode: external, or name them under dns.forwarders",
            rests_on=("dns.mode",),
        )


def helper_settings(plan: Plan) -> Iterator[Problem]:
    helper = plan.settings.helper
    if helper.ip and helper.first_ip:
        yield Problem("helper.firstIp", "means the same as helper.ip", "remove one")
    if helper.existing and not (helper.ip or helper.first_ip):
        yield Problem("helper.ip", "an existing helper needs its address", "add it")
    if helper.existing and helper.count > 1:
        yield Problem("helper.count", "there can be one existing helper only", "set it to 1")
    if helper.host_key and not helper.existing:
        yield Problem(
            "helper.hostKey",
            "a new VM makes its own host key",
            "remove it, or set helper.existing: true",
            rests_on=("helper.existing",),
        )
    if not helper.existing and re.fullmatch(SYSTEM_ACCOUNTS, helper.user):
        yield Problem(
            "helper.user",
            f"{helper.user} is a system user or group, so it cannot become a login",
            "choose another name, such as okd",
            rests_on=("helper.existing",),
        )
    if helper.image_url and re.search(r"\.(xz|gz|zst|bz2|iso)$", helper.image_url):
        yield Problem(
            "helper.imageUrl", "is in a format that cannot be imported", "use a plain qcow2 image"
        )
    if helper.image_cache and helper.os != "debian":
        yield Problem(
            "helper.imageCache", f"is not available on {helper.os}", "set helper.os: debian"
        )


def time_zone(plan: Plan) -> Iterator[Problem]:
    if (zone := plan.settings.helper.timezone) is None:
        return

    # Only a warning: this machine's tz database may be older than the helper's, or absent.
    if (known := zoneinfo.available_timezones()) and zone not in known:
        fix = did_you_mean(zone, known) or "see timedatectl list-timezones"
        yield Problem("helper.timezone", f"{zone} is not a known time zone", fix, is_warning=True)


def unused(plan: Plan) -> Iterator[Problem]:
    helper = plan.settings.helper
    if plan.is_agent and plan.settings.bootstrap_node.model_fields_set:
        message = "has no use, as the agent installer needs no bootstrap node"
        yield Problem("bootstrapNode", message, "remove it", is_warning=True)
    for_vms = {"cores", "memory", "disk", "storage", "vm_id", "host", "image_url", "image_sha256"}
    for name in sorted(for_vms & helper.model_fields_set if helper.existing else ()):
        message = "has no use for an existing helper"
        yield Problem(f"helper.{to_camel(name)}", message, "remove it", is_warning=True)


def web_proxy(plan: Plan) -> Iterator[Problem]:
    proxy = plan.settings.cluster.proxy
    if proxy and not (proxy.http or proxy.https):
        yield Problem("cluster.proxy", "names no proxy", "set http, https or both")
    if proxy and proxy.http and not proxy.http.startswith("http://"):
        yield Problem(
            "cluster.proxy.http", "the installer accepts only http:// here", "write it with http://"
        )
    if proxy and "*" in proxy.no_proxy:
        yield Problem("cluster.proxy.noProxy", "* turns the proxy off", "remove cluster.proxy")


def finishing(plan: Plan) -> Iterator[Problem]:
    finish = plan.settings.finish
    if finish.remove_kubeadmin and not finish.admins:
        yield Problem(
            "finish.removeKubeadmin",
            "would leave nobody who can log in",
            "name someone in finish.admins",
            rests_on=("finish.admins",),
        )
    if "kubeadmin" in finish.admins:
        yield Problem("finish.admins", "kubeadmin is the installer's own user", "use another name")
    if finish.registry == "claim" and not (finish.nfs or plan.default_storage_class):
        yield Problem(
            "finish.registry",
            "the update fails unless the cluster gets a default storage class",
            "make a class in storage the default, set finish.nfs: true, or add a class of your own",
            is_warning=True,
            rests_on=("finish.nfs", "storage"),
        )


def _minimum_sizes(plan: Plan, machine: Machine) -> tuple[int, int, int]:
    """Cores, GiB of memory and GiB of disk. 94 GiB is the installer's 100 GB."""
    if machine.role == "helper":
        return 1, 2, 20
    if machine.role == "worker":
        return 2, 8, 94
    is_alone = machine.role == "control-plane" and len(plan.control_plane) == 1
    return 8 if is_alone and plan.settings.cluster.release < (4, 22) else 4, 16, 94


def sizes(plan: Plan) -> Iterator[Problem]:
    for machine in plan.vms:
        cores, memory, disk = _minimum_sizes(plan, machine)
        is_enforced = plan.is_agent and machine.role != "helper"
        for size, has, least, unit, cannot_boot in (
            ("cores", machine.cores, cores, "", False),
            # The installer tolerates 100 MiB less.
            ("memory", machine.memory_mib / 1024, memory - 100 / 1024, "GiB", memory / 8),
            ("disk", machine.disk_gib, disk, "GiB", 10),
        ):
            if has < least:
                who = "the agent installer's" if is_enforced else "the"
                given = f"{has:g}{unit}" if has == int(has) else f"{machine.memory_mib}MiB"
                yield Problem(
                    machine.keys[size],
                    f"{given} is under {who} minimum for a {machine.role} machine",
                    f"use {round(least)}{unit} or more",
                    is_warning=not is_enforced and has >= cannot_boot,
                    rests_on=_MASTERS if size == "cores" else (),
                )
    rendezvous = plan.control_plane[:1] if plan.is_agent else ()
    for machine in rendezvous:
        if 16 * 1024 - 100 <= machine.memory_mib < 20 * 1024:
            yield Problem(
                machine.keys["memory"],
                f"{machine.name} is the rendezvous node, and can run out of memory at 16GiB",
                "give it 20GiB or more",
                is_warning=True,
            )


RULES = (
    pool_members,
    topology,
    release,
    boot_method,
    load_balancer,
    dns_servers,
    helper_settings,
    time_zone,
    unused,
    web_proxy,
    finishing,
    sizes,
)
