"""Installs a program from an archive, which is verified against a published list of checksums."""

from __future__ import annotations

import os
import shutil
import tarfile

from .. import paths
from ..protocol import InternetAccess, Tool
from . import downloads
from .system import Failure, delete, write


def install(tool: Tool, web: InternetAccess) -> None:
    target = paths.TOOLS / tool["member"].rpartition("/")[2]
    version_file = target.with_suffix(".version")
    if version_file.exists() and version_file.read_text() == tool["version"]:
        return
    name = tool["archive"].rpartition("/")[2]
    words = downloads.read(tool["checksums"], web).decode(errors="replace").split()
    if name not in words:
        raise Failure(f"{tool['checksums']} does not list {name}. Check cluster.version.")
    archive = downloads.cached(tool["archive"], words[words.index(name) - 1], web)
    partial = target.with_suffix(".partial")
    paths.TOOLS.mkdir(parents=True, exist_ok=True)
    delete(version_file)
    with tarfile.open(archive, "r|gz") as members, partial.open("wb") as file:
        member = next((m for m in members if m.name == tool["member"] and m.isfile()), None)
        if not (content := member and members.extractfile(member)):
            raise Failure(f"{name} holds no {tool['member']}.")
        shutil.copyfileobj(content, file, 1024**2)
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(0o755)
    partial.replace(target)
    write(version_file, tool["version"].encode(), 0o644)
