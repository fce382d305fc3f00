"""Finds the root CA of an issued chain. The authentication operator refuses a chain without one.

`openssl verify` checks the chain, because cryptography 36, which EL 9 has, cannot.
"""

from __future__ import annotations

import re

from ..host.system import succeeds, write
from . import manifests

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def completed(chain: str, trust_bundle: str | None) -> str | None:
    """The chain with its CA from the trust bundle added. None if the cluster would not trust it."""
    with manifests.scratch() as folder:
        given, candidate = folder / "chain", folder / "candidate"
        write(given, chain.encode())

        def verifies(*options: str) -> bool:
            verify = "openssl", "verify", "-no_check_time", "-untrusted", given
            return succeeds(*verify, *options, given)

        if verifies("-trusted", str(given)):
            return chain
        for authority in _CERTIFICATE.findall(trust_bundle or ""):
            write(candidate, f"{authority}\n".encode())
            if verifies("-partial_chain", "-trusted", str(candidate)):
                return chain if authority in chain else f"{chain.rstrip()}\n{authority}\n"
        return chain if verifies() else None
