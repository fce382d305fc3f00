"""Reads the list of boot images out of an installer without running it, so on any system.

The installer holds each of its data files as a gzip member, as shurcooL/vfsgen generates them.
Among those are the CoreOS streams of all distributions.
"""

import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from okd_infra.config.models import ClusterSettings
from okd_infra.onhelper import release_files
from okd_infra.render.mirror_files import parse_streams

_GZIP = re.compile(b"\x1f\x8b\x08\x00")
_WINDOW = 16 * 1024**2
_LARGEST_STREAM = 1024**2
_FIRST_WITH_SCOS = 4, 19  # earlier releases of OKD boot Fedora CoreOS


def in_installer(archive: Path, cluster: ClusterSettings) -> list[Any]:
    """The streams that this release can boot. OpenShift may have one for each of two RHELs."""
    system = "rhcos-"
    if cluster.distribution == "okd":
        system = "scos-" if cluster.release >= _FIRST_WITH_SCOS else "fedora-coreos-"
    found = {}
    with tarfile.open(archive, "r|gz") as members:
        for member in (each for each in members if each.name == "openshift-install"):
            for stream in _streams(members.extractfile(member)):
                iso = release_files.boot_files(stream, "iso")["disk"]["location"]
                if release_files.file_name(iso).startswith(system):
                    found[iso] = stream
    return list(found.values())


def _streams(program: IO[bytes] | None) -> Iterator[Any]:
    """Yields the streams in the program's gzip members. One may come twice, as windows overlap."""
    window = b""
    while program and (more := program.read(_WINDOW)):
        window = window[-_LARGEST_STREAM:] + more
        for start in (match.start() for match in _GZIP.finditer(window)):
            member = memoryview(window)[start : start + _LARGEST_STREAM]
            try:
                text = zlib.decompressobj(wbits=31).decompress(member, _LARGEST_STREAM)
            except zlib.error:  # these four bytes were part of something else
                continue
            if b'"architectures"' in text:
                yield from parse_streams(text)
