"""Value types for single settings. Each gives one canonical spelling, or says what is wrong.

Whatever passes here is safe to write into a daemon's configuration as it is.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Interface
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from okd_infra.errors import Invalid, quoted

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_COPY_IT = "copy it from the Proxmox web interface"
USER_NAME = r"[A-Za-z_][A-Za-z0-9._-]{0,31}"
_MIB_PER_UNIT = {"m": 1, "g": 1024, "t": 1024**2}
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}


class Encrypted:
    """A `secure:` value, which only Pulumi can read."""


ENCRYPTED = Encrypted()


def text(value: object) -> str:
    if isinstance(value, Encrypted):
        raise Invalid("is encrypted", "only Pulumi can read it")
    if isinstance(value, bool | float):
        kind = quoted(value) if isinstance(value, bool) else "a number"  # it may be a password
        raise Invalid(f"YAML read this as {kind}, not as text", "put it in quotes")
    if value is None:
        raise Invalid("is empty", "fill it in, or remove it")
    if not isinstance(value, str | int):
        raise Invalid(f"is {quoted(value)}, not a single value", "write one value here")
    return str(value).strip()


def parsed_by(parse: Callable[[str], Any], *, if_encrypted: str | None = None) -> BeforeValidator:
    """Makes a validator. `if_encrypted` replaces a `secure:` value that no plan needs."""

    def validate(value: object) -> Any:
        return parse(if_encrypted if value is ENCRYPTED and if_encrypted else text(value))

    return BeforeValidator(validate)


def matching(pattern: str, what: str, fix: str, *, lower: bool = False) -> BeforeValidator:
    def parse(value: str) -> str:
        clean = value.lower() if lower else value
        if not (value.isascii() and re.fullmatch(pattern, clean, re.ASCII)):
            raise Invalid(f"{quoted(value)} is not {what}", fix)
        return clean

    return parsed_by(parse)


@dataclass(frozen=True)
class WholeNumber:
    least: int
    most: int

    def __call__(self, value: object) -> int:
        digits = str(value).removesuffix(".0") if isinstance(value, float) else text(value)
        if not re.fullmatch(r"[0-9]{1,12}", digits) or not self.least <= int(digits) <= self.most:
            raise Invalid(
                f"{quoted(value)} is not a whole number from {self.least} to {self.most}",
                "use a number in that range",
            )
        return int(digits)


def whole_number(least: int, most: int) -> BeforeValidator:
    return BeforeValidator(WholeNumber(least, most))


def _flag(value: object) -> bool:
    word = str(value).lower() if isinstance(value, bool) else text(value).lower()
    if word not in {"true", "yes", "on", "false", "no", "off"}:
        raise Invalid(f"{quoted(value)} is neither true nor false", "write true or false")
    return word in {"true", "yes", "on"}


def label(value: str) -> str:
    name = value.lower().removesuffix(".")
    if not (value.isascii() and re.fullmatch(_LABEL, name)):
        nearest = re.sub(r"[^a-z0-9]+", "-", name.split(".")[0])[:40].strip("-") or "node-1"
        raise Invalid(
            f"{quoted(value)} is not a valid DNS label",
            f"use up to 63 letters, digits and inner hyphens, such as {nearest}",
        )
    return name


def domain(value: str) -> str:
    name = value.lower().removesuffix(".")
    if not (value.isascii() and len(name) <= 253 and re.fullmatch(_DOMAIN, name)):
        raise Invalid(
            f"{quoted(value)} is not a valid host or domain name",
            "use letters, digits, inner hyphens and dots, such as lab.example",
        )
    return name


def host(value: str) -> str:
    """Checks a host name or address. A resolver would misread 10.0.1 and 10.0.0.010."""
    _refuse_ipv6(value)
    is_numeric = re.fullmatch(r"[0-9.]+", value)
    return str(address(value.removesuffix("."))) if is_numeric else domain(value)


def _refuse_ipv6(value: str) -> None:
    try:
        IPv6Interface(value.strip("[]"))
    except ValueError:
        return
    raise Invalid(f"{quoted(value)} is IPv6, which okd-infra does not support", "use IPv4")


def address(value: str) -> IPv4Address:
    _refuse_ipv6(value)
    try:
        return IPv4Address(value)
    except ValueError:
        fix = "write four numbers from 0 to 255, without leading zeros, such as 192.168.40.15"
        if "/" in value:
            fix = "leave out the prefix length; it comes from network.cidr"
        raise Invalid(f"{quoted(value)} is not an IPv4 address", fix) from None


def network(value: str) -> IPv4Network:
    _refuse_ipv6(value)
    try:
        interface = IPv4Interface(value) if "/" in value else None
    except ValueError:
        interface = None
    if interface is None:
        raise Invalid(
            f"{quoted(value)} is not an IPv4 network",
            "write an address and a prefix length, such as 192.168.40.0/24",
        )
    if interface.ip != interface.network.network_address:
        raise Invalid(f"{value} has host bits set", f"write {interface.network}")
    return interface.network


def _mac(value: object) -> str:
    # YAML reads unquoted digits as a number. One of twelve digits was not octal and has lost no
    # zero, so it is accepted, unless it ends in 00: that may have been typed as the exponent E2.
    if isinstance(value, int | float) and not re.fullmatch(r"[0-9]{12}(?<!00)", str(value)):
        raise Invalid(
            f"YAML read this MAC address as the number {quoted(value)}",
            "put it in quotes, or separate the pairs with colons",
        )
    groups = re.split(r"[:. -]", text(value))
    digits = "".join(groups)
    if not re.fullmatch(r"[0-9A-Fa-f]{12}", digits) or any(len(group) % 2 for group in groups):
        raise Invalid(
            f"{quoted(value)} is not a MAC address",
            "write six pairs of hex digits, such as BC:24:11:00:00:30",
        )
    if int(digits[:2], 16) & 1 or not int(digits, 16):
        raise Invalid(
            f"{quoted(value)} is a multicast or null address, which no NIC can have",
            "start it with an even number, such as 02",
        )
    return ":".join(re.findall("..", digits.upper()))


def _mebibytes(value: object) -> int:
    written = str(value) if isinstance(value, float) else text(value)
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*(?:([mgt])i?b?)?", written.lower())
    if not match:
        raise Invalid(
            f"{quoted(value)} is not a size in MiB, GiB or TiB",
            "write a number and a unit, such as 16GiB or 1.5TiB",
        )
    number, unit = match.groups()
    if not unit:
        likely = "MiB" if Decimal(number) >= 2048 else "GiB"
        raise Invalid(f"{number} has no unit", f"add one, such as {number}{likely}")
    size = Decimal(number) * _MIB_PER_UNIT[unit]
    if size != int(size) or not 0 < size <= 1024**3:
        raise Invalid(
            f"{quoted(value)} is not a whole number of MiB from 1 MiB to 1024 TiB",
            "use a size such as 16GiB",
        )
    return int(size)


def _gibibytes(value: object) -> int:
    whole, rest = divmod(_mebibytes(value), 1024)
    if rest:
        raise Invalid(
            f"{quoted(value)} is not a whole number of GiB, as disks are",
            f"use {whole + 1}GiB",
        )
    return whole


def _seconds(value: str) -> int:
    part = r"([0-9]{1,6}(?:\.[0-9]{1,3})?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?)\s*"
    parts = (
        re.findall(part, value.lower()) if re.fullmatch(f"({part}){{1,3}}", value.lower()) else []
    )
    seconds = round(sum(Decimal(number) * _SECONDS_PER_UNIT[unit[0]] for number, unit in parts))
    if not 0 < seconds < 10**6:
        raise Invalid(
            f"{quoted(value)} is not a duration from 1s to 277h",
            "write one such as 30s, 90m or 1h30m",
        )
    return seconds


def version(value: object) -> str:
    fix = "write a whole release name, such as 4.21.0-okd-scos.11, or 4.20.2 for OpenShift"
    if type(value) in (int, float):
        raise Invalid(f"YAML read this as the number {value}, which drops trailing zeros", fix)
    name = text(value).lower().removeprefix("v")
    number, built = "[0-9]{1,4}", "[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9]{6}"
    release = rf"{number}\.{number}\.{number}"
    suffixes = (
        rf"-okd-scos\.((ec|rc)\.)?{number}",
        rf"-0\.okd-{built}(-beta[0-9]|-rc|-ga)?",  # OKD up to 4.15
        rf"-(ec|rc)\.{number}",
    )
    if re.fullmatch(rf"{release}-0\.(nightly|ci|okd-scos)-{built}", name):
        raise Invalid(f"{name} is a build whose installer is not published with the releases", fix)
    if not re.fullmatch(rf"{release}({'|'.join(suffixes)})?", name):
        raise Invalid(f"{quoted(value)} is not a release", fix)
    return name


def _admin_name(value: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", value, re.ASCII):
        shown = re.sub(":.*", ":***", value, flags=re.S)  # NAME:PASSWORD, as htpasswd has it
        raise Invalid(
            f"{quoted(shown)} is not a user name that okd-infra supports",
            "use letters, digits and . @ + - _, starting with a letter or a digit",
        )
    return value


def _schedule(value: object) -> str:
    fix = 'write hourly, daily, weekly, or a time of day in quotes, such as "02:30"'
    word = text(value).lower().removeprefix("@") if isinstance(value, str) else ""
    if time := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", word):
        return f"{int(time[1]):02}:{time[2]}"
    if word not in ("hourly", "daily", "weekly"):
        raise Invalid(f"{quoted(value)} is not a schedule", fix)
    return word


def _baseline(value: str) -> str:
    name = {"none": "None", "vcurrent": "vCurrent"}.get(value.lower(), value.lower())
    if not re.fullmatch(r"None|vCurrent|v4\.1[1-8]", name):
        raise Invalid(f"{quoted(value)} is not a baseline", "use None, vCurrent, or v4.11 to v4.18")
    return name


def _export(value: str) -> str:
    found = re.fullmatch(r"(?:nfs://)?([^:/]+):?(/[\w./@+-]*)", value, re.ASCII)
    if not found or ".." in found[2].split("/"):
        raise Invalid(
            f"{quoted(value)} is not an NFS export",
            "write SERVER:/PATH without spaces, such as nas.lab.example:/tank/okd",
        )
    return f"{host(found[1])}:{found[2].rstrip('/') or '/'}"


def _separated_by(separator: str) -> BeforeValidator:
    def split(value: object) -> object:
        # A URL or a key file is not split: a message about one piece could show a secret.
        if isinstance(value, str) and not re.search('://|----|PuTTY|"auths"', value):
            return [item for item in value.split(separator) if item.strip()]
        return value if isinstance(value, list | tuple) else [value]

    return BeforeValidator(split)


def _with_unit(unit: str) -> PlainSerializer:
    return PlainSerializer(lambda number: f"{number}{unit}", when_used="json")


Many = _separated_by(",")
Lines = _separated_by("\n")
Choice = parsed_by(str.lower)

Flag = Annotated[bool, BeforeValidator(_flag)]
Label = Annotated[str, parsed_by(label)]
Domain = Annotated[str, parsed_by(domain)]
Host = Annotated[str, parsed_by(host)]
Address = Annotated[IPv4Address, BeforeValidator(lambda value: address(_as_text(value)))]
Network = Annotated[IPv4Network, BeforeValidator(lambda value: network(_as_text(value)))]
Mac = Annotated[str, BeforeValidator(_mac)]
MiB = Annotated[int, BeforeValidator(_mebibytes), _with_unit("MiB")]
GiB = Annotated[int, BeforeValidator(_gibibytes), _with_unit("GiB")]
Seconds = Annotated[int, parsed_by(_seconds), _with_unit("s")]
Version = Annotated[str, BeforeValidator(version)]
VmId = Annotated[int, whole_number(100, 999_999_999)]
Cores = Annotated[int, whole_number(1, 512)]
Folder = Annotated[str, parsed_by(str)]

# These follow Proxmox's formats pve-node, pve-storage-id, pve-bridge-id and pve-poolid.
ProxmoxHost = Annotated[
    str,
    matching(
        r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?",
        "a host name that Proxmox allows",
        "copy it from the Proxmox web interface, without a domain",
    ),
]
Storage = Annotated[
    str, matching(r"[A-Za-z][\w.-]*[A-Za-z0-9]", "a storage id that Proxmox allows", _COPY_IT)
]
Bridge = Annotated[str, matching(r"[\w.-]+", "a bridge name that Proxmox allows", _COPY_IT)]
LibvirtName = Annotated[
    str, matching(r"\w[\w.-]*", "a plain name", "use letters, digits, dots and hyphens")
]
ResourcePool = Annotated[
    str,
    matching(
        r"[\w.-]+(/[\w.-]+){0,2}",
        "a pool name that Proxmox allows",
        "use letters, digits, dots and hyphens, in up to three levels such as lab/okd",
    ),
]
CpuType = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][\w.-]*",
        "the name of a CPU model alone",
        "write one such as host or x86-64-v3; for flags, define a custom model in Proxmox",
    ),
]
DiskPath = Annotated[
    str,
    matching(
        r"/dev/((s|v|xv)d[a-z]{1,2}|nvme\d+n\d+|mmcblk\d+|disk/by-(id|path)/(?!.*-part\d+$)\w[\w.:+-]*)",
        "a whole disk",
        "write one such as /dev/sda, /dev/nvme0n1 or /dev/disk/by-path/NAME, with no partition",
    ),
]
AdminName = Annotated[str, parsed_by(_admin_name)]
UserName = Annotated[
    str,
    matching(
        USER_NAME,
        "a user name that okd-infra supports",
        "use up to 32 letters, digits, dots and hyphens, starting with a letter",
    ),
]
Package = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9+._-]{0,98}[A-Za-z0-9+]",
        "a package name",
        "list each package by its name alone",
    ),
]
Timezone = Annotated[
    str,
    matching(
        r"[A-Z][A-Za-z0-9_+-]{1,30}(/[A-Z][A-Za-z0-9_+-]{0,30}){0,2}",
        "a time zone",
        "use a name from the tz database, such as Europe/Warsaw or UTC",
    ),
]
Repository = Annotated[
    str,
    matching(
        rf"{_DOMAIN}(:[0-9]{{1,5}})?(/[a-z0-9][a-z0-9._-]*)*",
        "an image repository",
        "write HOST/PATH, with no scheme, tag or digest",
        lower=True,
    ),
]
Baseline = Annotated[str, parsed_by(_baseline)]
Schedule = Annotated[str, BeforeValidator(_schedule)]
Export = Annotated[str, parsed_by(_export)]
Sha256 = Annotated[
    str, matching("[0-9a-f]{64}", "a SHA-256 sum", "paste its 64 hex digits", lower=True)
]


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, IPv4Address | IPv4Network | float) else text(value)
