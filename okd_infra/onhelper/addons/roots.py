"""Finds the root of an issued chain. The authentication operator refuses a chain without one."""

from __future__ import annotations

import re

from ..host.system import succeeds, write
from . import manifests

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def completed(chain: str, trust_bundle: str | None) -> str | None:
    """With its CA from the bundle, if that is there. None if the cluster would not trust it."""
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
