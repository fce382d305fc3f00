"""Fills in `${secret:NAME}` in an add-on's manifests and values."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_PLACEHOLDER = re.compile(r"\$\{secret:([\w.+-]+)\}")


def secrets_named_in(value: object) -> set[str]:
    return set(_PLACEHOLDER.findall(json.dumps(value)))


def filled(value: Any, secrets: Mapping[str, str]) -> Any:
    """Replaces the placeholders in parsed values, so that no secret is ever parsed as YAML."""
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: secrets.get(match[1], match[0]), value)
    if isinstance(value, dict):
        return {key: filled(item, secrets) for key, item in value.items()}
    return [filled(item, secrets) for item in value] if isinstance(value, list) else value


def filled_manifest(manifest: Any, secrets: Mapping[str, str]) -> Any:
    """Replaces a manifest's placeholders, also those that are base64-encoded in a Secret."""
    if not secrets:
        return manifest
    manifest = filled(manifest, secrets)
    if (manifest["apiVersion"], manifest["kind"]) != ("v1", "Secret"):
        return manifest
    for key, encoded in (manifest.get("data") or {}).items():
        with suppress(ValueError, TypeError):  # not text, or the server will refuse it
            text = base64.b64decode(encoded).decode()
            if _PLACEHOLDER.search(text):
                manifest["data"][key] = base64.b64encode(filled(text, secrets).encode()).decode()
    return manifest


def masked(text: str, secrets: Mapping[str, str]) -> str:
    """Hides secrets in an error message, because a server may repeat a value that it refuses."""
    for value in sorted(filter(None, secrets.values()), key=len, reverse=True):
        quoted = json.dumps(value, ensure_ascii=False)[1:-1]
        for form in (value, quoted, base64.b64encode(value.encode()).decode()):
            text = text.replace(form, "[secret]")
    return text
