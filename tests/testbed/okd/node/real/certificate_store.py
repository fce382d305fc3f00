"""A real kubelet's certificates, in its /var/lib/kubelet/pki."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

KINDS = "client", "server"


class CertificateStore:
    def __init__(self, root):
        self._folder = root / "var/lib/kubelet/pki"

    def current(self, kind):
        """The certificate in use, or None if there is none that is valid now."""
        try:
            found = x509.load_pem_x509_certificate(self._file(kind).read_bytes())
        except OSError:
            return None
        return found if found.not_valid_after_utc > _days_from_now(0) else None

    def age(self, signers, days_left):
        """Dates each back, as if it had been issued for 30 days. The clock is not ours to set.

        `signers` has each signer's certificate and key in one text.
        """
        keys = {
            x509.load_pem_x509_certificate(pem).subject: serialization.load_pem_private_key(
                pem, None
            )
            for pem in map(str.encode, signers)
        }
        for file in map(self._file, KINDS):
            old = x509.load_pem_x509_certificate(text := file.read_bytes())
            dates = _days_from_now(days_left - 30), _days_from_now(days_left)
            aged = x509.CertificateBuilder(
                old.issuer, old.subject, old.public_key(), old.serial_number, *dates, old.extensions
            ).sign(keys[old.issuer], hashes.SHA256())
            pem = serialization.Encoding.PEM
            file.write_bytes(text.replace(old.public_bytes(pem), aged.public_bytes(pem)))

    def _file(self, kind):
        """The link's target is a path on the node."""
        return self._folder / (self._folder / f"kubelet-{kind}-current.pem").readlink().name


def _days_from_now(days):
    return datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days)
