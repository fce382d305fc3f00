"""Fetches the installer, `oc` and the boot files, side by side."""

from __future__ import annotations

import io
import json
import os
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import coreos, downloads, offers, paths
from .messages import Download
from .system import Failure, delete, run, write

_ARCHIVES = {"openshift-install": "openshift-install-linux", "oc": "openshift-client-linux"}
_STREAM = paths.HOME / "stream.json"


def download(request: Download) -> None:
    # Once a node has booted, the install's version is settled, and only `oc` follows the setting.
    tasks = [_oc] if offers.has_begun() else [_oc, _installer, _nmstatectl]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda task: task(request), tasks))


def installers_stream() -> Any:
    """Kept, because a second start of the installer would hold up the nodes."""
    if not _STREAM.exists():
        write(_STREAM, run("openshift-install", "coreos", "print-stream-json").encode())
    return json.loads(_STREAM.read_text())


def _oc(request: Download) -> None:
    _from_release("oc", request)


def _installer(request: Download) -> None:
    delete(_STREAM)
    _from_release("openshift-install", request)
    if request["installer"] == "upi":
        coreos.pxe_files(installers_stream(), request["mirror"], request["web"])


def _nmstatectl(request: Download) -> None:
    target = paths.TOOLS / "nmstatectl"
    if request["nmstate_url"] and not target.exists():
        content = downloads.read(request["nmstate_url"], request["web"])
        try:
            write(target, zipfile.ZipFile(io.BytesIO(content)).read(target.name), 0o755)
        except (zipfile.BadZipFile, KeyError) as error:
            raise Failure(f"{request['nmstate_url']} is damaged: {error}") from None


def _from_release(program: str, request: Download) -> None:
    target, version = paths.TOOLS / program, request["version"]
    stamp = target.with_suffix(".version")
    if stamp.exists() and stamp.read_text() == version:
        return
    name, base = f"{_ARCHIVES[program]}-{version}.tar.gz", request["release_url"]
    words = downloads.read(f"{base}/sha256sum.txt", request["web"]).decode(errors="replace").split()
    if name not in words:
        raise Failure(f"{base}/sha256sum.txt does not list {name}. Check cluster.version.")
    archive = downloads.cached(f"{base}/{name}", words[words.index(name) - 1], request["web"])
    partial = target.with_suffix(".partial")
    paths.TOOLS.mkdir(parents=True, exist_ok=True)
    delete(stamp)
    with tarfile.open(archive, "r|gz") as members, partial.open("wb") as file:
        member = next((m for m in members if m.name == program and m.isfile()), None)
        if not (content := member and members.extractfile(member)):
            raise Failure(f"{name} holds no {program}.")
        shutil.copyfileobj(content, file, 1024**2)
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(0o755)
    partial.replace(target)
    write(stamp, version.encode(), 0o644)
