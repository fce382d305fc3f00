"""Installs and upgrades Helm releases. Helm deletes nothing: our own pruning does that."""

from __future__ import annotations

import base64
import json
import re
from pathlib import Path
from typing import Any

from .. import placeholders
from ..host.system import Failure, json_that_is_yaml, scratch, write
from ..protocol import Addon, ApplyAddons, Chart
from . import manifests, objects
from .discovery import Discovery, Location
from .identity import annotated, annotations_of

_CRDS = re.compile(r"crds/.*\.(ya?ml|json)")  # Helm creates these once, and never lists them
_ECHO_CHART = {
    "Chart.yaml": b"{apiVersion: v2, name: echo, version: 0.0.0}",
    "templates/values.yaml": b"values: {{ toJson .Values | b64enc }}",
}


class Release:
    def __init__(
        self, discovery: Discovery, request: ApplyAddons, name: str, namespace: str
    ) -> None:
        self._discovery, self._api, self._request = discovery, discovery.api, request
        self._name, self._namespace = name, namespace
        self._secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self._owner = {
            "meta.helm.sh/release-name": name,
            "meta.helm.sh/release-namespace": namespace,
        }

    @property
    def exists(self) -> bool:
        return bool(self._revisions())

    def is_of_chart(self, address: str) -> bool:
        chart = json.loads(self._helm("get", "metadata", self._name, "--output=json"))["chart"]
        last = address.rpartition("/")[2]
        return bool(last == chart or (last.startswith(f"{chart}-") and last.endswith(".tgz")))

    def read_existing(self, *, is_ours: bool) -> list[Location]:
        """Lists the release's objects, and annotates each so that no Helm upgrade deletes it."""
        locations = []
        for revision in self._revisions():
            if revision["labels"]["status"] != "superseded":
                number = f"--revision={revision['labels']['version']}"
                report = self._helm("status", self._name, number, "--output=json")
                for location, manifest in self._objects_in(report):
                    self._protect(location, manifest, is_ours=is_ours)
                    locations.append(location)
        return locations

    def deployed(self) -> list[tuple[Location, Any]]:
        """Returns the objects and hooks of the release's latest revision."""
        return self._objects_in(self._helm("status", self._name, "--output=json"))

    def install(self, addon: Addon, chart: Chart) -> list[tuple[Location, Any]]:
        """Installs or upgrades the release, and returns its objects and hooks."""
        for revision in self._revisions():  # an interrupted Helm run blocks every later one
            if revision["labels"]["status"].startswith("pending-"):
                self._api.delete(f"{self._secrets}/{revision['name']}")
        repository, _, name = chart["address"].rpartition("/")
        is_full_address = chart["address"].startswith("oci:") or name.endswith(".tgz")
        arguments = ["upgrade", "--install", self._name, "--history-max=5", "--output=json"]
        arguments += [chart["address"]] if is_full_address else [name, "--repo", repository]
        if chart["version"]:
            arguments += ["--version", chart["version"]]
        with scratch() as folder:
            # Without --reset-values, Helm reuses the previous values when none are given.
            arguments += ["--reset-values", f"--values={self._values(folder, addon, chart)}"]
            arguments.append(f"--timeout={addon['timeout']}s")
            try:
                return self._objects_in(self._helm(*arguments))
            except Failure as error:
                if "cannot be imported into the current release" not in str(error):
                    raise
            self._adopt(self._helm(*arguments, "--dry-run=server", "--take-ownership"))
            return self._objects_in(self._helm(*arguments))

    def owned(self, manifest: Any) -> Any:
        """A manifest of the chart, with the owner label and annotations that Helm adds."""
        owned = annotated(manifests.applicable(manifest, ""), self._owner)
        labels = owned["metadata"].get("labels") or {}
        owned["metadata"]["labels"] = labels | {"app.kubernetes.io/managed-by": "Helm"}
        return owned

    def delete_history(self) -> None:
        """Deletes Helm's record of the release. Its objects stay."""
        for revision in self._revisions():
            self._api.delete(f"{self._secrets}/{revision['name']}")

    def _revisions(self) -> list[Any]:
        selector = f"labelSelector=owner%3Dhelm,name%3D{self._name}"
        return [each["metadata"] for each in self._api.items(f"{self._secrets}?{selector}")]

    def _values(self, folder: Path, addon: Addon, chart: Chart) -> Path:
        file, values = folder / "values.yaml", chart["values"]
        if (text := chart.get("values_file")) is not None:
            write(file, text.encode())
            if not placeholders.secrets_named_in(text):
                return file
            # Secrets go into parsed values. Helm parses them, because PyYAML's rules differ.
            for name, content in _ECHO_CHART.items():
                write(folder / "echo" / name, content)
            echoed = self._helm("template", str(folder / "echo"), f"--values={file}")
            values = json.loads(base64.b64decode(echoed.split()[-1]))
        filled = placeholders.filled(values, addon["secrets"])
        write(file, json_that_is_yaml(filled))
        return file

    def _protect(self, location: Location, manifest: Any, *, is_ours: bool) -> None:
        """Annotates an object so that Helm keeps it. With `is_ours`, our pruning may delete it."""
        if not (live := self._api.find(location.path)):
            return
        present = annotations_of(live)
        if not (self._owner.items() <= present.items() or (is_hook(manifest) and is_hook(live))):
            return  # its revision has failed, or another release owns the object
        is_kept_by_chart = annotations_of(manifest).get(objects.KEEP) == "keep"
        is_kept_by_user = objects.is_ours(live) and objects.is_pinned(live)
        wanted = {objects.KEEP: "keep"}
        if not (is_kept_by_chart or is_kept_by_user):
            wanted[objects.KEPT_BY_US] = ""
        if is_ours:
            wanted[objects.CREATED_BY_US] = ""
        if not wanted.items() <= present.items():
            objects.annotate(self._api, location.path, wanted, objects.HELM)

    def _adopt(self, report: str) -> None:
        """Gives the release the objects that we created for another add-on or from manifests."""
        for location, manifest in self._objects_in(report):
            live = self._api.find(location.path)
            if not (live and objects.is_ours(live)) or is_hook(manifest):
                continue
            if not self._owner.items() <= annotations_of(live).items():
                # Helm owns only the fields that it changes. Releasing the old field manager would
                # remove the others.
                objects.apply(self._api, location, self.owned(manifest), objects.HELM)
                objects.release_patched_fields(self._api, location.path, objects.HELM)

    def _objects_in(self, report: str) -> list[tuple[Location, Any]]:
        release = json.loads(report[report.index('{"name"') :])  # skips the pull messages
        hooks = (hook["manifest"] for hook in release.get("hooks") or ())
        files = release.get("chart", {}).get("files") or ()
        encoded = (each["data"] or "" for each in files if _CRDS.fullmatch(each["name"]))
        crds = (base64.b64decode(each).decode() for each in encoded)
        listed = manifests.parsed("\n---\n".join([release.get("manifest", ""), *hooks, *crds]))
        named = (each for each in listed if each["metadata"].get("name"))
        located = ((self._discovery.locate(each, self._namespace), each) for each in named)
        return [(location, each) for location, each in located if location]

    def _helm(self, *arguments: str) -> str:
        return manifests.helm(self._request, *arguments, "--namespace", self._namespace)


def is_hook(manifest: Any) -> bool:
    return "helm.sh/hook" in annotations_of(manifest)
