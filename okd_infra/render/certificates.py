"""Derives the image cache's certificates from the stack's secret seed.

Ed25519 signs without randomness, so every run makes the same bytes. Nothing has to be stored, and
the nodes trust a new helper as they trusted the old one. The CA's key never leaves this module.
"""

import hmac
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from okd_infra.plan import Plan
from okd_infra.render.credentials import PLACEHOLDER, Credentials

_VALID_FROM = datetime(2020, 1, 1, tzinfo=UTC)
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # as RFC 5280 spells it


class Certificates(NamedTuple):
    ca: str
    server: str  # its certificate and its key
    serial: str  # changes whenever `server` does


def derive(plan: Plan, credentials: Credentials) -> Certificates:
    if credentials.seed is None:
        return Certificates(f"{PLACEHOLDER}\n", f"{PLACEHOLDER}\n", PLACEHOLDER)

    secret, address = credentials.seed, plan.helpers[0].ip

    def name_and_key(name: str) -> tuple[x509.Name, Ed25519PrivateKey]:
        seed = hmac.digest(secret, f"{name} of {plan.zone}".encode(), "sha256")
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        return subject, Ed25519PrivateKey.from_private_bytes(seed)

    issuer, issuer_key = name_and_key(f"okd-infra authority {plan.lab_id}")
    server, server_key = name_and_key(f"okd-infra image cache {address}")

    def issue(
        subject: x509.Name, key: Ed25519PrivateKey, purpose: x509.ExtensionType
    ) -> x509.Certificate:
        key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
        return (
            x509.CertificateBuilder(issuer_name=issuer, subject_name=subject)
            .public_key(key.public_key())
            .serial_number(int.from_bytes(key_id.digest[:16]))
            .not_valid_before(_VALID_FROM)
            .not_valid_after(_NO_EXPIRY)
            .add_extension(x509.BasicConstraints(subject == issuer, None), critical=True)
            .add_extension(purpose, critical=False)
            .add_extension(key_id, critical=False)
            .add_extension(issuer_id, critical=False)
            .sign(issuer_key, None)
        )

    root = issue(issuer, issuer_key, ca_key_usage())
    leaf = issue(server, server_key, x509.SubjectAlternativeName([x509.IPAddress(address)]))
    pem = formats.Encoding.PEM
    key_pem = server_key.private_bytes(pem, formats.PrivateFormat.PKCS8, formats.NoEncryption())
    return Certificates(
        ca=root.public_bytes(pem).decode(),
        server=(leaf.public_bytes(pem) + key_pem).decode(),
        serial=f"{leaf.serial_number:x}",
    )


def ca_key_usage() -> x509.KeyUsage:
    return x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=False,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
