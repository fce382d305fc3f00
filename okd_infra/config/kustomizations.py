"""Finds the local files that kustomize would read, so that they can go to the helper.

The fields are those of kustomize's api/types, and of its built-in plugins.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from okd_infra.config import folders
from okd_infra.config.manifest_objects import documents, plain
from okd_infra.errors import Invalid, quoted

_NAMES = "kustomization.yaml", "kustomization.yml", "Kustomization"
_REMOTE = re.compile(
    r"git::|(https?|ssh|file)://|[\w.-]+@[\w.-]+[:/]|github\.com[:/]", re.IGNORECASE
)
# Each field is a path of keys, in lower case, because kustomize ignores their case.
_RESOURCES = "resources", "bases", "components"  # each a file, a kustomization, or remote
_PLUGINS = "generators", "transformers", "validators"  # the same, or inline YAML
_GENERATOR = "env", "envs", "files"
_CHART = "valuesfile", "additionalvaluesfiles"
_FILES = (
    *("crds", "configurations", "openapi/path", "replacements/path"),
    *("patches/path", "patchesjson6902/path", "patchesstrategicmerge"),
    *(f"{kind}generator/{field}" for kind in ("configmap", "secret") for field in _GENERATOR),
    *(f"helmcharts/{field}" for field in _CHART),
    "helmchartinflationgenerator/values",
)
_PLUGINS_FILES = {
    "ConfigMapGenerator": _GENERATOR,
    "SecretGenerator": _GENERATOR,
    "HelmChartInflationGenerator": _CHART,
    "PatchTransformer": ("path",),
    "PatchJson6902Transformer": ("path",),
    "PatchStrategicMergeTransformer": ("paths",),
    "ReplacementTransformer": ("replacements/path",),
    "ValueAddTransformer": ("targetfilepath",),
}


class _Root(NamedTuple):
    """A kustomization's folder: its real path, and its path on the helper, which gets no links."""

    helper_path: Path
    real: Path


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NAMES if (folder / name).is_file()), None)


class Inputs:
    """Collects the files that a kustomization reads.

    `files` maps each file's path on the helper to its real path. `manifests` has the helper paths
    of the resources, and `problems` the mistakes on which kustomize would fail.
    """

    def __init__(self, top: Path) -> None:
        self.files: dict[Path, Path] = {}
        self.problems: list[Invalid] = []
        self._top = folders.absolute(top)
        self._resources_of: dict[Path, list[Path]] = {}
        self.manifests = self._visit(_Root(self._top, top.resolve()), ())

    def display_path(self, helper_path: Path) -> str:
        return os.path.relpath(helper_path, self._top)

    def _visit(self, root: _Root, ancestors: tuple[Path, ...]) -> list[Path]:
        """Reads a kustomization once, and returns the files of its resources."""
        if root.helper_path not in self._resources_of:
            file = kustomization_in(root.real)
            assert file
            self.files[root.helper_path / file.name] = file
            self._resources_of[root.helper_path] = []
            for content in self._read(root.helper_path / file.name)[:1]:
                self._resources_of[root.helper_path] = self._follow(
                    content, root, (*ancestors, root.real)
                )
        return self._resources_of[root.helper_path]

    def _follow(self, content: Any, root: _Root, ancestors: tuple[Path, ...]) -> list[Path]:
        self._add_files(content, _FILES, root)
        home = next(_texts(content, "helmglobals/charthome"), "charts")
        for chart in _values(content, "helmcharts"):
            self._add_chart(chart, home, root)
        for entry in (entry for field in _PLUGINS for entry in _texts(content, field)):
            if _is_inline(entry):
                plugins = self._parsed(root.helper_path / _NAMES[0], entry)
            else:
                plugins = [
                    p for file in self._resource(entry, root, ancestors) for p in self._read(file)
                ]
            for plugin in plugins:
                kind = next(_texts(plugin, "kind"), "")
                self._add_files(plugin, _PLUGINS_FILES.get(kind, ()), root)
                if kind == "HelmChartInflationGenerator":
                    self._add_chart(plugin, next(_texts(plugin, "charthome"), "charts"), root)
        entries = (entry for field in _RESOURCES for entry in _texts(content, field))
        found = (file for entry in entries for file in self._resource(entry, root, ancestors))
        return list(dict.fromkeys(found))

    def _resource(self, entry: str, root: _Root, ancestors: tuple[Path, ...]) -> list[Path]:
        if not os.path.isdir(root.real / entry):  # noqa: PTH112 (Path raises for a long entry)
            return self._file(entry, root)
        other = _Root(folders.absolute(root.helper_path / entry), (root.real / entry).resolve())
        if Path(entry).is_absolute():
            self._refuse(root, entry, "which is an absolute path", "write a relative path")
        elif not kustomization_in(other.real):
            self._refuse(root, entry, "a folder with no kustomization.yaml", "add one there")
        elif other.real in ancestors:
            self._refuse(root, entry, "which in turn lists that file", "remove one of the two")
        else:
            return self._visit(other, ancestors)
        return []

    def _add_files(self, content: Any, fields: tuple[str, ...], root: _Root) -> None:
        for field in fields:
            for entry in _texts(content, field):
                if field.rpartition("/")[2] == "files":
                    self._file(entry.rpartition("=")[2], root)  # KEY=FILE
                elif not _is_inline(entry):
                    self._file(entry, root)

    def _file(self, entry: str, root: _Root) -> list[Path]:
        if not os.path.isfile(root.real / entry):  # noqa: PTH113 (Path raises for a long entry)
            if entry and not _REMOTE.match(entry):
                self._refuse(
                    root, entry, "which does not exist", "add that file, or remove the entry"
                )
            return []
        real = (root.real / entry).resolve()
        if Path(entry).is_absolute() or not real.is_relative_to(root.real):
            fix = "move it into that folder and write a relative path, or list its own folder"
            self._refuse(root, entry, "and kustomize reads no file outside its folder", fix)
            return []
        self.files[helper_path := folders.absolute(root.helper_path / entry)] = real
        return [helper_path]

    def _add_chart(self, chart: Any, home: str, root: _Root) -> None:
        name, version, repo = (next(_texts(chart, key), "") for key in ("name", "version", "repo"))
        folder = Path(home, f"{name}-{version}" if version and repo else "", name)
        if name and not folder.is_absolute() and os.path.isdir(real := root.real / folder):  # noqa: PTH112
            for file in folders.files_below(real):
                helper_path = root.helper_path / folder / file.relative_to(real)
                self.files[folders.absolute(helper_path)] = file
        elif not repo:
            self._refuse(root, str(folder), "which is not a chart's folder", "add it, or set repo")

    def _read(self, helper_path: Path) -> list[Any]:
        return self._parsed(helper_path, folders.text_of(self.files[helper_path]))

    def _parsed(self, helper_path: Path, text: str) -> list[Any]:
        try:
            return [plain(each) for each in documents(self.display_path(helper_path), text)]
        except Invalid as error:
            self.problems.append(error)
            return []

    def _refuse(self, root: _Root, entry: str, why: str, fix: str) -> None:
        name = (kustomization_in(root.real) or root.real).name
        file = quoted(self.display_path(root.helper_path / name))
        self.problems.append(Invalid(f"{file} lists {quoted(entry)}, {why}", fix))


def _is_inline(entry: str) -> bool:
    return "\n" in entry or entry.startswith("{")


def _values(content: Any, field: str) -> Iterator[Any]:
    """Every value at that path of keys, also within lists."""
    if isinstance(content, list):
        for item in content:
            yield from _values(item, field)
    elif not field:
        yield content
    elif isinstance(content, dict):
        first, _, rest = field.partition("/")
        for value in (value for key, value in content.items() if key.lower() == first):
            yield from _values(value, rest)


def _texts(content: Any, field: str) -> Iterator[str]:
    return (str(v) for v in _values(content, field) if v is not None and not isinstance(v, dict))
