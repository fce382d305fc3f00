"""Reads and checks the certificate and key that the user provides."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from okd_infra.config import certificate_chain
from okd_infra.errors import Problem, set_command

_SOON = timedelta(days=14)
_KEY = re.compile(r"-----BEGIN (?:RSA |EC )?PRIVATE KEY-----([\w+/=\s]*)-----END")
_CURVES = ec.SECP256R1, ec.SECP384R1, ec.SECP521R1
_SET_CHAIN = f"run: {set_command('tlsCertificate', secret=True)} < FULL_CHAIN_FILE"
_SET_KEY = f"run: {set_command('tlsKey', secret=True)} < KEY_FILE"


@dataclass(frozen=True)
class GivenCertificate:
    """The user's certificate chain, leaf first, with its key and cluster.trustBundle."""

    chain: list[x509.Certificate]
    key: PrivateKeyTypes
    trusted: list[x509.Certificate]

    def texts(self) -> list[str]:
        """The chain and the key as PEM, with no other text around them."""
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key = self.key.private_bytes(serialization.Encoding.PEM, *plain)
        return [certificate_chain.as_text(self.chain), key.decode()]

    def covered(self, names: Sequence[str]) -> list[str]:
        """The `names` that the certificate is valid for."""
        try:
            found = self.chain[0].extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except x509.ExtensionNotFound:
            return []
        has = {name.lower() for name in found.value.get_values_for_type(x509.DNSName)}
        return [name for name in names if has & {name, f"*.{name.partition('.')[2]}"}]

    def fault(self, zone: str, now: datetime | None = None) -> str | None:
        """Why the cluster would refuse the certificate, apart from the leaf's dates."""
        if not _can_serve(self.key):
            return "has a key that is not RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519"
        newest = max(each.not_valid_before_utc for each in self.chain)
        at = min(max(now or newest, newest), self.chain[0].not_valid_after_utc)
        host = f"oauth-openshift.apps.{zone}"
        return certificate_chain.find_fault(self.chain, self.trusted, host, at)


def read(chain: str, key: str, trust_bundle: str | None) -> GivenCertificate | Problem:
    """Reads the chain and the key. Any order works, and either text may hold both."""
    try:
        certificates = certificate_chain.parse(chain)
    except ValueError:
        return Problem("tlsCertificate", "is not a chain of PEM certificates", _SET_CHAIN)
    if not (private := _private_key(key)):
        return Problem("tlsKey", "is not a PEM private key without a passphrase", _SET_KEY)
    if not (leaf := next((each for each in certificates if _is_pair(each, private)), None)):
        return Problem("tlsKey", "is not the key of a certificate in tlsCertificate", _SET_KEY)
    trusted = certificate_chain.ca_certificates(trust_bundle or "")
    return GivenCertificate(certificate_chain.build(leaf, certificates, trusted), private, trusted)


def problems(
    given: GivenCertificate, zone: str, now: datetime | None, *, is_installed: bool
) -> Iterator[Problem]:
    """Checks the certificate. On an installed cluster, a bad date or chain is only a warning.

    The helper then refuses to replace the current certificate with the faulty one.
    """
    apps, api = f"*.apps.{zone}", f"api.{zone}"
    if not given.covered([apps]):
        fix = f"get a certificate for that name, and {_SET_CHAIN}"
        yield Problem("tlsCertificate", f"is not valid for {apps}", fix)
    elif fault := given.fault(zone, now):
        fix = (
            f"put the server certificate and its CAs, up to the root, in one file, and {_SET_CHAIN}"
        )
        basis = ("cluster.trustBundle",)
        yield Problem("tlsCertificate", fault, fix, is_warning=is_installed, rests_on=basis)
    if given.covered([apps, api]) == [apps]:
        message = f"is not valid for {api}, so the API keeps its default certificate"
        yield Problem("tlsCertificate", message, "add that name when you renew it", is_warning=True)
    begins, ends = given.chain[0].not_valid_before_utc, given.chain[0].not_valid_after_utc
    if now and ends - now < _SOON:
        message = f"{'expires' if ends > now else 'expired'} on {ends:%Y-%m-%d}"
        is_warning = ends > now or is_installed
        yield Problem("tlsCertificate", message, f"renew it, and {_SET_CHAIN}", is_warning)
    elif now and begins > now:
        yield Problem("tlsCertificate", "is not valid yet", "check this machine's clock")


def _private_key(text: str) -> PrivateKeyTypes | None:
    if found := _KEY.search(text):
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            return serialization.load_der_private_key(base64.b64decode(found[1]), None)
    return None


def _is_pair(certificate: x509.Certificate, key: PrivateKeyTypes) -> bool:
    with suppress(ValueError, UnsupportedAlgorithm):
        return certificate.public_key() == key.public_key()
    return False


def _can_serve(key: PrivateKeyTypes) -> bool:
    """Whether both Go's crypto/tls and the routers' OpenSSL policy accept this key."""
    if isinstance(key, rsa.RSAPrivateKey):
        return key.key_size >= 2048
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return isinstance(key.curve, _CURVES)
    return isinstance(key, ed25519.Ed25519PrivateKey)
