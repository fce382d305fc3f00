"""Fetches the installer, `oc` and the boot files, side by side."""

from __future__ import annotations

import zipfile
from concurrent.futures import ThreadPoolExecutor

from .. import paths
from ..boot import coreos, offers
from ..host import downloads, tools
from ..host.system import delete, write
from ..protocol import DOWNLOAD, Download, Tool

_ARCHIVES = {"openshift-install": "openshift-install-linux", "oc": "openshift-client-linux"}


@DOWNLOAD.handled_by
def download(request: Download) -> None:
    # Once a node has booted, the install's version is settled, and only `oc` follows the setting.
    tasks = [_oc] if offers.has_begun() else [_oc, _installer, _nmstatectl]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda task: task(request), tasks))


def _oc(request: Download) -> None:
    _install_program("oc", request)


def _installer(request: Download) -> None:
    delete(coreos.STREAM)
    _install_program("openshift-install", request)
    if request["installer"] == "upi":
        coreos.pxe_files(coreos.installers_stream(), request)


def _nmstatectl(request: Download) -> None:
    target = paths.TOOLS / "nmstatectl"
    if (pinned := request["nmstatectl"]) and not target.exists():
        path = downloads.cached(pinned["url"], pinned["sha256"], request["web"])
        with zipfile.ZipFile(path) as archive:
            write(target, archive.read(target.name), 0o755)


def _install_program(program: str, request: Download) -> None:
    version, base = request["version"], request["release_url"]
    archive, checksums = f"{base}/{_ARCHIVES[program]}-{version}.tar.gz", f"{base}/sha256sum.txt"
    tool = Tool(version=version, archive=archive, checksums=checksums, member=program)
    tools.install(tool, request["web"])
