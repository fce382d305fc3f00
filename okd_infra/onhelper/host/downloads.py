"""Downloads that resume, and a cache of them by checksum."""

from __future__ import annotations

import errno
import functools
import hashlib
import http.client
import ipaddress
import os
import socket
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import urlsplit

from .. import paths
from ..protocol import Web
from .system import Failure, say

T = TypeVar("T")
CACHE = paths.HOME / "cache"
DIRECT = Web(proxy_environment={}, trust_bundle=None)
_PAUSES = (0.2, 1, 2, 4, 8)
CHUNK = 1024**2
_CHECK_RELEASE = "Check cluster.version and cluster.downloadMirror."


class _Damaged(Exception):
    pass


class _Unredirected(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


def open_url(
    url: str, web: Web, *, start: int = 0, timeout: int = 30, follows_redirects: bool = True
) -> http.client.HTTPResponse:
    # Loading the authorities is slow, and the helper's own pages need none.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if web is DIRECT else _tls(web["trust_bundle"])
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(proxies_for(url, web)),
        urllib.request.HTTPSHandler(context=tls),
        urllib.request.HTTPRedirectHandler if follows_redirects else _Unredirected,
    )
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    response: http.client.HTTPResponse = opener.open(request, timeout=timeout)
    return response


@functools.cache
def _tls(trust_bundle: str | None) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_default_certs()
    if trust_bundle:
        tls.load_verify_locations(cadata=trust_bundle)
    return tls


def proxies_for(url: str, web: Web) -> dict[str, str]:
    environment, host = web["proxy_environment"], urlsplit(url).hostname or ""
    for entry in environment.get("no_proxy", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry):
                return {}
        if entry == "*" or f".{host}".endswith(f".{entry.lstrip('.')}"):
            return {}
    names = {scheme: f"{scheme}_proxy" for scheme in ("http", "https")}
    return {scheme: environment[name] for scheme, name in names.items() if name in environment}


def read(url: str, web: Web, hint: str = _CHECK_RELEASE) -> bytes:
    """`hint` follows the message that there is no such file."""

    def whole() -> bytes:
        with open_url(url, web) as response:
            return response.read()

    return _persistently(url, whole, hint)


def cached(url: str, sha256: str, web: Web) -> Path:
    target = CACHE / sha256
    if not target.exists():
        say(f"downloading {url.rpartition('/')[2]}")
        CACHE.mkdir(exist_ok=True)
        _persistently(url, lambda: _complete(url, target, web))
    return target


def _complete(url: str, target: Path, web: Web) -> None:
    partial = target.with_suffix(".partial")
    partial.touch()
    while _continue(url, partial, web):
        pass
    with partial.open("rb") as file:
        found = _sha256_of(file)
        os.fsync(file.fileno())
    if found != target.name:
        partial.unlink()
        raise _Damaged(f"its checksum is {found}, not {target.name}")
    partial.replace(target)


def _continue(url: str, partial: Path, web: Web) -> bool:
    """Append what the server sends. True if it broke off, but got further."""
    size = partial.stat().st_size
    try:
        response = open_url(url, web, start=size)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return False
        raise
    with response, partial.open("ab" if response.status == 206 else "wb") as file:
        try:
            while chunk := response.read1(CHUNK):
                file.write(chunk)
        except (ConnectionError, socket.timeout, ssl.SSLError, http.client.HTTPException):
            if file.tell() <= size:
                raise
            return True
        if response.length and file.tell() <= size:
            raise _Damaged("the server breaks off before the end")
        return bool(response.length)


def _persistently(url: str, fetch: Callable[[], T], hint: str = _CHECK_RELEASE) -> T:
    pauses = list(_PAUSES)
    while True:
        try:
            return fetch()
        except (OSError, http.client.HTTPException, _Damaged) as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
            if isinstance(error, urllib.error.HTTPError) and error.code == 404:
                raise Failure(f"{url} does not exist. {hint}".rstrip()) from None
            if not pauses:
                raise Failure(f"{url} cannot be downloaded: {error}") from None
            time.sleep(pauses.pop(0))


def _sha256_of(stream: IO[bytes]) -> str:
    checksum = hashlib.sha256()
    while chunk := stream.read(CHUNK):
        checksum.update(chunk)
    return checksum.hexdigest()
