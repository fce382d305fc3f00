"""Fetches the installer, `oc` and the boot files."""

from __future__ import annotations

import zipfile

from .. import paths
from ..boot import coreos, offers
from ..host import downloads, tools
from ..host.system import write
from ..protocol import DOWNLOAD, Download, Tool

_ARCHIVES = {"openshift-install": "openshift-install-linux", "oc": "openshift-client-linux"}


@DOWNLOAD.handled_by
def download(request: Download) -> None:
    _install_program("oc", request)
    if offers.has_begun():  # once a node has booted, the installer's version cannot change
        return
    _install_program("openshift-install", request)
    _install_nmstatectl(request)
    if request["installer"] == "upi":
        coreos.pxe_files(coreos.installers_stream(), request)


def _install_nmstatectl(request: Download) -> None:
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
