"""Parses known_hosts lines. One malformed line would make Argo CD refuse the whole file."""

import base64
import hmac
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from pydantic import BeforeValidator

from okd_infra.config.values import parsed_by
from okd_infra.errors import Invalid

_HASHED = r"\|1\|[A-Za-z0-9+/]{27}=\|[A-Za-z0-9+/]{27}="
_LINE = re.compile(
    rf"((?:@cert-authority |@revoked )?(?:{_HASHED}|[\w.,:*?!\[\]-]+)) (\S+) (AAAA\S+)(?: .*)?",
    re.ASCII,
)


def _line(value: str) -> str:
    fix = "paste what ssh-keyscan HOST prints, with -p PORT unless that is 22"
    if not (found := _LINE.fullmatch(" ".join(value.split()))):
        raise Invalid("is not a line of HOST KEY_TYPE KEY", fix)
    try:
        load_ssh_public_key(f"{found[2]} {found[3]}".encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid("has a key that is cut short or damaged", fix) from None
    return " ".join(found.groups())


def _without_comments(value: object) -> object:
    lines: list[object] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str) and "PRIVATE KEY" not in item:
            lines += [line for line in item.splitlines() if line.strip()[:1] not in ("", "#")]
        else:
            lines.append(item)
    return lines


def has_key_for(lines: Iterable[str], host: str) -> bool:
    """Whether the lines have a key for `host`, which is a name or [NAME]:PORT."""
    names = (line.removeprefix("@cert-authority ").split()[0] for line in lines)
    return any(_matches(pattern, host) for each in names for pattern in each.split(","))


def _matches(pattern: str, host: str) -> bool:
    if pattern.startswith("|"):
        salt, hashed = map(base64.b64decode, pattern.split("|")[2:])
        return hmac.digest(salt, host.encode(), "sha1") == hashed
    name = re.sub(r"^\[(.*)\]:22$", r"\1", pattern.lower())
    return fnmatchcase(host, name.replace("[", "[[]"))


KnownHosts = Annotated[
    tuple[Annotated[str, parsed_by(_line)], ...], BeforeValidator(_without_comments)
]
