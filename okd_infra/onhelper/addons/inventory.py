"""The inventory of each add-on's objects. It is stored in the cluster, so backups include it."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from ..cluster import kube
from ..host.system import Failure
from . import objects, readiness
from .discovery import Discovery
from .identity import ALIASES, Identity

NAMESPACE = "okd-infra"
SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"  # Secrets, as a digest can reveal a password
_LABEL = "okd-infra/addon"
_FORMAT = 2
_SETS = "objects", "of_chart", "watched", "leftovers"


@dataclass
class Entry:
    """One add-on's inventory. Later versions must be able to read it."""

    name: str
    setting: str = ""
    namespace: str = ""
    after: list[str] = field(default_factory=list)
    digest: str = ""  # of the add-on's request; empty until the add-on is ready
    synced: str = ""  # the digest of the manifests whose hooks have run
    # The add-on's objects. Until it is ready, this also has the objects that it wanted before.
    objects: set[Identity] = field(default_factory=set)
    of_chart: set[Identity] = field(default_factory=set)  # the objects that Helm applies
    watched: set[Identity] = field(default_factory=set)  # the objects that can fail
    leftovers: set[Identity] = field(default_factory=set)  # objects that no add-on wants
    has_chart: bool = False
    is_release_foreign: bool = False  # the user had installed a release of this name
    deletes_data: bool = False
    driver: str | None = None
    timeout: int = 1200
    is_removed: bool = False  # the entry exists only for its leftovers
    # True for format 1, which mixed leftovers with wanted objects, and listed none of a chart's.
    is_inexact: bool = False

    @property
    def manager(self) -> str:
        return f"{objects.MANAGER}-{self.name}"

    def save(self, api: kube.Api) -> None:
        _save(api, {"format": _FORMAT, **vars(self)})

    def delete(self, api: kube.Api) -> None:
        api.delete(f"{SECRETS}/addon-{self.name}")

    def fault(self, discovery: Discovery) -> str | None:
        faults = filter(None, (readiness.fault(discovery, name) for name in sorted(self.watched)))
        unfinished = None if self.digest else "its last update did not finish"
        return next((fault.text for fault in faults), unfinished)


def ensure_namespace(api: kube.Api) -> None:
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    api.apply("/api/v1/namespaces", namespace)


def load(discovery: Discovery) -> dict[str, Entry]:
    entries = {}
    for stored in _stored(discovery.api):
        if (version := stored.pop("format", 1)) > _FORMAT:
            raise Failure("A newer okd-infra has applied the add-ons. Upgrade yours.")
        current = stored if version == _FORMAT else _from_format_1(discovery, stored)
        sets: dict[str, Any] = {
            key: {Identity(*each) for each in current.get(key, ())} for key in _SETS
        }
        entries[current["name"]] = Entry(**current | sets)
    return entries


def withdraw_consent(api: kube.Api) -> None:
    """Clears deleteData, and the digest too, so that the next update applies the add-on again."""
    for stored in _stored(api):
        if stored["deletes_data"]:
            _save(api, stored | {"deletes_data": False, "digest": ""})


def _save(api: kube.Api, stored: dict[str, Any]) -> None:
    content = gzip.compress(json.dumps(stored, default=sorted).encode(), mtime=0)
    metadata = {"name": f"addon-{stored['name']}", "labels": {_LABEL: stored["name"]}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
    api.apply(SECRETS, {**secret, "data": {"inventory.gz": base64.b64encode(content).decode()}})


def _stored(api: kube.Api) -> Iterator[dict[str, Any]]:
    for secret in api.items(f"{SECRETS}?labelSelector={_LABEL}"):
        data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
        yield json.loads(data.get("inventory") or gzip.decompress(data["inventory.gz"]))


def _from_format_1(discovery: Discovery, stored: dict[str, Any]) -> dict[str, Any]:
    """Converts an inventory of 0.2.0, which listed each object by its API path."""

    def identities(paths: list[str]) -> Iterator[Identity]:
        for path in paths:
            _, root, *parts = map(unquote, path.split("/"))
            group, (*scope, plural, name) = (
                ("", parts[1:]) if root == "api" else (parts[0], parts[2:])
            )
            for kind in (each.kind for each in discovery.in_group(group) if each.plural == plural):
                yield Identity(*ALIASES.get((group, kind), (group, kind)), "".join(scope[1:]), name)

    listed = {"objects": identities(stored.pop("paths")), "watched": identities(stored["watched"])}
    return stored | listed | {"is_inexact": True}
