"""Posts alerts to the owner's webhook. Its address is a secret, so no error has any part of it."""

from __future__ import annotations

import base64
import http.client
import json
import os
import socket
import ssl
import urllib.error
import urllib.request
from urllib.parse import unquote_to_bytes, urlsplit

from .. import alerts
from ..protocol import InternetAccess
from . import downloads
from .system import Failure

_TIMEOUT_SECONDS = 10


def post(url: str, web: InternetAccess, alert: alerts.Alert) -> None:
    parts = urlsplit(url)
    login, _, place = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "okd-infra"}
    if login:  # as Alertmanager sends it
        pair = unquote_to_bytes(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    body = json.dumps(alerts.message(alert)).encode()
    request = urllib.request.Request(parts._replace(netloc=place).geturl(), body, headers)
    try:
        # A redirect would be followed by a GET, which succeeds and delivers nothing.
        downloads.open_url(request, web, timeout=_TIMEOUT_SECONDS, follows_redirects=False).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Failure(_reason(error)) from None


def _reason(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return f"it answers with HTTP status {error.code}"
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "its certificate is not trusted; for a private CA, set cluster.trustBundle"
    if isinstance(cause, ssl.SSLError):
        return "the TLS handshake fails"
    if isinstance(cause, socket.gaierror):
        return "its host name does not resolve"
    if isinstance(cause, socket.timeout):
        return f"it does not answer within {_TIMEOUT_SECONDS} s"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno).lower()
    return "it, or the proxy, gives no usable answer"
