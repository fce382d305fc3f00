"""Tries a proxy, mirrors and CAs from the helper, before the cluster gets them."""

from __future__ import annotations

import http.client
import socket
import urllib.error
from collections.abc import Collection
from urllib.parse import urlsplit

from ..host import downloads
from ..host.system import Failure, say
from ..protocol import InternetAccess, NodeTrial

_TIMEOUT = 10
_ADVICE = (
    "The cluster was not changed. Fix or revert the edit, and run pulumi up. "
    "If only the nodes can connect there, add registry to preflight.skip."
)


def run(trial: NodeTrial, bundle: str, mirrors: Collection[str], new: Collection[str]) -> None:
    """Fails unless each proxy and `new` mirror answers, and the release can still be pulled."""
    say("trying the proxy and the registries")
    web: InternetAccess = {**trial["web"], "trust_bundle": bundle or None}
    for scheme in ("http", "https"):
        if url := web["proxy_environment"].get(f"{scheme}_proxy"):
            _connect(f"cluster.proxy.{scheme}", url)
    for host in sorted(new):
        # The cache answers with an error while it starts or is full. Nodes then use the source.
        if error := _error(host, web, takes_any_status=host == trial["cache"]):
            raise Failure(f"The helper cannot use the mirror at {host}: {error}\n{_ADVICE}")
    errors = []
    for host in dict.fromkeys([*sorted(set(mirrors) - {trial["cache"]}), trial["source"]]):
        if not (error := _error(host, web)):
            return
        errors.append(f"  {host}: {error}")
    lines = ["With this proxy and these mirrors and CAs, no registry answers:", *errors, _ADVICE]
    raise Failure("\n".join(lines))


def _connect(key: str, url: str) -> None:
    parts = urlsplit(url)
    address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection(address, _TIMEOUT).close()
    except OSError as error:
        raise Failure(f"The helper cannot connect to {key}: {error}\n{_ADVICE}") from None


def _error(host: str, web: InternetAccess, *, takes_any_status: bool = False) -> str | None:
    try:
        downloads.open_url(f"https://{host}/v2/", web, timeout=_TIMEOUT).close()
    except urllib.error.HTTPError as error:
        return None if takes_any_status or error.code == 401 else str(error)  # 401 asks for a login
    except (OSError, http.client.HTTPException) as error:
        return str(getattr(error, "reason", error))
    return None
