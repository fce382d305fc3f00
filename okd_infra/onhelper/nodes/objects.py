"""Compares, applies and deletes the objects of cluster.manifests."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from .. import machine_configs
from ..addons import manifests
from ..addons.discovery import Discovery
from ..addons.identity import CRD, NAMESPACE, Identity, annotations_of
from ..cluster import kube
from ..host.system import Failure, Progress, say
from ..protocol import NodeManifest
from .parts import BOOTSTRAP, managers_of

_MANAGER = "okd-infra-manifests"
_KIND_SECONDS = 60  # for the API to serve the kind of a new CRD


class Objects:
    def __init__(self, api: kube.Api, wanted: dict[str, NodeManifest]) -> None:
        self._api, self._discovery = api, Discovery(api)
        keys = sorted(wanted, key=lambda key: identity(key).group_kind not in (NAMESPACE, CRD))
        text = "\n---\n".join(wanted[key]["text"] for key in keys)
        parsed = manifests.parsed(text) if keys else []
        self._bodies = {key: manifests.applicable(body, "") for key, body in zip(keys, parsed)}

    def __iter__(self) -> Iterator[str]:
        """The keys, with the namespaces and CRDs first."""
        return iter(self._bodies)

    def live(self, key: str) -> Any:
        path = self._path(key)
        return self._api.find(path) if path else None

    def difference(self, key: str) -> str | None:
        """Compares by a dry run, so that the server's defaults and spellings do not count."""
        if not (live := self.live(key)):
            return f"{identity(key)} is missing"
        try:
            is_same = _content(self._dry_run(key)) == _content(live)
        except kube.ApiError as error:
            if error.status not in (400, 422):
                raise
            is_same = False
        return None if is_same else f"{identity(key)} differs from its manifest"

    def check(self, key: str) -> None:
        """Fails for a manifest that the API or the machine config operator would refuse."""
        if identity(key).kind == "MachineConfig":
            old, new = (
                machine_configs.fixed_sections((each or {}).get("spec"))
                for each in (self.live(key), self._bodies[key])
            )
            if changed := [name for name in old | new if old.get(name) != new.get(name)]:
                raise _refusal(key, f"a running node cannot change {', '.join(changed)}")
        try:
            if self._path(key):
                self._dry_run(key)
        except kube.ApiError as error:
            # Its namespace may be one of the manifests, which a dry run does not create.
            if error.status != 404:
                raise (error if error.is_temporary else _refusal(key, error.reason)) from None

    def apply(self, key: str, *, is_ours: bool) -> None:
        def locate() -> None:
            if not self._path(key):
                version = self._bodies[key]["apiVersion"]
                raise _refusal(key, f"the cluster has no such kind in {version}")

        if error := Progress().retry(locate, f"waiting for {identity(key).kind}", _KIND_SECONDS):
            raise error
        path = self._path(key)
        assert path
        if is_ours and (live := self._api.find(path)):
            self._take_over(path, live)
        self._api.apply_at(path, self._bodies[key], _MANAGER)
        say(f"applied {identity(key)}")

    def delete(self, key: str) -> str | None:
        """Deletes an object that has left the folder. Returns a warning if it must stay."""
        path = self._discovery.path(identity(key))
        if not (path and (live := self._api.find(path))) or path in map(self._path, self):
            return None  # two keys name one object if they differ in a namespace that it ignores
        if reason := _reason_to_keep(live):
            return f"{identity(key)} has left cluster.manifests, but stays: {reason}"
        self._api.delete(f"{path}?propagationPolicy=Background")
        say(f"deleted {identity(key)}")
        return None

    def _path(self, key: str) -> str | None:
        location = self._discovery.locate(self._bodies[key], "default")
        return location.path if location else None

    def _dry_run(self, key: str) -> Any:
        path = self._path(key)
        assert path
        send = partial(self._api.call, "PATCH", kind="application/apply-patch+yaml")
        return send(f"{path}?fieldManager={_MANAGER}&force=true&dryRun=All", self._bodies[key])

    def _take_over(self, path: str, live: Any) -> None:
        """Makes the install's fields ours. Otherwise a field that left the manifest would stay."""
        entries = live["metadata"].get("managedFields") or []
        managers = [entry["manager"] for entry in entries if not entry.get("subresource")]
        if BOOTSTRAP in managers and _MANAGER not in managers:
            for entry in entries:
                if entry["manager"] == BOOTSTRAP and not entry.get("subresource"):
                    entry.update(manager=_MANAGER, operation="Apply")
            version = live["metadata"]["resourceVersion"]
            change = {"managedFields": entries, "resourceVersion": version}
            self._api.patch(path, {"metadata": change})


def identity(key: str) -> Identity:
    return Identity(*key.split("/", 3))


def is_from_install(live: Any) -> bool:
    return BOOTSTRAP in {each["manager"] for each in live["metadata"].get("managedFields") or ()}


def _refusal(key: str, reason: str) -> Failure:
    return Failure(
        f"{identity(key)} of cluster.manifests cannot be applied: {reason}\n"
        "Fix or revert that manifest, and run pulumi up."
    )


def _content(live: Any) -> Any:
    metadata = {key: live["metadata"].get(key) for key in ("labels", "annotations")}
    return live | {"metadata": metadata, "status": None}


def _reason_to_keep(live: Any) -> str | None:
    is_of_release = any(key.startswith("include.release.") for key in annotations_of(live))
    if is_of_release or live["metadata"].get("ownerReferences"):
        return "an operator manages it"
    if live["kind"] == "MachineConfig" and machine_configs.fixed_sections(live.get("spec")):
        return "a running node cannot take it back"
    entries = live["metadata"].get("managedFields") or []
    appliers = {entry["manager"] for entry in entries if entry["operation"] == "Apply"}
    others = (appliers - managers_of(live, "status")) | managers_of(live, "data")
    if others := others - {_MANAGER, BOOTSTRAP}:
        return f"{', '.join(sorted(others))} has written to it"
    return None
