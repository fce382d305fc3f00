"""Installs the program on the helper. The workstation appends the call of `unpack`."""

import base64
import bz2
import hashlib
import io
import os
import tempfile
import zipfile
from pathlib import Path


def unpack(path: str, encoded: str, activate: bool = True) -> None:
    """Unpacks the program into a folder. Python would recompile a zipapp at every start."""
    link, content = Path(path), bz2.decompress(base64.b64decode(encoded))
    # Each version has its own folder, so that a running step keeps its files.
    version = link.with_name(f"{link.name}-{hashlib.sha256(content).hexdigest()[:12]}")
    link.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=link.parent) as scratch:
        files, new_link = Path(scratch, "files"), Path(scratch, "link")
        if not version.exists():
            zipfile.ZipFile(io.BytesIO(content)).extractall(files)
            os.sync()
            files.replace(version)
        if activate:  # the helper's timers and Pulumi's steps run the program through the link
            new_link.symlink_to(version.name)
            new_link.replace(link)
