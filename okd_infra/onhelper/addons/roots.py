"""Finds the root CA of an issued chain. The authentication operator refuses a chain without one.

`openssl verify` checks the chain, because cryptography 36, which EL 9 has, cannot.
"""

from __future__ import annotations

import re

from ..host.system import scratch, succeeds, write

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def with_root(chain: str, trust_bundle: str | None) -> str | None:
    """The chain with its CA from the trust bundle added. None if the cluster would not trust it."""
    with scratch() as folder:
        chain_file, candidate = folder / "chain", folder / "candidate"
        write(chain_file, chain.encode())

        def verifies(*options: str) -> bool:
            verify = "openssl", "verify", "-no_check_time", "-untrusted", chain_file
            return succeeds(*verify, *options, chain_file)

        if verifies("-trusted", str(chain_file)):
            return chain
        for ca in _CERTIFICATE.findall(trust_bundle or ""):
            write(candidate, f"{ca}\n".encode())
            if verifies("-partial_chain", "-trusted", str(candidate)):
                return chain if ca in chain else f"{chain.rstrip()}\n{ca}\n"
        return chain if verifies() else None
