"""The names and formats of a release's files, for both the helper and `okd-infra mirror`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from . import upgrades

CHECKSUMS, ANNOUNCEMENT = "sha256sum.txt", "release.txt"
# Only a mirror has these. `okd-infra mirror` collects them from the installer and from services.
STREAMS, SIGNATURES, GRAPH = "coreos-stream.json", "signatures.json", "graph.json"
_ARCHIVES = {"openshift-install": "openshift-install-linux", "oc": "openshift-client-linux"}
_BOOT_FILES = {"pxe": ("kernel", "initramfs", "rootfs"), "iso": ("disk",)}
_FIRST_OKDERATORS_TAG = (4, 18)


def archive(program: str, version: str) -> str:
    return f"{_ARCHIVES[program]}-{version}.tar.gz"


def announced_image(announcement: bytes) -> str | None:
    """The release image, by its digest. Only a digest can have a signature."""
    text = announcement.decode(errors="replace")
    match = re.search(r"^Pull From: (\S+@sha256:[0-9a-f]{64})\s*$", text, re.M)
    return match[1] if match else None


def boot_files(stream: Any, boot: str) -> dict[str, dict[str, str]]:
    """The `location` and `sha256` of each file in a CoreOS stream for `pxe` or `iso`."""
    formats = stream["architectures"]["x86_64"]["artifacts"]["metal"]["formats"]
    return {name: formats[boot][name] for name in _BOOT_FILES[boot]}


def file_name(url: str) -> str:
    return url.rpartition("/")[2]


def catalog_tag(version: str) -> str:
    """The tag of Red Hat's operator catalogs for a release."""
    return "v{}.{}".format(*upgrades.minor(version))


def okderators_tags(release: tuple[int, int]) -> Iterator[str]:
    """The tags that the OKDerators catalog may have up to this release, newest first."""
    while release >= _FIRST_OKDERATORS_TAG and release[1] >= 0:
        yield "{}.{}".format(*release)
        release = upgrades.minor_before(release)
