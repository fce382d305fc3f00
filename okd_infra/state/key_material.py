"""The seeds and public keys that survive a change of sshPrivateKey. None of them is a login."""

import secrets
from dataclasses import dataclass, field, replace

from okd_infra.config.keys import public_half


@dataclass(frozen=True)
class KeyMaterial:
    """Stored in the record and on the helper. Later releases must be able to read it."""

    # In hex. The image cache's CA, the passwords' salts and the record's digests use it.
    seed: str = field(repr=False)
    private_ca_seed: str = field(repr=False)  # likewise, for `certificates.mode: private`
    serial_key: str  # the public key that the helpers' serial numbers were made from
    public_keys: list[str]  # of each sshPrivateKey that the stack has had

    @classmethod
    def generate(cls, private_key: str) -> "KeyMaterial":
        public_key = public_half(private_key)
        return cls(secrets.token_hex(32), secrets.token_hex(64), public_key, [public_key])

    def including(self, *public_keys: str) -> "KeyMaterial":
        return replace(self, public_keys=sorted({*self.public_keys, *public_keys}))
