"""Checks the settings that openshift-install or assisted-service would refuse.

docs/installer-rules.md lists all their rules with sources. Other modules check some of them.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from urllib.parse import urlsplit

from okd_infra.errors import Problem, quoted
from okd_infra.plan import Plan

_AGENT = ("cluster.installer",)
_OR_UPI = "or set cluster.installer: upi"
_LONGEST_BUNDLE = 65535
_CACHE_CA_LENGTH = 700  # characters, at most
_PATH_PART = r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*"
# The hosts that assisted-service's URL pattern lets through, with W for a letter or digit.
_PROXY_HOST = r"(W[-a-z0-9]*W([-.]?W)*|www\.|W([-.]?W)*W\.W+)?W(-{0,2}W)*(\.[a-z]+)?"


def cluster_name(plan: Plan) -> Iterator[Problem]:
    if len(name := plan.settings.cluster.name) > 54:
        yield Problem("cluster.name", f"{name} has more than 54 characters", "shorten it")


def service_network(plan: Plan) -> Iterator[Problem]:
    key, network = "cluster.serviceNetwork", plan.settings.cluster.service_network
    if network.prefixlen < 12:
        fix = f"use a part of it, such as {network.network_address}/16"
        yield Problem(key, f"{network} is larger than the /12 that the installer allows", fix)
    elif network.prefixlen > 25:
        yield Problem(
            key,
            f"{network} has little room for the cluster's own services",
            "use a /24 or larger",
            is_warning=network.prefixlen <= 28,  # the tenth address is the DNS service's
        )


def repositories(plan: Plan) -> Iterator[Problem]:
    for index, entry in enumerate(plan.settings.cluster.image_mirrors):
        names = {
            "source": entry.source,
            **{f"mirrors[{i}]": m for i, m in enumerate(entry.mirrors)},
        }
        for key, name in names.items():
            if flaw := _repository_flaw(name):
                yield Problem(f"cluster.imageMirrors[{index}].{key}", f"{name} {flaw[0]}", flaw[1])
    if (offline := plan.settings.cluster.offline) and (
        flaw := _repository_flaw(f"{offline.registry}/openshift")
    ):
        fix = "write HOST[:PORT][/PATH], with a domain or a port in the host"
        yield Problem("cluster.offline.registry", f"{offline.registry} {flaw[0]}", fix)


def _repository_flaw(name: str) -> tuple[str, str] | None:
    """Returns a message and a fix if the installer would refuse this repository name.

    The installer accepts a host alone, or a name that Docker's normalization would not change.
    """
    host, *path = name.split("/")
    if len(name) > 255 or not all(re.fullmatch(_PATH_PART, part) for part in path):
        return (
            "is not a name that a registry can hold",
            "use up to 255 characters, with a letter or digit on each side of . _ and -",
        )
    if not path:
        return None
    if host != "localhost" and not re.search("[.:]", host):
        return (
            "reads as a name on Docker Hub",
            f"give the host a domain or a port, such as {host}:443/{'/'.join(path)}",
        )
    if host == "index.docker.io" or (host == "docker.io" and len(path) == 1):
        return (
            "is not how the installer spells names on Docker Hub",
            "write docker.io alone, or docker.io/OWNER/IMAGE; library owns the official images",
        )
    return None


def host_prefix(plan: Plan) -> Iterator[Problem]:
    if (prefix := plan.settings.cluster.host_prefix) > 25:
        yield Problem(
            "cluster.hostPrefix",
            f"{prefix} leaves a node fewer than the 128 addresses that the agent installer needs",
            "use 25 or less",
            rests_on=_AGENT,
        )


def base_domain(plan: Plan) -> Iterator[Problem]:
    cluster = plan.settings.cluster
    name, ending = cluster.base_domain, cluster.base_domain.rpartition(".")[2]
    if len(ending) < 2:
        flaw = "ends in a label of one character"
    elif cluster.release >= (4, 16) and re.search(r"([0-9]\.)([0-9]+\.){2}[0-9]", name):
        flaw = "holds four numbers in a row, like an address"
    elif cluster.release < (4, 16) and re.search("-[^-]+-", ending):
        flaw = "has hyphens in two places of its last label"
    elif cluster.release < (4, 15) and re.fullmatch(r"[^.-]{2,}-[^.]*", name):
        flaw = "is a single label with a hyphen"
    else:
        return
    yield Problem(
        "cluster.baseDomain",
        f"{name} {flaw}, which the agent installer refuses",
        f"use a name such as lab.example, {_OR_UPI}",
        rests_on=_AGENT,
    )


def host_names(plan: Plan) -> Iterator[Problem]:
    for node in plan.nodes:
        if node.name in ("localhost4", "localhost6"):
            message = f"{node.name} is a name that the agent installer forbids"
            yield Problem(node.keys["name"], message, "choose another", rests_on=_AGENT)


def proxies(plan: Plan) -> Iterator[Problem]:
    cluster = plan.settings.cluster
    urls = {"http": cluster.proxy.http, "https": cluster.proxy.https} if cluster.proxy else {}
    for key, url in urls.items():
        if not url:
            continue
        if key == "https" and url.startswith("https:") and cluster.release <= (4, 22):
            flaw = "starts with https://, which the agent installer refuses before release 5.0"
            fix = f"use the proxy's http:// address, {_OR_UPI}"
        elif not _is_proxy_host(urlsplit(url).hostname or ""):
            flaw = "has a host name that the agent installer considers malformed"
            fix = "name the proxy by its IP address"
        else:
            continue
        yield Problem(f"cluster.proxy.{key}", f"{quoted(url)} {flaw}", fix, rests_on=_AGENT)


def _is_proxy_host(host: str) -> bool:
    with suppress(ValueError):
        return IPv4Address(host) not in IPv4Network("224.0.0.0/4")
    return bool(re.fullmatch(_PROXY_HOST.replace("W", "[a-z0-9]"), host.removesuffix(".")))


def ssh_keys(plan: Plan) -> Iterator[Problem]:
    for index, key in enumerate(plan.settings.cluster.ssh_keys):
        if not re.fullmatch(r"ssh-(rsa|dss|ed25519)|ecdsa-sha2-nistp\d+", kind := key.split()[0]):
            yield Problem(
                f"cluster.sshKeys[{index}]",
                f"is of the type {kind}, which the agent installer refuses",
                f"use a plain Ed25519, ECDSA or RSA key, {_OR_UPI}",
                rests_on=_AGENT,
            )


def trust_bundle(plan: Plan) -> Iterator[Problem]:
    room = _LONGEST_BUNDLE
    if plan.settings.helper.image_cache:
        room -= _CACHE_CA_LENGTH
    if (length := len(plan.settings.cluster.trust_bundle or "")) > room:
        yield Problem(
            "cluster.trustBundle",
            f"has {length:,} characters, and the agent installer has room for {room:,}",
            "keep only your own CAs; nodes trust the public ones already",
            rests_on=_AGENT,
        )


_Rule = Callable[[Plan], Iterator[Problem]]
_FOR_BOTH_INSTALLERS: tuple[_Rule, ...] = (cluster_name, service_network, repositories)
_FOR_THE_AGENT_INSTALLER: tuple[_Rule, ...] = (
    host_prefix,
    base_domain,
    host_names,
    proxies,
    ssh_keys,
    trust_bundle,
)


def installer(plan: Plan) -> Iterator[Problem]:
    """Applies the installer's rules, which hold only until the cluster is installed."""
    if not plan.history.is_installed:
        for rule in _FOR_BOTH_INSTALLERS + (_FOR_THE_AGENT_INSTALLER if plan.is_agent else ()):
            yield from rule(plan)


RULES = (installer,)
