"""Gives HAProxy on each helper the certificate of the published names.

A second helper has no credentials for the cluster. It fetches the certificate from the first one,
encrypted with a shared key.
"""

from __future__ import annotations

import base64
import http.client
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken

from .. import paths
from ..protocol import CopyCertificate
from . import downloads
from .system import Failure, delete, relabel, run, write

_ISSUED = paths.PUBLISHED / "issued.pem"


def serve(pem: str) -> None:
    _install_in_haproxy(pem)
    if paths.SEAL.exists():
        write(paths.SEALED, _cipher().encrypt(pem.encode()), 0o644)
        relabel(paths.SEALED)


def copy_from_first_helper(request: CopyCertificate) -> None:
    # The first helper may be down, have no certificate yet, or not have been updated yet.
    with suppress(OSError, http.client.HTTPException, InvalidToken):
        encrypted = downloads.open_url(request["url"], downloads.DIRECT, timeout=5).read()
        _install_in_haproxy(_cipher().decrypt(encrypted).decode())


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(paths.SEAL.read_text())))


def _install_in_haproxy(pem: str) -> None:
    before = _ISSUED.read_bytes() if _ISSUED.exists() else None
    if before == pem.encode():
        return
    write(_ISSUED, pem.encode())
    relabel(_ISSUED)
    try:
        run("haproxy", "-c", "-f", "/etc/haproxy/haproxy.cfg")
    except Failure:
        delete(_ISSUED)
        if before:
            write(_ISSUED, before)
        raise
    run("systemctl", "try-reload-or-restart", "haproxy")
