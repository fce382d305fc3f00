"""The files of a new Pulumi project. None holds a path of this machine, so a clone works too."""

import base64
import hashlib
import io
import json
import os
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import yaml

from okd_infra.errors import NAMESPACE

VIRTUALENV = Path(".venv")
_PACKAGE = Path(__file__).parents[1]
_PROGRAM = """\
from okd_infra import Cluster

cluster = Cluster("cluster")
cluster.export()
"""
_UNKNOWN_ORIGIN = b"# Add the line that installs okd-infra, such as: okd-infra @ git+URL@COMMIT\n"
_WHEEL = b"Wheel-Version: 1.0\nGenerator: okd-infra\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def project_files() -> dict[Path, bytes]:
    """Returns the files that the current folder lacks."""
    options = {"options": {"virtualenv": str(VIRTUALENV)}} if running_virtualenv() else {}
    project = {
        "name": NAMESPACE,
        "description": "OKD and OpenShift clusters on Proxmox VE",
        "runtime": {"name": "python", **options},
    }
    files = {
        Path("Pulumi.yaml"): yaml.safe_dump(project, sort_keys=False).encode(),
        Path("__main__.py"): _PROGRAM.encode(),
    }
    if not os.path.lexists(requirements := Path("requirements.txt")):
        files[requirements], vendored = _requirement()
        files |= vendored
    return {path: content for path, content in files.items() if not os.path.lexists(path)}


def running_virtualenv() -> Path | None:
    """Returns this command's virtualenv. The path is relative if it is in the current folder."""
    if sys.prefix == sys.base_prefix:
        return None
    path = Path(sys.prefix).resolve()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _requirement() -> tuple[bytes, dict[Path, bytes]]:
    """Returns a pip requirement that installs this okd-infra anywhere, and the files it needs."""
    try:
        installed = metadata.distribution("okd-infra")
    except metadata.PackageNotFoundError:
        return _UNKNOWN_ORIGIN, {}
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"okd-infra=={installed.version}\n".encode(), {}
    if origin["url"].startswith("file:"):
        wheel = Path(f"vendor/okd_infra-{installed.version}-py3-none-any.whl")
        return f"./{wheel}\n".encode(), {wheel: _wheel(installed)}
    vcs = origin.get("vcs_info")
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    return f"okd-infra @ {url}\n".encode(), {}


def _wheel(installed: metadata.Distribution) -> bytes:
    """Packs the running code. `pip wheel` would need the network, and a source that may be gone."""
    folders = {"okd_infra": _PACKAGE}
    if not (_PACKAGE / "templates").is_dir():  # an editable install runs from its checkout
        folders["okd_infra/templates"] = _PACKAGE.parent / "templates"
    files = {
        f"{name}/{path.relative_to(folder)}": path.read_bytes()
        for name, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }
    info = f"okd_infra-{installed.version}.dist-info"
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := installed.read_text(name):
            files[f"{info}/{name}"] = text.encode()
    files[f"{info}/WHEEL"] = _WHEEL
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
