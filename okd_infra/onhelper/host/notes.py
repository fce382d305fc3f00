"""Stores small JSON files ("notes") of recent events. A new helper starts with none."""

from __future__ import annotations

import json
from typing import Any

from .. import paths
from .system import write_json

IS_AS_INSTALLED = "is-as-installed"  # whether the installer would get the same inputs today


def read(name: str) -> Any:
    """The note's value, or None if there is no such note."""
    file = paths.NOTES / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def write(name: str, value: object) -> None:
    if read(name) != value:
        write_json(paths.NOTES / f"{name}.json", value)
