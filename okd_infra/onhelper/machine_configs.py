"""Says what the machine config operator does about an edit of a MachineConfig's spec.

The rules are in its pkg/controller/common/reconcile.go and pkg/daemon/update.go.
"""

from __future__ import annotations

import base64
import gzip
from typing import Any
from urllib.parse import unquote_to_bytes

ROLE = "machineconfiguration.openshift.io/role"
_FIXED_STORAGE = "disks", "filesystems", "raid", "luks", "directories", "links"
_FORCE_FILE = "/run/machine-config-daemon-force"
_EDITABLE_OF_CORE = {"name", "sshAuthorizedKeys", "passwordHash"}


def fixed_sections(spec: Any) -> dict[str, Any]:
    """The sections that only a node's first boot can apply, by their names."""
    config = _mapping(spec, "config")
    storage, passwd = _mapping(config, "storage"), _mapping(config, "passwd")
    sections = {
        **{f"storage.{name}": storage.get(name) for name in _FIXED_STORAGE},
        "storage.files with append": [
            file
            for file in _mappings(storage, "files")
            if file.get("append") or file.get("path") == _FORCE_FILE
        ],
        "passwd.groups": passwd.get("groups"),
        "passwd.users other than core's keys and password": [
            {key: value for key, value in user.items() if key != "sshAuthorizedKeys"}
            for user in _mappings(passwd, "users")
            if user.get("name") != "core" or user.keys() - _EDITABLE_OF_CORE
        ],
        "config.kernelArguments": config.get("kernelArguments"),
        "fips": isinstance(spec, dict) and spec.get("fips"),
    }
    return {name: section for name, section in sections.items() if section}


def rebooting_sections(spec: Any) -> dict[str, Any]:
    """The sections whose edit reboots a node. Keys and passwords are only written."""
    config = _mapping(spec, "config")
    sections = {
        **(spec if isinstance(spec, dict) else {}),
        "config": None,
        "files": _mapping(config, "storage").get("files"),
        "units": _mapping(config, "systemd").get("units"),
    }
    return {name: section for name, section in sections.items() if section}


def file_texts(spec: Any) -> dict[str, str]:
    """The contents of the files, by path."""
    files = _mappings(_mapping(_mapping(spec, "config"), "storage"), "files")
    return {file["path"]: text_of(_mapping(file, "contents")) for file in files}


def text_of(contents: dict[str, Any]) -> str:
    """Decodes a file of an Ignition config, which is a data URL."""
    form, _, encoded = (contents.get("source") or "").partition(",")
    data = unquote_to_bytes(encoded)
    data = base64.b64decode(data) if form.endswith(";base64") else data
    is_compressed = data and contents.get("compression") == "gzip"
    return (gzip.decompress(data) if is_compressed else data).decode(errors="replace")


def _mapping(parent: Any, key: str) -> dict[str, Any]:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def _mappings(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = parent.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
