"""The commands that make an etcd backup, and the checks that verify it and identify its cluster."""

from __future__ import annotations

import gzip
import hashlib
import json
import mmap
import re
import tarfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .protocol import ClusterCredentials, ClusterInfo

ARCHIVE = "etcd.tar"
SCRIPTS = "/usr/local/bin"
# The scripts pull an image. This gives them the node's proxy without a login on the command line.
_WITH_PROXY = ("sh", "-c", 'set -a; . /etc/mco/proxy.env; exec "$@"', "sh")
_PAGE, _CHECKSUM = 512, 32
_VERSION_KEY = b"/kubernetes.io/config.openshift.io/clusterversions/version"
# In etcd's record, the key is followed by two revisions, a count, and then the value.
_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_RECORD = re.compile(
    rb"%b\x10%b\x18(%b)\x20%b\x2a(%b)" % (re.escape(_VERSION_KEY), *[_VARINT] * 4), re.S
)


class Damaged(Exception):
    pass


class Commands(NamedTuple):
    """The commands that make a backup on a control-plane node, in this order."""

    save: list[str]
    pack: list[str]  # prints the archive
    clean_up: list[str]


def script(
    name: str, *arguments: str, has_proxy: bool, environment: Mapping[str, str] = {}
) -> list[str]:
    """The command that runs one of the cluster's backup and restore scripts on a node."""
    prefix = ["sudo", *_WITH_PROXY] if has_proxy else ["sudo"]
    if environment:
        prefix += ["env", *(f"{key}={value}" for key, value in environment.items())]
    return [*prefix, f"{SCRIPTS}/{name}", *arguments]


def commands(folder: str, *, has_proxy: bool) -> Commands:
    return Commands(
        save=script("cluster-backup.sh", folder, has_proxy=has_proxy),
        pack=["sudo", "tar", "-C", folder, "-cf", "-", "."],
        clean_up=["sudo", "rm", "-rf", folder],
    )


def credentials(identity: ClusterCredentials) -> dict[str, str]:
    """The credential files that are stored beside the archive, by name."""
    return {
        "kubeconfig": identity["kubeconfig"],
        "kubeadmin-password": identity["kubeadmin_password"],
    }


def verify(path: Path) -> tuple[ClusterInfo, str]:
    """Checks an archive. Returns its cluster's id and version, and its snapshot's checksum."""
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
            _verify_gzip(archive, _single_file(archive, "static_kuberesources*.tar.gz"))
            snapshot = _single_file(archive, "snapshot*.db")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                start, end = snapshot.offset_data, snapshot.offset_data + snapshot.size
                checksum = _verify_checksum(content, start, end)
                return _cluster_info(content, start, end), checksum
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Damaged(f"it cannot be unpacked: {error}") from None


def _single_file(archive: tarfile.TarFile, pattern: str) -> tarfile.TarInfo:
    matches = [m for m in archive if m.isfile() and fnmatch(str(PurePosixPath(m.name)), pattern)]
    if len(matches) != 1:
        raise Damaged(f"it has {len(matches)} files named {pattern}, not one")
    return matches[0]


def _verify_gzip(archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    with gzip.GzipFile(fileobj=archive.extractfile(member)) as content:
        while content.read(1024**2):
            pass


def _verify_checksum(content: mmap.mmap, start: int, end: int) -> str:
    """Verifies the checksum that etcd appends to a snapshot. The cluster's scripts do not."""
    with memoryview(content) as view:
        actual = hashlib.sha256(view[start : end - _CHECKSUM]).digest()
    if (end - start) % _PAGE != _CHECKSUM or actual != content[end - _CHECKSUM : end]:
        raise Damaged("its snapshot does not match etcd's checksum")
    return actual.hex()


def _cluster_info(content: mmap.mmap, start: int, end: int) -> ClusterInfo:
    """Reads the newest ClusterVersion in a snapshot, which also holds older revisions of it."""
    records = _RECORD.finditer(content, start, end)
    revisions = [(_to_int(each[1]), each.end(), _to_int(each[2])) for each in records]
    if revisions:
        _, offset, size = max(revisions)
        with suppress(ValueError, KeyError):
            version = json.loads(content[offset : offset + size])
            cluster_id, running = version["spec"]["clusterID"], version["status"]["desired"]
            return ClusterInfo(cluster_id=cluster_id, version=running["version"])
    raise Damaged("its snapshot holds no cluster version")


def _to_int(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * position for position, byte in enumerate(varint))
