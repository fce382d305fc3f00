"""Reads a web address, through the proxy that the environment names."""

import gzip
import ssl
import urllib.request
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from functools import cache
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlsplit

import certifi

from okd_infra.errors import UserError

_TIMEOUT_SECONDS = 8


class Unavailable(UserError):
    """A service gave no usable answer. Nothing is known of what it was asked."""

    def __init__(self, message: str, fix: str = "try again later") -> None:
        super().__init__(f"{message}\n  {fix}".rstrip())
        self.message, self.fix = message, fix


class Unreachable(Unavailable):
    """The connection failed, or broke."""


class Missing(Unavailable):
    """The server says that it has no such file."""


class Answer(NamedTuple):
    status: int
    headers: Message
    content: bytes


def get(
    url: str,
    *,
    accept: str = "*/*",
    token: str = "",
    scheme: str = "Bearer",
    trust_bundle: str | None = None,
) -> Answer:
    """Returns the answer, whatever its status. The token does not follow a redirect."""
    headers = {"Accept": accept, "Accept-Encoding": "gzip"}
    with opened(url, headers, token and f"{scheme} {token}", trust_bundle) as response:
        content = response.read()
        is_packed = response.headers["Content-Encoding"] == "gzip"
        content = gzip.decompress(content) if is_packed else content
    return Answer(response.status, response.headers, content)


def content_of(url: str, *, accept: str = "*/*", trust_bundle: str | None = None) -> bytes:
    """Returns a small file. Raises Unavailable for any status but 200."""
    answer = get(url, accept=accept, trust_bundle=trust_bundle)
    if answer.status != 200:
        raise refusal(url, answer.status)
    return answer.content


def refusal(url: str, status: int) -> Unavailable:
    if status == 404:
        return Missing(f"{url} does not exist", "check the stack file's version or address")
    return Unavailable(f"{url} answers {status}")


@contextmanager
def opened(
    url: str, headers: Mapping[str, str], authorization: str = "", trust_bundle: str | None = None
) -> Iterator[HTTPResponse]:
    """Yields the response unread, whatever its status. A broken read raises Unavailable too."""
    request = urllib.request.Request(url, headers={"User-Agent": "okd-infra", **headers})
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_trust(trust_bundle)))
    try:
        try:
            response = opener.open(request, timeout=_TIMEOUT_SECONDS)
        except HTTPError as refused:
            response = refused
        with response:
            yield response
    except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, HTTPException | ValueError) and not isinstance(reason, OSError):
            reason = type(reason).__name__  # its text may quote a proxy's password
        raise Unreachable(
            f"{urlsplit(url).hostname} cannot be reached: {reason}",
            "check this machine's connection; behind a web proxy, set HTTPS_PROXY",
        ) from None


@cache
def _trust(bundle: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # SSL_CERT_FILE may hold only Proxmox's CA
    if bundle:
        context.load_verify_locations(cadata=bundle)
    return context
