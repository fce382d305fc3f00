"""Recognizes public DNS resolvers, which cannot answer for a lab's private zone."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from okd_infra.config.models import Settings
from okd_infra.errors import Problem

TAKE_IT_OUT = "take it out of dns.servers, and have your own servers forward to it"
_WELL_KNOWN = (
    *("1.1.1.0/24", "1.0.0.0/24"),  # Cloudflare
    *("8.8.8.8", "8.8.4.4"),  # Google
    *("9.9.9.0/24", "149.112.112.0/24"),  # Quad9
    *("208.67.222.0/24", "208.67.220.0/24"),  # OpenDNS
    *("94.140.14.0/23", "4.2.2.0/29"),  # AdGuard, Level 3
)


def is_public_resolver(server: IPv4Address) -> bool:
    return any(server in IPv4Network(network) for network in _WELL_KNOWN)


def public_servers(settings: Settings) -> Iterator[Problem]:
    """Warns of a public resolver in dns.servers. It is not an error: the zone may be public."""
    for index, server in enumerate(settings.dns.servers if settings.dns.mode == "external" else ()):
        if is_public_resolver(server):
            message = f"{server} is a public resolver, and nodes may ask it for the cluster's names"
            yield Problem(f"dns.servers[{index}]", message, TAKE_IT_OUT, is_warning=True)
