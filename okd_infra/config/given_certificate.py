"""The user's own certificate and key."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from okd_infra.errors import Problem, set_command

_SOON = timedelta(days=14)


def covered(chain: str, names: Sequence[str]) -> list[str]:
    """Those of `names` that the first certificate is valid for."""
    leaf = x509.load_pem_x509_certificates(chain.encode())[0]
    try:
        alternative = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    has = {name.lower() for name in alternative.get_values_for_type(x509.DNSName)}
    return [name for name in names if has & {name, f"*.{name.partition('.')[2]}"}]


def problems(
    chain: str, key: str, zone: str, now: datetime, *, is_installed: bool
) -> Iterator[Problem]:
    again = f"run: {set_command('tlsCertificate', secret=True)} < FULL_CHAIN_FILE"
    try:
        leaf = x509.load_pem_x509_certificates(chain.encode())[0]
    except ValueError:
        yield Problem("tlsCertificate", "is not a chain of PEM certificates", again)
        return
    fix = f"run: {set_command('tlsKey', secret=True)} < KEY_FILE"
    try:
        if serialization.load_pem_private_key(key.encode(), None).public_key() != leaf.public_key():
            yield Problem("tlsKey", "is not the key of tlsCertificate's first certificate", fix)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        yield Problem("tlsKey", "is not a PEM private key without a passphrase", fix)
    apps, api = f"*.apps.{zone}", f"api.{zone}"
    if not covered(chain, [apps]):
        yield Problem("tlsCertificate", f"is not valid for {apps}", f"get one that is, and {again}")
    elif not covered(chain, [api]):
        message = f"is not valid for {api}, so the API keeps the cluster's own"
        yield Problem("tlsCertificate", message, "add that name when you renew it", is_warning=True)
    ends = leaf.not_valid_after_utc
    if ends - now < _SOON:
        message = f"{'ends' if ends > now else 'has ended'} on {ends:%Y-%m-%d}"
        # It must block no recovery. The helper replaces no valid certificate by an expired one.
        is_warning = ends > now or is_installed
        yield Problem("tlsCertificate", message, f"renew it, and {again}", is_warning=is_warning)
    elif leaf.not_valid_before_utc > now:
        yield Problem("tlsCertificate", "is not valid yet", "check this machine's clock")
