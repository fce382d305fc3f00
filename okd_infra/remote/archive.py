"""Packs `onhelper` as a zipapp. The same source always gives the same bytes, and so no diff."""

import base64
import bz2
import hashlib
import io
import zipfile
from functools import cache
from pathlib import Path

from okd_infra.onhelper import paths

_SOURCE = Path(paths.__file__).parent


def zipapp() -> bytes:
    names = sorted(file.relative_to(_SOURCE).as_posix() for file in _SOURCE.rglob("*.py"))
    sources = {f"onhelper/{name}": (_SOURCE / name).read_text() for name in names}
    sources["__main__.py"] = "from onhelper.__main__ import main\n\nmain()\n"
    content = io.BytesIO()
    # Not compressed, because zlib's output differs between versions. bzip2, used below, is stable.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_STORED) as archive:
        for name, text in sources.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, wherever this runs
            archive.writestr(entry, text)
    return content.getvalue()


@cache
def program_digest() -> str:
    return hashlib.sha256(zipapp()).hexdigest()[:12]


@cache
def delivery_script(*, activate: bool = True) -> str:
    """Returns a Python script that installs the helper's program when it runs on the helper."""
    unpack = (_SOURCE / "standalone/unpack.py").read_text()
    packed = base64.b64encode(bz2.compress(zipapp())).decode()
    return f"{unpack}\nunpack({str(paths.PROGRAM)!r}, {packed!r}, {activate})\n"
