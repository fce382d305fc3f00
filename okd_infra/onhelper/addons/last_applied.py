"""Keeps each add-on's manifests as they were last applied, to measure drift against.

Building them again would not do: a remote base moves on, and a chart can make up a new password.
They are stored in Secrets beside the inventory, so a new helper and a restored cluster have them.
"""

from __future__ import annotations

import base64
import gzip
import json
from typing import Any, NamedTuple

from ..cluster import kube
from .identity import Identity
from .inventory import SECRETS

_LABEL = "okd-infra/applied"
_PART_BYTES = 900_000  # a Secret holds 1 MiB


class AppliedObject(NamedTuple):
    identity: Identity
    manifest: Any
    manager: str
    was_created_by_us: bool


class LastApplied(NamedTuple):
    objects: list[AppliedObject]
    secrets: dict[str, str]  # the values in the manifests that no message may show


def save(api: kube.Api, addon: str, applied: LastApplied) -> None:
    content = gzip.compress(json.dumps(applied).encode(), mtime=0)
    delete(api, addon)
    for number, start in enumerate(range(0, len(content), _PART_BYTES)):
        metadata = {"name": f"applied.{addon}.{number:04}", "labels": {_LABEL: addon}}
        data = {"part": base64.b64encode(content[start : start + _PART_BYTES]).decode()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        api.apply(SECRETS, secret)


def load(api: kube.Api, addon: str) -> LastApplied | None:
    """Returns None if an earlier release applied the add-on, or if a Secret was deleted."""
    parts = sorted(api.items(_path(addon)), key=lambda part: part["metadata"]["name"])
    content = b"".join(base64.b64decode(part["data"]["part"]) for part in parts)
    try:
        objects, secrets = json.loads(gzip.decompress(content))
    except (OSError, EOFError, ValueError):
        return None
    return LastApplied([AppliedObject(Identity(*name), *rest) for name, *rest in objects], secrets)


def delete(api: kube.Api, addon: str) -> None:
    api.delete(_path(addon))


def _path(addon: str) -> str:
    return f"{SECRETS}?labelSelector={_LABEL}%3D{addon}"
