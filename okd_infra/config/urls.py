"""Value types for URLs and jump hosts. No message here repeats a login."""

import re
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network
from typing import Annotated
from urllib.parse import SplitResult, quote, urlsplit

from okd_infra.config.values import USER_NAME, domain, host, network, parsed_by
from okd_infra.errors import Invalid, quoted

_NOT_PLAIN = re.compile(r"[^A-Za-z0-9._~:/?#@!&*+,;=%-]|%(?![0-9A-Fa-f]{2})")
# The last @ ends a login, so a login may contain an @. A /, ? or # would end it too early.
_LOGIN = re.compile(r"([A-Za-z0-9._~:@!&*+,;=-]|%[0-9A-Fa-f]{2})*")


def _split(url: str, example: str) -> SplitResult:
    """Splits and checks a URL. No message repeats the port: it may be part of a password."""
    fix = f"write one such as {example}"
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Invalid("is not a URL", fix) from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Invalid("is not an http or https URL, the only kinds that work here", fix)
    try:
        if parts.port == 0:
            raise ValueError
    except ValueError:
        raise Invalid("has a port that is not a number from 1 to 65535", fix) from None
    host(parts.hostname)
    if odd := _NOT_PLAIN.search(url):
        encoded = quote(odd[0], safe="", errors="replace")
        raise Invalid(f"holds {odd[0]!r}, which has to be percent-encoded", f"write {encoded}")
    return parts


def _url(value: str) -> str:
    # A slash in the password would make the user's name the host.
    if re.match(r"[^/]*//([^/]*|[^/:]*:.*)@", value, re.S):
        raise Invalid(
            "holds a login, which would show in logs and in Pulumi's state",
            "use a URL that needs none; write an @ in its path as %40",
        )
    parts = _split(value, "https://mirror.lab.example/path")
    if "#" in value:
        raise Invalid("holds a #, and the rest is never sent", "remove it, or write %23")
    return parts.geturl() if parts.query else parts.geturl().rstrip("/")


def _base_url(value: str) -> str:
    url = _url(value)
    if "?" in url:
        raise Invalid("has a ? part, so no path can be added to it", "remove it, or write %3F")
    return url


def _proxy_url(value: str) -> str:
    example = "http://proxy.lab.example:3128"
    start = re.match(r"[A-Za-z0-9]+://", value)
    login, at, place = value[start.end() if start else 0 :].rpartition("@")
    if not _LOGIN.fullmatch(login):
        raise Invalid(
            "has a character in its login that a URL cannot hold as it is",
            "percent-encode the name and the password: @ is %40, # is %23, / is %2F, % is %25",
        )
    parts = _split(f"{start[0] if start else 'http://'}{place}", example)
    if place.rstrip("/") != parts.netloc:
        raise Invalid(
            "has more than a login, a host and a port; a proxy's .pac file cannot be used",
            f"name the proxy itself, such as {example}",
        )
    return f"{parts.scheme}://{login}{at}{parts.netloc}"


def endpoint(value: str) -> str:
    """Parses Proxmox's address, which may be a bare name or a URL pasted from a browser."""
    if "@" in value:
        raise Invalid("holds a login", "write the host alone; the login is the proxmoxToken secret")
    start = re.split("[#?]", value)[0]  # the rest is the state of the web interface
    parts = _split(start if "://" in start else f"https://{start}", "https://pve:8006/")
    url = f"https://{host(parts.hostname or '')}:{parts.port or 8006}/"
    if parts.scheme != "https":
        raise Invalid(f"{quoted(value)} is not https, which Proxmox requires", f"write {url}")
    if not re.fullmatch(r"(/api2(/.*)?)?/*", parts.path):
        raise Invalid(f"{quoted(value)} has more than a host and a port", f"write {url}")
    return url


def _no_proxy(value: str) -> str:
    if value == "*":
        return value
    if "," in value:
        raise Invalid(f"{quoted(value)} is several entries", "list each as an item of its own")
    if "%" not in value:  # a zone index
        with suppress(ValueError):  # lists copied from other tools have ::1 or fd00::/8
            return str(IPv6Network(value) if "/" in value else IPv6Address(value))
    if re.fullmatch(r"[\w.*-]+:[0-9]+", value):
        raise Invalid(f"{value} has a port, which the installer refuses here", "leave it out")
    if re.fullmatch(r"[0-9.]+\*[.*]*", value):
        raise Invalid(f"{value} is a wildcard address", "write a network, such as 10.0.0.0/8")
    if "/" in value:
        return str(network(value))
    suffix = re.sub(r"^\*?\.", "", value)
    return host(value) if suffix == value else f".{domain(suffix)}"


def _jump_host(value: str) -> str:
    match = re.fullmatch(
        rf"({USER_NAME})@(\[.*\]|[^:@]+)(?::([1-9][0-9]{{0,4}}))?", value.removeprefix("ssh://")
    )
    if not match or int(match[3] or 22) > 65535:
        raise Invalid(
            f"{quoted(value)} is not one user at one host", "write USER@HOST or USER@HOST:PORT"
        )
    return f"{match[1]}@{host(match[2])}" + (f":{match[3]}" if match[3] else "")


Url = Annotated[str, parsed_by(_url)]
BaseUrl = Annotated[str, parsed_by(_base_url)]
ProxyUrl = Annotated[str, parsed_by(_proxy_url, if_encrypted="http://encrypted.invalid")]
Endpoint = Annotated[str, parsed_by(endpoint, if_encrypted="encrypted.invalid")]
NoProxy = Annotated[str, parsed_by(_no_proxy)]
JumpHost = Annotated[str, parsed_by(_jump_host)]


def libvirt_uri(value: str) -> str:
    fix = "write qemu:///system, or qemu+ssh://USER@HOST/system"
    start, _, options = value.partition("?")
    remote = rf"\+ssh://({USER_NAME}@)?\w[\w.-]*(:[0-9]{{1,5}})?"
    if start.endswith("/session"):
        raise Invalid("is a libvirt user session, which cannot create a network", fix)
    if not re.fullmatch(rf"qemu((\+unix)?://|{remote})/system", start, re.ASCII):
        raise Invalid(f"{quoted(value)} is not a libvirt URI that works here", fix)
    if _NOT_PLAIN.search(options) or "#" in options:
        raise Invalid("has an option that a URI cannot hold as it is", "percent-encode it")
    return value


LibvirtUri = Annotated[str, parsed_by(libvirt_uri)]
