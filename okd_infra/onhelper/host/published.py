"""Gives HAProxy the certificate of the published names."""

from __future__ import annotations

from .. import paths
from .system import Failure, delete, relabel, run, write

_ISSUED = paths.PUBLISHED / "issued.pem"


def serve(pem: str) -> None:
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
