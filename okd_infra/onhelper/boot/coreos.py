"""Fetches the CoreOS boot files that an installer's or a cluster's stream metadata lists."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

from .. import paths, release_files
from ..host import downloads
from ..host.system import Failure, delete, run
from ..protocol import DownloadSource
from . import offers

_SECTOR = 2048


def installers_stream() -> Any:
    return json.loads(run("openshift-install", "coreos", "print-stream-json"))


def pxe_files(stream: Any, source: DownloadSource) -> dict[str, Path]:
    files = release_files.boot_files(stream, "pxe")
    return {name: _fetch(artifact, source) for name, artifact in files.items()}


def publish(stream: Any, source: DownloadSource) -> None:
    for name, file in pxe_files(stream, source).items():
        offers.publish(file, offers.COREOS / name)


def live_iso(stream: Any, source: DownloadSource) -> Path:
    return _fetch(release_files.boot_files(stream, "iso")["disk"], source)


def cache_for_agent(stream: Any, source: DownloadSource) -> None:
    """Caches the ISO that the agent installer downloads if the release image gives it none."""
    iso, artifact = live_iso(stream, source), release_files.boot_files(stream, "iso")["disk"]
    folder = paths.HOME / ".cache/agent/image_cache"
    folder.mkdir(parents=True, exist_ok=True)
    delete(link := folder / release_files.file_name(artifact["location"]))
    os.link(iso, link)


def _fetch(artifact: dict[str, str], source: DownloadSource) -> Path:
    url, mirror = artifact["location"], source["mirror"]
    url = f"{mirror}/{release_files.file_name(url)}" if mirror else url
    return downloads.cached(url, artifact["sha256"], source["web"])


def copy_with_arguments(iso: Path, target: Path, arguments: str) -> None:
    """Copies a live ISO and adds kernel arguments, in the area that coreos/kargs.json describes."""
    partial = target.with_suffix(".partial")
    shutil.copyfile(iso, partial)
    with partial.open("r+b") as image:
        start, size = _locate(iso, "coreos/kargs.json")
        image.seek(start)
        layout = json.loads(image.read(size))
        for file in layout["files"]:
            text = f"{layout['default']} {arguments}{file.get('end', chr(10))}"
            if len(text) > layout["size"]:
                raise Failure(f"The live ISO has no room for these arguments: {arguments}")
            image.seek(_locate(iso, file["path"])[0] + file["offset"])
            image.write(text.ljust(layout["size"], file.get("pad", "#")).encode())
    partial.replace(target)


def _locate(iso: Path, path: str) -> tuple[int, int]:
    """The offset and size of a file in an ISO image, in bytes."""
    search = "-find", "/", "-wholename", f"/{path.lstrip('/')}", "-exec", "report_lba"
    for line in run("xorriso", "-indev", iso, *search).splitlines():
        if line.startswith("File data lba:"):
            _extent, sector, _sectors, size, _path = line.split(",", 4)
            return int(sector) * _SECTOR, int(size)
    raise Failure(f"The live ISO has no {path}.")
