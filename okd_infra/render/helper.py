"""The services that run on a helper, with their packages and files."""

from collections.abc import Iterator

from okd_infra.distros import DISTROS, Distro
from okd_infra.onhelper import paths
from okd_infra.plan import Machine, Plan
from okd_infra.render import (
    alerts,
    boot,
    image_cache,
    load_balancer,
    records,
    security_updates,
    timers,
)
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import UNITS, File, Part, Service, template

_PUBLIC_TIME = "2.pool.ntp.org"


def parts(plan: Plan, helper: Machine, credentials: Credentials) -> tuple[Part, ...]:
    """A helper's services, in the order in which they start."""
    distro = DISTROS[plan.settings.helper.os]
    daemons = [_time(plan, distro), *_dnsmasq(plan, helper, distro)]
    if helper == plan.helpers[0]:
        daemons += image_cache.parts(plan, credentials, distro)
        daemons += [_web(plan, credentials, distro), *_nfs(plan, distro)]
    daemons += timers.parts(plan, helper, distro)
    daemons += load_balancer.parts(plan, helper, credentials, distro)
    daemons += security_updates.parts(plan, helper, credentials, distro)
    daemons += alerts.parts(plan, helper, credentials.alerts_webhook)
    # The resolver is last, so that the helper switches to its own dnsmasq only once it answers.
    return (*_firewall(plan, daemons, distro), *daemons, *_nic_dns(plan), _resolver(plan, distro))


def _time(plan: Plan, distro: Distro) -> Part:
    text = template("chrony.conf", plan=plan, public_pool=_PUBLIC_TIME)
    return Part(
        Service("chrony", distro.time_unit, opens=("123/udp",)),
        (File(distro.chrony_conf, text, checker=("chronyd", "-p", "-f"), needs_restart=True),),
        distro.packages["base"],
    )


def _dnsmasq(plan: Plan, helper: Machine, distro: Distro) -> Iterator[Part]:
    serves = {
        "dns": plan.settings.dns.mode == "helper",
        "dhcp": plan.settings.network.addressing == "dhcp",
        "pxe": plan.settings.cluster.boot == "pxe",
    }
    if not any(serves.values()):
        return
    text = template(
        "dnsmasq.conf", plan=plan, helper=helper, distro=distro, serves=serves, config=paths.CONFIG
    )
    files = [
        File("/etc/dnsmasq.conf", text, checker=("dnsmasq", "--test", "-C"), needs_restart=True),
        File(f"{UNITS}/dnsmasq.service.d/okd-infra.conf", template("dnsmasq.service")),
    ]
    if serves["dns"]:
        files.append(File(f"{paths.CONFIG}/hosts", records.hosts(plan)))
    if serves["dhcp"]:
        for name in ("leases", "lease-names"):
            files.append(File(f"{paths.CONFIG}/{name}", template(name, plan=plan)))
    ports = {"dns": ("53/tcp", "53/udp"), "dhcp": ("67/udp",), "pxe": ("69/udp",)}
    yield Part(
        Service(
            "dnsmasq",
            "dnsmasq",
            listens=(53,) if serves["dns"] else (),
            opens=tuple(port for job in ports if serves[job] for port in ports[job]),
        ),
        tuple(files),
        distro.packages["dns"] + (distro.packages["pxe"] if serves["pxe"] else ()),
    )


def _web(plan: Plan, credentials: Credentials, distro: Distro) -> Part:
    cache = image_cache.nginx_section(plan, credentials)
    text = template(
        "nginx.conf",
        plan=plan,
        distro=distro,
        root=paths.WEB,
        log=paths.WEB_LOG,
        taken=paths.TAKEN,
        cache=cache,
    )
    return Part(
        Service("nginx", "nginx", listens=(8080,), opens=("8080/tcp",)),
        (
            File("/etc/nginx/nginx.conf", text, checker=("nginx", "-t", "-q", "-c")),
            *boot.files(plan),
        ),
        distro.packages["web"],
    )


def _nfs(plan: Plan, distro: Distro) -> Iterator[Part]:
    if plan.settings.finish.nfs:
        text = template("exports", plan=plan, volumes=paths.VOLUMES)
        yield Part(
            Service("nfs", "nfs-server", listens=(2049,), opens=("2049/tcp",)),
            (
                File(f"{paths.VOLUMES}/README", "The cluster's volumes. okd-infra deletes none.\n"),
                File("/etc/exports.d/okd-infra.exports", text),
            ),
            distro.packages["nfs"],
        )


def _firewall(plan: Plan, daemons: list[Part], distro: Distro) -> Iterator[Part]:
    if not distro.has_selinux:
        return
    # Turning the firewall on would cut off whatever else an existing machine serves.
    is_existing = plan.settings.helper.existing
    opens = [opening.partition("/") for part in daemons for opening in part.service.opens]
    yield Part(
        Service("firewall", "firewalld", is_the_machines=is_existing),
        (File("/etc/firewalld/policies/okd-infra.xml", template("firewalld.xml", opens=opens)),),
        () if is_existing else distro.packages["firewall"],
    )


def _nic_dns(plan: Plan) -> Iterator[Part]:
    """Sets the DNS servers of the helper's NIC. Behind NAT, 0.2.0 gave it a public resolver."""
    settings = plan.settings.helper
    if plan.hardware.is_nat and settings.os == "debian" and not settings.existing:
        servers = [str(server) for server in plan.upstream_dns]
        path = "/etc/systemd/network/10-netplan-eth0.network.d/okd-infra.conf"
        # A reload of networkd would take keepalived's address off the NIC.
        service = Service("nic-dns", after_change=(("resolvectl", "dns", "eth0", *servers),))
        yield Part(service, (File(path, template("eth0-dns.conf", servers=servers)),))


def _resolver(plan: Plan, distro: Distro) -> Part:
    servers = plan.settings.dns.servers or ("127.0.0.1",)
    unit, path = {
        "resolved": ("systemd-resolved", "/etc/systemd/resolved.conf.d/okd-infra.conf"),
        "networkmanager": ("NetworkManager", "/etc/NetworkManager/conf.d/zz-okd-infra.conf"),
    }[distro.resolver]
    text = template(f"{distro.resolver}.conf", plan=plan, servers=servers)
    return Part(Service("resolver", unit, is_the_machines=True), (File(path, text),))
