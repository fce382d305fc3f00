"""Puts the program in place. Its sender adds the call."""

import base64
import hashlib
import os
from pathlib import Path


def unpack(path: str, encoded: str) -> None:
    link, content = Path(path), base64.b64decode(encoded)
    # A step that is running goes on reading the version that it began with.
    version = link.with_name(f"{link.stem}-{hashlib.sha256(content).hexdigest()[:12]}.pyz")
    link.parent.mkdir(parents=True, exist_ok=True)
    partial = link.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(version)
    partial.symlink_to(version.name)
    partial.replace(link)
