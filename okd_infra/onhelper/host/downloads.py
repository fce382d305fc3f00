"""Fetches files with curl, and caches them by checksum. `open_url` is for single HTTP requests."""

from __future__ import annotations

import errno
import http.client
import ipaddress
import os
import shutil
import ssl
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from .. import paths
from ..protocol import InternetAccess
from .system import Failure, run, run_unchecked, say

CACHE = paths.HOME / "cache"
DIRECT = InternetAccess(proxy_environment={}, trust_bundle=None)
_PAUSES = (0.2, 1, 2, 4, 8)
_CHECK_RELEASE = (
    "Check cluster.version and cluster.downloadMirror. "
    "okd-infra doctor lists all that a mirror lacks."
)
_CURL = (
    *("curl", "--silent", "--show-error", "--fail", "--location", "--globoff"),
    *("--connect-timeout", "30", "--speed-time", "30", "--continue-at", "-"),
    *("--write-out", "%{http_code}"),
)
_CANNOT_WRITE, _CANNOT_RESUME = 23, 33  # curl's exit codes


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


def open_url(
    request: str | urllib.request.Request,
    web: InternetAccess,
    *,
    timeout: int = 30,
    follows_redirects: bool = True,
) -> http.client.HTTPResponse:
    """Opens a URL with the standard library alone, so it also works before `setup` has run."""
    url = request if isinstance(request, str) else request.full_url
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if url.startswith("https:"):
        tls.load_default_certs()
    if web["trust_bundle"]:
        tls.load_verify_locations(cadata=web["trust_bundle"])
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(proxies_for(url, web)),
        urllib.request.HTTPSHandler(context=tls),
        urllib.request.HTTPRedirectHandler if follows_redirects else _NoRedirects,
    )
    response: http.client.HTTPResponse = opener.open(request, timeout=timeout)
    return response


def proxies_for(url: str, web: InternetAccess) -> dict[str, str]:
    """The proxy for each scheme. Handles CIDRs in `no_proxy`; urllib and curl < 7.86 do not."""
    environment, host = web["proxy_environment"], urlsplit(url).hostname or ""
    for entry in environment.get("no_proxy", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry):
                return {}
        if entry == "*" or f".{host}".endswith(f".{entry.lstrip('.')}"):
            return {}
    names = {scheme: f"{scheme}_proxy" for scheme in ("http", "https")}
    return {scheme: environment[name] for scheme, name in names.items() if name in environment}


def read(url: str, web: InternetAccess, hint: str = _CHECK_RELEASE) -> bytes:
    """Fetches a small file. `hint` is added to the error if the file does not exist."""
    with tempfile.TemporaryDirectory(dir=paths.HOME) as folder:
        _download(url, file := Path(folder, "file"), web, None, hint)
        return file.read_bytes()


def cached(url: str, sha256: str, web: InternetAccess) -> Path:
    """The path of the file with this checksum, which is downloaded unless the cache has it."""
    target, partial = CACHE / sha256, CACHE / f"{sha256}.partial"
    if not target.exists():
        say(f"downloading {url.rpartition('/')[2]}")
        CACHE.mkdir(exist_ok=True)
        _download(url, partial, web, sha256, _CHECK_RELEASE)
        run("sync", partial)
        partial.replace(target)
    return target


def _download(url: str, file: Path, web: InternetAccess, sha256: str | None, hint: str) -> None:
    """Downloads or resumes `file`. curl's own retries would start over, and would repeat a 404.

    curl trusts the system's CAs, to which `setup` has added cluster.trustBundle.
    """
    proxies = {f"{scheme}_proxy": proxy for scheme, proxy in proxies_for(url, web).items()}
    pauses, most_bytes = list(_PAUSES), 0
    while True:
        file.touch()
        process = run_unchecked(*_CURL, "--output", file, "--url", url, environment=proxies)
        status, error = process.stdout, process.stderr.strip()
        if status == "404":
            raise Failure(f"{url} does not exist. {hint}".rstrip())
        if process.returncode == _CANNOT_WRITE and shutil.disk_usage(file).free < 1024**2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(file))
        if process.returncode == 0 or status == "416":  # with 416, the file was already complete
            actual = sha256 and run("sha256sum", file).split()[0]
            if actual == sha256:
                return
            error = f"its checksum is {actual}, not {sha256}"
            file.unlink()
        elif process.returncode == _CANNOT_RESUME:
            file.unlink()
        elif file.stat().st_size > most_bytes:  # interrupted, but it made progress
            most_bytes = file.stat().st_size
            continue
        if not pauses:
            raise Failure(f"{url} cannot be downloaded: {error}")
        time.sleep(pauses.pop(0))
