"""Reads PEM certificates, links them into a chain, and verifies it as the cluster does."""

import base64
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

import certifi
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.utils import CryptographyDeprecationWarning
from cryptography.x509 import Certificate, verification
from cryptography.x509.oid import ExtendedKeyUsageOID, SignatureAlgorithmOID

_BEGIN = "-----BEGIN CERTIFICATE-----"
_BLOCK = re.compile(rf"{_BEGIN}([\w+/=\s]*)-----END CERTIFICATE-----")
_NOISE = re.compile(r"validation failed: |candidates exhausted: | \(encountered .*")
_FOR_SERVERS = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}


def parse(text: str) -> list[Certificate]:
    """Parses PEM text to its distinct certificates, skipping anything else. Raises ValueError."""
    bodies = _BLOCK.findall(text)
    if not bodies or len(bodies) != text.count(_BEGIN):
        raise ValueError("a certificate is cut short")
    return list(dict.fromkeys(map(_loaded, bodies)))


def ca_certificates(bundle: str) -> list[Certificate]:
    """The CA certificates of a bundle. Unreadable ones are skipped: they may be unused roots."""
    found = []
    for body in _BLOCK.findall(bundle):
        with suppress(ValueError):
            found.append(_loaded(body))
    return found


def as_text(chain: Iterable[Certificate]) -> str:
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in chain)


def build(leaf: Certificate, *sources: Sequence[Certificate]) -> list[Certificate]:
    """Builds the chain from the leaf to a root. Each source adds only what is still missing."""
    chain: list[Certificate] = [leaf]
    for source in sources:
        if any(map(_is_self_signed, chain)):
            break
        for child in chain:  # the loop also visits the issuers that it appends
            chain += [each for each in source if each not in chain and _has_issued(each, child)]
    return chain


def find_fault(
    chain: Sequence[Certificate], trusted: Sequence[Certificate], host: str, at: datetime
) -> str | None:
    """Returns why the authentication operator would refuse the chain, or None.

    The operator (pkg/controllers/routercerts) trusts the public roots, the cluster's trust bundle,
    and a root in the chain itself.
    """
    leaf, *issuers = chain
    if _is_ca(leaf):
        return "is a CA certificate (CA:TRUE), not a server certificate"
    if any(map(_excludes_servers, chain)):
        return "is not for servers: an extended key usage in its chain lacks serverAuth"
    if leaf in trusted:
        return None
    if _is_self_signed(leaf):
        return "is self-signed, and not in cluster.trustBundle"
    roots = [*filter(_is_self_signed, issuers), *trusted, *ca_certificates(certifi.contents())]
    if not any(_has_issued(root, each) for root in roots for each in chain):
        return f"lacks the certificate of its CA, {chain[-1].issuer.rfc4514_string()}"
    if any(each.signature_algorithm_oid == SignatureAlgorithmOID.ED25519 for each in chain):
        return None  # Go accepts Ed25519 and this verifier does not; build() checked the signatures
    # Go requires fewer extensions than the rules for public CAs do.
    lenient = verification.ExtensionPolicy.permit_all()
    any_criticality = verification.Criticality.AGNOSTIC
    policy = verification.PolicyBuilder().store(verification.Store(roots)).time(at)
    policy = policy.extension_policies(
        ca_policy=lenient.require_present(x509.BasicConstraints, any_criticality, None),
        ee_policy=lenient.require_present(x509.SubjectAlternativeName, any_criticality, None),
    )
    try:
        policy.build_server_verifier(x509.DNSName(host)).verify(leaf, issuers)
    except verification.VerificationError as error:
        return f"does not verify: {_NOISE.sub('', str(error))}"
    return None


def _loaded(body: str) -> Certificate:
    with warnings.catch_warnings():  # some public roots have the serial number 0, which warns
        warnings.simplefilter("ignore", CryptographyDeprecationWarning)
        return x509.load_der_x509_certificate(base64.b64decode(body))


def _has_issued(issuer: Certificate, child: Certificate) -> bool:
    try:
        child.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _is_self_signed(certificate: Certificate) -> bool:
    """Whether a certificate is a root, judged by its names as the operator does."""
    return certificate.subject == certificate.issuer


def _is_ca(certificate: Certificate) -> bool:
    values = (extension.value for extension in certificate.extensions)
    return any(isinstance(value, x509.BasicConstraints) and value.ca for value in values)


def _excludes_servers(certificate: Certificate) -> bool:
    values = (extension.value for extension in certificate.extensions)
    return any(isinstance(v, x509.ExtendedKeyUsage) and _FOR_SERVERS.isdisjoint(v) for v in values)
