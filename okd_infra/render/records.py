"""The plan's DNS records, in the formats of dnsmasq, hosts files and zone files."""

from okd_infra.plan import Plan
from okd_infra.render.files import template

_ROUTES = ("console-openshift-console", "oauth-openshift", "downloads-openshift-console")


def hosts(plan: Plan) -> str:
    """The hosts file for dnsmasq, in which an address's first name is also its PTR record."""
    forward = [
        r
        for r in plan.dns_records + plan.own_records
        if r.type == "A" and not r.name.startswith("*")
    ]
    return "".join(f"{record.value} {record.name}\n" for record in forward)


def workstation_hosts(plan: Plan) -> str:
    routes = " ".join(f"{route}.apps.{plan.zone}" for route in _ROUTES)
    # The last API server is never the bootstrap node, which goes away.
    return f"{plan.api_addresses[-1]} api.{plan.zone}\n{plan.ingress_addresses[-1]} {routes}\n"


def forwarding_rule(plan: Plan) -> str:
    return f"server=/{plan.zone}/{plan.resolvers[0]}"


def from_behind_nat(plan: Plan) -> str:
    """Instructions for reaching a cluster on a NAT network, as commands for its host."""
    bridge, api, ingress = plan.nat_bridge, plan.api_addresses[-1], plan.ingress_addresses[-1]
    ports = {6443: api, 443: ingress, 80: ingress}
    manager = "/etc/NetworkManager"
    groups = {
        "To resolve the cluster's names on the host, add those lines to its /etc/hosts.": [],
        # The domain comes first: without one, every query of the host would go to the helper.
        "Or, with systemd-resolved (Fedora, Ubuntu), run there:": [
            f"sudo resolvectl domain {bridge} '~{plan.zone}'",
            f"sudo resolvectl dns {bridge} {plan.resolvers[0]}",
        ],
        "Or, with NetworkManager and no systemd-resolved (EL, a Debian desktop), run there:": [
            f"echo {forwarding_rule(plan)} | sudo tee {manager}/dnsmasq.d/{bridge}.conf",
            f"printf '[main]\\ndns=dnsmasq\\n' | sudo tee {manager}/conf.d/okd-infra.conf",
            "sudo systemctl reload NetworkManager",
        ],
        "To let your LAN in, point the names in those lines at the host.": [],
        "With SELinux (Fedora, EL), first run there:": [
            "sudo setsebool systemd_socket_proxyd_bind_any=on systemd_socket_proxyd_connect_any=on"
        ],
        "With firewalld (Fedora, EL), run there:": [
            "sudo firewall-cmd " + " ".join(f"--add-port={port}/tcp" for port in ports)
        ],
        "Then, on any host, run there:": [
            f"sudo systemd-run --unit {bridge}-{port} --socket-property ListenStream={port} "
            f"/usr/lib/systemd/systemd-socket-proxyd {address}:{port}"
            for port, address in ports.items()
        ],
    }
    return "\n".join("\n  ".join([heading, *commands]) for heading, commands in groups.items())


def zones(plan: Plan) -> dict[str, str]:
    """Zone text by origin: the cluster's zone, and the reverse zone around its network."""
    octets = str(plan.cidr.network_address).split(".")[: min(plan.cidr.prefixlen // 8, 3)]
    reverse = ".".join([*reversed(octets), "in-addr.arpa"])
    servers = plan.settings.dns.servers
    return {
        origin: template(
            "zone",
            origin=origin,
            zone=plan.zone,
            servers=servers if kind == "A" else (),
            records=[record for record in plan.dns_records if record.type == kind],
        )
        for origin, kind in ((plan.zone, "A"), (reverse, "PTR"))
    }
