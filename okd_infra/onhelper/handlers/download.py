"""Fetches the installer, `oc` and the boot files."""

from __future__ import annotations

import zipfile

from .. import paths, release_files
from ..boot import coreos, offers
from ..host import downloads, tools
from ..host.system import write
from ..protocol import DOWNLOAD, Download, Tool


@DOWNLOAD.handled_by
def download(request: Download) -> None:
    _install_program("oc", request)
    if offers.has_begun():  # once a node has booted, the installer's version cannot change
        return
    _install_program("openshift-install", request)
    _install_nmstatectl(request)
    if request["installer"] == "upi":
        coreos.pxe_files(coreos.installers_stream(), request)
    elif request.get("is_offline"):
        coreos.cache_for_agent(coreos.installers_stream(), request)


def _install_nmstatectl(request: Download) -> None:
    target = paths.TOOLS / "nmstatectl"
    if (pinned := request["nmstatectl"]) and not target.exists():
        path = downloads.cached(pinned["url"], pinned["sha256"], request["web"])
        with zipfile.ZipFile(path) as archive:
            write(target, archive.read(target.name), 0o755)


def _install_program(program: str, request: Download) -> None:
    version, base = request["version"], request["release_url"]
    archive = f"{base}/{release_files.archive(program, version)}"
    checksums = f"{base}/{release_files.CHECKSUMS}"
    tool = Tool(version=version, archive=archive, checksums=checksums, member=program)
    tools.install(tool, request["web"])
