"""Adds the public CAs to a trust bundle, for programs that would trust only the bundle.

An agent install with mirrors gives assisted-service the bundle instead of the system's CAs, so it
could reach neither quay.io nor a mirror with a public certificate. That bundle has room for a third
of the system's CAs, and gets the ones that registries and their CDNs commonly use.
"""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import Any

import yaml

from ..host.system import json_that_is_yaml, say

_STORES = (
    Path("/etc/ssl/certs/ca-certificates.crt"),
    Path("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"),
)
# Prefixes of the CAs' common names. If the bundle gets too long, the last are left out.
_WANTED = (
    "Amazon Root CA",
    "DigiCert Global Root",
    "ISRG Root",
    "GTS Root",
    "DigiCert High Assurance",
    "DigiCert TLS",
    "Starfield Services Root",
    "GlobalSign",
    "USERTrust",
    "Sectigo Public Server",
    "SSL.com TLS",
    "Go Daddy Root",
)
_LONGEST_BUNDLE = 65535


def added_to(install_config: str) -> str:
    """Adds the common public CAs to an install config with mirrors. Nodes trust them anyway."""
    config = yaml.safe_load(install_config)
    bundle = config.get("additionalTrustBundle")
    if not (bundle and "imageDigestSources" in config):
        return install_config
    for name, root in _roots():
        if root in bundle:
            continue
        if len(bundle + root) > _LONGEST_BUNDLE:
            say(f"cluster.trustBundle leaves no room for {name}; only the mirrors may be usable")
            break
        bundle += root
    # PyYAML would write a name such as 1e3 without quotes, and the installer would read a number.
    return json_that_is_yaml(config | {"additionalTrustBundle": bundle}).decode()


def joined_with(bundle: str) -> str:
    """The bundle together with all the CAs that the helper trusts."""
    context = _system_trust()
    # Go refuses a whole file for one certificate with a negative serial number.
    roots = sorted(
        ssl.DER_cert_to_PEM_cert(root)
        for fields, root in zip(context.get_ca_certs(), context.get_ca_certs(True))
        if not str(fields["serialNumber"]).startswith("-")
    )
    return "".join([f"{bundle.rstrip()}\n", *(root for root in roots if root not in bundle)])


def _system_trust() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for store in filter(Path.exists, _STORES):
        context.load_verify_locations(store)
    return context


def _roots() -> list[tuple[str, str]]:
    """The names and certificates of the wanted CAs in the helper's store, the most wanted first."""
    context = _system_trust()
    names = map(common_name, context.get_ca_certs())
    known = sorted(zip(names, map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(True))))
    return [(name, root) for start in _WANTED for name, root in known if name.startswith(start)]


def common_name(certificate: Any) -> str:
    return str(dict(pair for part in certificate["subject"] for pair in part).get("commonName"))
