"""Prepares a helper's boot disk and its cloud-init seed on the workstation."""

import hashlib
import http.client
import io
import shutil
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from pycdlib.pycdlib import PyCdlib

from okd_infra.errors import UserError

_QCOW2 = b"QFI\xfb"


def download(url: str, sha256: str | None, file: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as source, file.open("wb") as target:
            shutil.copyfileobj(source, target)
            if target.tell() < int(source.headers["Content-Length"] or 0):
                raise OSError("the download is incomplete")
    except (OSError, http.client.HTTPException) as error:
        fix = "check this machine's internet access, and helper.imageUrl"
        raise UserError(f"{url} cannot be downloaded: {error}\n  {fix}") from None
    with file.open("rb") as image:
        head = image.read(16)
        image.seek(0)
        if sha256 and (found := hashlib.file_digest(image, "sha256").hexdigest()) != sha256:
            raise UserError(f"{url} has the checksum {found}\n  check helper.imageSha256")
    # Bytes 8 to 15 point to a backing file, which would be read from the host.
    if not head.startswith(_QCOW2) or any(head[8:]):
        raise UserError(f"{url} is not a standalone qcow2 image\n  change helper.imageUrl")


def write_seed(files: Mapping[str, str], target: Path) -> None:
    iso = PyCdlib()
    iso.new(vol_ident="cidata", rock_ridge="1.09")
    for number, (name, text) in enumerate(files.items()):
        content = text.encode()
        iso.add_fp(io.BytesIO(content), len(content), f"/{number}.;1", rr_name=name)
    iso.write(str(target))
    iso.close()
