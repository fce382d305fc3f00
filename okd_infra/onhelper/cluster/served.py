"""Reads the certificates that the API and the routers serve."""

from __future__ import annotations

import socket
import ssl
from contextlib import suppress
from datetime import timezone

from cryptography import x509

from ..protocol import Lab

API, ROUTERS = "the API", "the routers"


def certificates(lab: Lab) -> dict[str, str]:
    """Each server's certificate in PEM. A server that does not answer is left out."""
    endpoints = {
        API: (lab["api"], 6443, f"api.{lab['zone']}"),
        ROUTERS: (lab["ingress"], 443, f"console-openshift-console.apps.{lab['zone']}"),
    }
    return {name: pem for name, target in endpoints.items() if (pem := _fetch(*target))}


def expiries(lab: Lab) -> dict[str, float]:
    with suppress(ValueError):  # a certificate that cannot be parsed
        return {name: validity(pem)[1] for name, pem in certificates(lab).items()}
    return {}


def validity(pem: str) -> tuple[float, float]:
    """The times at which the first certificate of a chain becomes valid, and expires."""
    leaf = x509.load_pem_x509_certificate(pem.encode())
    if hasattr(leaf, "not_valid_after_utc"):  # cryptography 42 added these, and warns of the others
        return leaf.not_valid_before_utc.timestamp(), leaf.not_valid_after_utc.timestamp()
    return (
        leaf.not_valid_before.replace(tzinfo=timezone.utc).timestamp(),
        leaf.not_valid_after.replace(tzinfo=timezone.utc).timestamp(),
    )


def _fetch(addresses: list[str], port: int, host: str) -> str | None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    for address in addresses:
        with suppress(OSError), socket.create_connection((address, port), timeout=1) as plain:
            plain.settimeout(15)
            with tls.wrap_socket(plain, server_hostname=host) as connection:
                return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True) or b"")
    return None
