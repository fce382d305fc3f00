"""Downloads a large file, resumes it after a break, and names it only once it is verified."""

import hashlib
import os
import re
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from okd_infra.onhelper.release_files import file_name
from okd_infra.upstream import web

_PAUSES = (0.5, 2, 5)
_CHUNK = 1024**2
_ALGORITHMS = {64: "sha256", 128: "sha512"}  # by the length of a checksum in hex


class Source(NamedTuple):
    url: str
    checksum: str | None
    authorization: str = ""


def listed_checksum(checksums: bytes, url: str, list_url: str) -> str:
    """Finds a file's checksum in a list, in the format of GNU or of BSD."""
    name, digits = re.escape(file_name(url)), "([0-9a-f]{128}|[0-9a-f]{64})"
    pattern = rf"^(?:{digits} [ *]?{name}|SHA(?:256|512) \({name}\) = {digits})\s*$"
    if not (match := re.search(pattern, checksums.decode(errors="replace"), re.M)):
        raise web.Unavailable(f"{list_url} does not list {file_name(url)}")
    return match[1] or match[2]


def is_complete(file: Path, checksum: str | None) -> bool:
    if not (file.is_file() and checksum):
        return file.is_file()
    with file.open("rb") as content:
        return hashlib.file_digest(content, _ALGORITHMS[len(checksum)]).hexdigest() == checksum


def download(source: Source, file: Path, trust_bundle: str | None) -> None:
    partial, pauses, most_bytes = _partial(file), list(_PAUSES), 0
    while True:
        if not source.checksum:  # nothing would show that the parts are of two versions
            partial.unlink(missing_ok=True)
        try:
            _append(source, partial, trust_bundle)
            if is_complete(partial, source.checksum):
                _rename(partial, file)
                return
            partial.unlink()
            raise web.Unavailable(f"{source.url} does not match its checksum {source.checksum}")
        except web.Unavailable as error:
            size = partial.stat().st_size if partial.exists() else 0
            if size > most_bytes:  # it broke off, but made progress
                most_bytes = size
                continue
            if not size:
                partial.unlink(missing_ok=True)
            if isinstance(error, web.Missing) or not pauses:
                raise
            time.sleep(pauses.pop(0))


def save(content: bytes, file: Path) -> None:
    partial = _partial(file)
    partial.write_bytes(content)
    _rename(partial, file)


def _partial(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file.with_name(f".{file.name}.partial")


def _rename(partial: Path, file: Path) -> None:
    with partial.open("ab") as written:
        os.fsync(written.fileno())
    partial.replace(file)


def _append(source: Source, partial: Path, trust_bundle: str | None) -> None:
    """Writes outside `web.opened`, so that a full disk is not taken for a broken connection."""
    with (
        partial.open("ab") as target,
        closing(_chunks(source, target.tell(), trust_bundle)) as chunks,
    ):
        for offset, chunk in chunks:
            target.truncate(offset)  # a server that cannot resume starts again at 0
            target.write(chunk)


def _chunks(source: Source, start: int, bundle: str | None) -> Generator[tuple[int, bytes]]:
    headers = {"Range": f"bytes={start}-"} if start else {}
    with web.opened(source.url, headers, source.authorization, bundle) as response:
        if response.status == 416:  # nothing is left
            return
        if response.status not in (200, 206):
            raise web.refusal(source.url, response.status)
        offset = start if response.status == 206 else 0
        end = offset + int(response.headers["Content-Length"] or 0)
        while chunk := response.read1(_CHUNK):
            yield offset, chunk
            offset += len(chunk)
        if offset < end:
            raise ConnectionError("the download broke off")
