"""Reads a public web address, through the proxy that the environment names."""

import gzip
import ssl
import urllib.request
import zlib
from email.message import Message
from functools import cache
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlsplit

import certifi

from okd_infra.errors import UserError

_TIMEOUT_SECONDS = 8


class Unavailable(UserError):
    """A service gave no usable answer. Nothing is known of what it was asked."""

    def __init__(self, message: str, fix: str = "try again later") -> None:
        super().__init__(f"{message}\n  {fix}")
        self.message, self.fix = message, fix


class Answer(NamedTuple):
    status: int
    headers: Message
    content: bytes


def get(url: str, *, accept: str = "*/*", token: str = "") -> Answer:
    """Returns the answer, whatever its status. The token does not follow a redirect."""
    headers = {"Accept": accept, "Accept-Encoding": "gzip", "User-Agent": "okd-infra"}
    request = urllib.request.Request(url, headers=headers)
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_trust()))
    try:
        try:
            response = opener.open(request, timeout=_TIMEOUT_SECONDS)
        except HTTPError as refusal:
            response = refusal
        with response:
            content = response.read()
        is_packed = response.headers["Content-Encoding"] == "gzip"
        content = gzip.decompress(content) if is_packed else content
    except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, HTTPException | ValueError) and not isinstance(reason, OSError):
            reason = type(reason).__name__  # its text may quote a proxy's password
        raise Unavailable(
            f"{urlsplit(url).hostname} cannot be reached: {reason}",
            "check this machine's connection; behind a web proxy, set HTTPS_PROXY",
        ) from None
    return Answer(response.status, response.headers, content)


@cache
def _trust() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # SSL_CERT_FILE may hold only Proxmox's CA
    return context
