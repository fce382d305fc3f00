"""Obtains a certificate and its key: from the stack's private CA, by ACME, or from the user."""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .. import paths
from ..cluster import served
from ..host import tools
from ..host.system import Failure, run, say
from ..protocol import Certificates, InternetAccess

_DAYS = 397  # the longest lifetime that every browser accepts
_SIGNS_ONLY = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


class Pair(NamedTuple):
    chain: str
    key: str


def obtain(request: Certificates, names: list[str], web: InternetAccess) -> Pair:
    if request["acme"]:
        return _by_acme(request, names, web)
    if request["given"] and set(names) <= set(request["covered"]):
        return Pair(*request["given"])
    # The private CA has a name constraint, and can sign only for the cluster's zone.
    is_within = all(name.endswith(f".{request['zone']}") for name in names)
    return _signed(names, request["authority"] if is_within else None)


def is_due(pair: Pair) -> bool:
    """Whether a certificate needs renewal, which is when a third of its lifetime is left."""
    begins, ends = served.validity(pair.chain)
    return time.time() > ends - (ends - begins) / 3


def _signed(names: list[str], ca: list[str] | None) -> Pair:
    """A new certificate from the stack's CA, or a self-signed one if no CA is given."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "okd-infra")])
    signer: Any = key
    root, issuer, now = "", subject, datetime.now(timezone.utc)
    if ca:
        root, signer = ca[0], serialization.load_pem_private_key(ca[1].encode(), None)
        issuer = x509.load_pem_x509_certificate(root.encode()).subject
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    leaf = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now)
        .not_valid_after(now + timedelta(days=_DAYS))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_SIGNS_ONLY, critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(signer_id, critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    # With the root in the chain, the cluster's own operators trust it, and no node reboots.
    return Pair(leaf.public_bytes(pem).decode() + root, private.decode())


def _by_acme(request: Certificates, names: list[str], web: InternetAccess) -> Pair:
    acme = request["acme"]
    assert acme
    tools.install(acme["lego"], web)
    say(f"asking {acme['server']} for {', '.join(names)}")
    folder = paths.HOME / "acme"
    options = {
        "server": [acme["server"]],
        "email": [acme["email"]],
        "dns": [acme["provider"]],
        # The helper's own DNS answers for the zone, and would hide the public records.
        "dns.resolvers": acme["resolvers"],
        "domains": names,
        "path": [str(folder)],
    }
    arguments = [f"--{option}={value}" for option, values in options.items() for value in values]
    try:
        environment = {**web["proxy_environment"], **acme["variables"]}
        run("lego", "--accept-tos", *arguments, "run", environment=environment)
    except Failure as error:
        output = str(error).partition("\n")[2]
        for value in acme["variables"].values():
            if len(value) > 7:
                output = output.replace(value, "[secret]")
        raise Failure(
            f"certificates: none was issued for {', '.join(names)}:\n{output}\n"
            "Check acmeCredentials, certificates.dnsProvider and certificates.resolvers."
        ) from None
    stem = folder / "certificates" / re.sub(r"^\*", "_", names[0])
    return Pair(*(stem.with_name(f"{stem.name}.{kind}").read_text() for kind in ("crt", "key")))
