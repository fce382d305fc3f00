"""Value types for settings that end up in Kubernetes objects, checked as the cluster would."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Interface
from typing import Annotated

from pydantic import BeforeValidator

from okd_infra.config import values as v
from okd_infra.config.values import ENCRYPTED, matching, parsed_by
from okd_infra.errors import Invalid, quoted

_WORD = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_KEY = rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_WORD}"
_EFFECTS = "NoSchedule", "PreferNoSchedule", "NoExecute"
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_SHELL_SYNTAX = {
    r"\s#": "a comment after its value",
    r";$": "a semicolon after its value",
    r"\s[A-Z][A-Z0-9_]*=": "another variable on its line",
    r"^\s*(\$\w+\s*$|\$[{(]|`)": "a shell variable or command as its value",
}


def _label_value(value: object) -> str:
    word = "" if value is None else quoted(value) if isinstance(value, bool) else v.text(value)
    if not re.fullmatch(f"({_WORD})?", word, re.ASCII):
        fix = "use up to 63 letters, digits and inner . _ -"
        raise Invalid(f"{quoted(value)} cannot be a label's value", fix)
    return word


def _taint(value: str) -> str:
    start, _, given = value.rpartition(":")
    effect = next((each for each in _EFFECTS if each.lower() == given.strip().lower()), None)
    if not (effect and re.fullmatch(rf"{_KEY}(=({_WORD})?)?", start, re.ASCII)):
        fix = f"write KEY=VALUE:EFFECT or KEY:EFFECT, with {', '.join(_EFFECTS)}"
        raise Invalid(f"{quoted(value)} is not a taint", fix)
    return f"{start.removesuffix('=')}:{effect}"


def _interface(value: str) -> IPv4Interface:
    address, _, length = value.partition("/")
    if not re.fullmatch("[89]|[12][0-9]|30", length):
        fix = "add a prefix length from 8 to 30, such as 10.0.50.11/24"
        raise Invalid(f"{quoted(value)} is not an address with its network's size", fix)
    return IPv4Interface(f"{v.address(address)}/{length}")


def _record_name(value: str) -> str:
    return f"*.{v.domain(value[2:])}" if value.startswith("*.") else v.domain(value)


def _record_target(value: str) -> str:
    if value.lower() in ("api", "ingress"):
        return value.lower()
    if re.search("[A-Za-z]", value) and ":" not in value:
        raise Invalid(f"{quoted(value)} is a name", "write an IPv4 address, api or ingress")
    return str(v.address(value))


def _line(value: str) -> str:
    if not (value and value.isprintable() and len(value) < 256):
        raise Invalid(f"{quoted(value)} is not one short line", "type it again")
    return value


def _secret(value: object) -> str:
    if not isinstance(value, str | int) and value is not ENCRYPTED:
        raise Invalid("is not text", "put it in quotes")
    return "ENCRYPTED" if value is ENCRYPTED else str(value)


def _variables(value: object) -> object:
    """Reads environment variables from a mapping, or from the lines of an .env file."""
    if not isinstance(value, str):
        return value
    pairs = _assignments(value)
    if not all(equals for _, equals, _ in pairs):
        raise Invalid(
            "has a line that is not NAME=VALUE", "write CF_DNS_API_TOKEN=..., or the like"
        )
    return {name.strip(): _unquoted(text.strip()) for name, _, text in pairs}


def _assignments(text: str) -> list[tuple[str, str, str]]:
    lines = [line.strip().removeprefix("export ") for line in text.lstrip("\ufeff").splitlines()]
    return [line.partition("=") for line in lines if line and not line.startswith("#")]


def _unquoted(text: str) -> str:
    return text[1:-1] if _QUOTED.fullmatch(text) else text.strip("\"'")


def shell_syntax(text: str) -> Iterator[tuple[str, str]]:
    """Finds the variables whose values contain shell syntax. Yields each name and a description."""
    for name, _, value in _assignments(text):
        for pattern, what in _SHELL_SYNTAX.items():
            if re.search(pattern, _QUOTED.sub(_expanded_part, value, count=1)):
                yield name.strip(), what
                break


def _expanded_part(found: re.Match[str]) -> str:
    """The part of a value that a shell would interpret. Quotes hide most of it."""
    return found[0][1:-1] if re.match(r'"(\$[\w{(]|`)', found[0]) else "x"


def _mount_options(value: object) -> object:
    """Reads mount options from a list, or from one text as `mount -o` and fstab have it."""
    options: list[object] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        options += re.findall(r'(?:"[^"]*"|[^,])+', item) if isinstance(item, str) else [item]
    return options


LabelKey = Annotated[
    str, matching(_KEY, "a label's name", "write NAME or DOMAIN/NAME, in letters, digits and . _ -")
]
LabelValue = Annotated[str, BeforeValidator(_label_value)]
Taint = Annotated[str, parsed_by(_taint)]
Interface = Annotated[IPv4Interface, BeforeValidator(lambda value: _interface(str(value).strip()))]
RecordName = Annotated[str, parsed_by(_record_name)]
RecordTarget = Annotated[str, parsed_by(_record_target)]
Word = Annotated[str, matching(r"\w[\w.+-]{0,127}", "a name", "use letters, digits and . _ + -")]
Line = Annotated[str, parsed_by(_line)]
Email = Annotated[str, matching(r"\w[\w.+-]*@[\w-]+(\.[\w-]+)+", "an e-mail address", "write one")]
Secret = Annotated[str, BeforeValidator(_secret)]
Variable = Annotated[str, matching(r"[A-Z][A-Z0-9_]*", "a variable's name", "write it in capitals")]
Variables = BeforeValidator(_variables)
MountOption = Annotated[
    str,
    matching(
        r'\w[\w.-]*(=([\w.:/@+-]+|"[\w.:,-]+"))?',
        "a mount option",
        "write NAME or NAME=VALUE, such as noatime or nfsvers=4.1",
    ),
]
MountOptions = BeforeValidator(_mount_options)
