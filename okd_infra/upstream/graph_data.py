"""Reads the repository from which an update service builds its graphs.

The graphs themselves are not enough: a bad build, such as 4.22.0-okd-scos.6, may be in none.
"""

import io
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from okd_infra.upstream import github
from okd_infra.upstream.web import Unavailable

_REPOSITORIES = {
    "okd": "okd-project/cincinnati-graph-data",
    "openshift": "openshift/cincinnati-graph-data",
}
_FOLDERS = "blocked-edges", "channels", "internal-channels"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every value stays text


class GraphData(NamedTuple):
    listed: set[str]  # in any channel
    stable: set[str]
    withdrawn: dict[str, str]  # with upstream's reason


def read(distribution: str) -> GraphData:
    repository, data = _REPOSITORIES[distribution], GraphData(set(), set(), {})
    archive = github.archive(repository)
    try:
        for path, content in _files(archive):
            if path.parent.name == "blocked-edges":
                if _blocks_every_cluster(content):
                    data.withdrawn.update(dict.fromkeys(_amd64([content["to"]]), _reason(content)))
                continue
            for version in _amd64(content.get("tombstones")):
                data.withdrawn.setdefault(version, "Upstream stopped it before its release.")
            data.listed.update(versions := _amd64(content.get("versions")))
            if path.stem.startswith("stable-"):
                data.stable.update(versions)
    except (tarfile.TarError, zlib.error, yaml.YAMLError, OSError, EOFError, LookupError):
        data.listed.clear()
    if not data.listed:
        raise Unavailable(f"what GitHub sent for {repository} is not its graph data")
    return data


def _files(archive: bytes) -> Iterator[tuple[PurePosixPath, dict[str, Any]]]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            is_wanted = path.parent.name in _FOLDERS and path.suffix == ".yaml"
            if is_wanted and (file := tar.extractfile(member)):
                content = yaml.load(file.read(), _LOADER)
                if isinstance(content, dict):
                    yield path, content


def _amd64(names: list[str] | None) -> list[str]:
    """The versions among these names that are for amd64. A name may end in +ARCHITECTURE."""
    parts = (name.partition("+") for name in names or ())
    return [version for version, _, architecture in parts if architecture in ("", "amd64")]


def _blocks_every_cluster(block: dict[str, Any]) -> bool:
    """Whether upstream advises every cluster against a build, from whichever release it comes.

    A block of some upgrade paths spares the releases that have the fault, and so the build itself.
    """
    rules = block.get("matchingRules") or [{"type": "Always"}]
    if rules[0]["type"] != "Always" or block.get("name") == "PreRelease":
        return False
    try:
        return bool(re.search(block["from"], f"{block['to'].partition('+')[0]}+amd64"))
    except re.error:  # it is written for Rust, whose syntax differs a little
        return False


def _reason(block: dict[str, Any]) -> str:
    message = block.get("message") or "Upstream blocks every upgrade to it."
    return " ".join(f"{message} {block.get('url', '')}".split())
