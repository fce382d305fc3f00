"""The seeds and public keys that outlast a change of sshPrivateKey. None can log in anywhere."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field, replace

from okd_infra.config.keys import public_half


@dataclass(frozen=True)
class KeyMaterial:
    """Stored in the record and on the helper. Later releases must be able to read it."""

    # In hex. The image cache's CA, the helpers' shared secret and the passwords' salts use it.
    seed: str = field(repr=False)
    private_ca_seed: str = field(repr=False)  # likewise, for `certificates.mode: private`
    serial_key: str  # the public key that the helpers' serial numbers were made from
    public_keys: list[str]  # of each sshPrivateKey that the stack has had

    @classmethod
    def generate(cls, private_key: str) -> "KeyMaterial":
        public_key = public_half(private_key)
        return cls(secrets.token_hex(32), secrets.token_hex(64), public_key, [public_key])

    @classmethod
    def derived_from(cls, private_key: str, zone: str) -> "KeyMaterial":
        """For a cluster from before 0.3.0, whose CAs came from its key by HMAC.

        HMAC hashes a long key first, so the key's hash gives the same results as the key.
        """
        key, public_key = private_key.encode(), public_half(private_key)
        private_ca_seed = hmac.digest(key, f"root of {zone}".encode(), "sha512").hex()
        return cls(hashlib.sha256(key).hexdigest(), private_ca_seed, public_key, [public_key])

    def including(self, *public_keys: str) -> "KeyMaterial":
        return replace(self, public_keys=sorted({*self.public_keys, *public_keys}))
