"""Passes data from the okd-infra command to the Pulumi program that it starts.

The data is too long for the environment and holds secrets. So it goes in an encrypted file, and the
key goes in the environment. Nobody can read a file that a killed command leaves behind.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.fernet import Fernet

_FILE, _KEY = "OKD_INFRA_HANDOVER", "OKD_INFRA_HANDOVER_KEY"


@contextmanager
def offered(text: str) -> Iterator[dict[str, str]]:
    """Writes the encrypted file, and yields the variables to add to Pulumi's environment."""
    key = Fernet.generate_key()
    with tempfile.NamedTemporaryFile(prefix="okd-infra-") as file:
        file.write(Fernet(key).encrypt(text.encode()))
        file.flush()
        yield {_FILE: file.name, _KEY: key.decode()}


def received() -> str | None:
    if not (path := os.environ.get(_FILE)):
        return None
    return Fernet(os.environ[_KEY]).decrypt(Path(path).read_bytes()).decode()
