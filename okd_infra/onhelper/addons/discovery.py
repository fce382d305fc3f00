"""Kubernetes API discovery: which kinds the cluster serves, and at which paths."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from ..cluster import kube
from .identity import Identity, identity_of

_FRESH_SECONDS = 2  # an operator may add a kind at any time


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    is_namespaced: bool
    verbs: list[str]

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        collection = f"{_root(self.api_version)}{scope}/{self.plural}"
        return f"{collection}/{quote(name, safe=':')}" if name else collection


class Location(NamedTuple):
    identity: Identity
    path: str


class Discovery:
    def __init__(self, api: kube.Api) -> None:
        self.api = api
        self._cache: dict[str, tuple[float, Any]] = {}

    def locate(self, manifest: Any, default_namespace: str) -> Location | None:
        """Where a manifest belongs in the API. None if its kind is not served in its version."""
        for resource in self._in_version(manifest["apiVersion"]):
            if resource.kind == manifest["kind"]:
                written = identity_of(manifest)
                namespace = written.namespace or default_namespace
                exact = written._replace(namespace=namespace if resource.is_namespaced else "")
                return Location(exact, resource.path(exact.namespace, exact.name))
        return None

    def path(self, identity: Identity) -> str | None:
        """The object's path in the preferred API version. None if its kind no longer exists."""
        for resource in self.in_group(identity.group):
            if resource.kind == identity.kind:
                return resource.path(identity.namespace, identity.name)
        return None

    def find(self, identity: Identity) -> Any:
        return self.api.find(path) if (path := self.path(identity)) else None

    def groups(self) -> list[str]:
        self._cache.clear()
        return list(self._versions())

    def in_every_version(self, group: str) -> Iterator[Resource]:
        for version in self._versions().get(group, ()):
            yield from self._in_version(version)

    def in_group(self, group: str) -> Iterator[Resource]:
        """The kinds of an API group, each in its most preferred version."""
        seen = set()
        for resource in self.in_every_version(group):
            if resource.kind not in seen:
                seen.add(resource.kind)
                yield resource

    def _versions(self) -> dict[str, list[str]]:
        """The versions of each API group, with the preferred one first."""
        return {"": ["v1"]} | {
            group["name"]: [version["groupVersion"] for version in group["versions"]]
            for group in self._get_cached("/apis")["groups"]
        }

    def _in_version(self, api_version: str) -> Iterator[Resource]:
        for each in self._get_cached(_root(api_version)).get("resources") or ():
            if "/" not in each["name"]:  # a subresource
                yield Resource(
                    api_version, each["kind"], each["name"], each["namespaced"], each["verbs"]
                )

    def _get_cached(self, path: str) -> Any:
        fetched_at, answer = self._cache.get(path, (0, None))
        if answer is None or time.monotonic() - fetched_at > _FRESH_SECONDS:
            answer = self.api.find(path) or {}
            self._cache[path] = time.monotonic(), answer
        return answer


def _root(api_version: str) -> str:
    return f"{'/apis' if '/' in api_version else '/api'}/{quote(api_version)}"
