"""Reads an add-on's folder and values file, which are sent to the helper unchanged."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import yaml

from okd_infra.config import folders, kustomizations
from okd_infra.config.manifest_objects import Manifest, NoManifest, documents, plain, split
from okd_infra.errors import Invalid, quoted

_CHART = "Chart.yaml"
_NOT_FOR_ARGO_CD = "+argocd:skip-file-rendering"


@dataclass(frozen=True)
class Folder:
    files: Mapping[str, str] = field(default_factory=dict)  # by relative path
    kustomization: str | None = None  # the relative path of the kustomization's folder
    chart: str | None = None  # the relative path of the chart's folder
    objects: Sequence[Manifest] = field(default=(), compare=False)  # as written, before any patch


@dataclass
class ReadResult:
    folder: Folder = field(default_factory=Folder)
    manifests: list[Manifest] = field(default_factory=list)  # as written, before any patch
    errors: list[Invalid] = field(default_factory=list)
    warnings: list[Invalid] = field(default_factory=list)


def read_folder(path: Path) -> ReadResult:
    path = folders.absolute(path)
    if not path.is_dir():
        raise Invalid(f"{quoted(path)} is not a folder", "name one, relative to the stack file")
    with _reporting_os_errors():
        if kustomizations.kustomization_in(path):
            return _kustomization(path)
        return _chart(path) if (path / _CHART).is_file() else _plain_folder(path)


def read_values(path: Path) -> str:
    if not path.is_file():
        fix = "name a YAML file, relative to the stack file"
        raise Invalid(f"{quoted(path)} is not a file", fix)
    with _reporting_os_errors():
        text = folders.text_of(path)
    if not all(isinstance(each, yaml.MappingNode) for each in documents(path.name, text)):
        raise Invalid(f"{quoted(path)} is not a YAML mapping", "write KEY: VALUE lines")
    return text


@contextmanager
def _reporting_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(
            f"{quoted(error.filename)} cannot be read: {error.strerror}", "fix that"
        ) from None


def _kustomization(path: Path) -> ReadResult:
    inputs = kustomizations.Inputs(path)
    files, top = _contents(path, inputs.files)
    result = ReadResult(Folder(files, kustomization=top), errors=inputs.problems)
    for helper_path in inputs.manifests:
        try:
            text = folders.text_of(inputs.files[helper_path])
            result.manifests += split(inputs.display_path(helper_path), text)
        except Invalid as error:
            result.errors.append(error)
    return result


def _chart(path: Path) -> ReadResult:
    """Reads a chart, and the charts in other folders that it depends on."""
    charts = [path]
    for chart in charts:
        for metadata in map(plain, documents(_CHART, folders.text_of(chart / _CHART))):
            listed = metadata.get("dependencies") if isinstance(metadata, dict) else None
            if not isinstance(listed, list):  # helm reports any other value
                continue
            sources = (str(each.get("repository")) for each in listed if isinstance(each, dict))
            local = (s.removeprefix("file://") for s in sources if s.startswith("file://"))
            charts += {folders.absolute(chart / each) for each in local}.difference(charts)
    files, top = _contents(path, {f: f for chart in charts for f in folders.files_below(chart)})
    return ReadResult(Folder(files, chart=top))


def _contents(path: Path, files: Mapping[Path, Path]) -> tuple[dict[str, str], str]:
    """Reads the files, keyed by their paths below a common folder.

    Also returns the location of `path` below that folder.
    """
    folders.refuse_if_too_large(list(files.values()))
    top = os.path.commonpath([path, *files])
    contents = {
        helper_path.relative_to(top).as_posix(): real.read_bytes().decode(errors="surrogateescape")
        for helper_path, real in sorted(files.items())
    }
    return contents, path.relative_to(top).as_posix()


def _plain_folder(path: Path) -> ReadResult:
    files: dict[str, str] = {}
    result = ReadResult(Folder(files))
    found = list(islice(_candidates(path, path, result.warnings), folders.MOST_FILES + 1))
    folders.refuse_if_too_large(found)
    for file in found:
        name, text = file.relative_to(path).as_posix(), ""
        try:
            if objects := split(name, text := folders.text_of(file)):
                files[name] = text
                result.manifests += objects
        except Invalid as error:
            if file.name.startswith(".") or _NOT_FOR_ARGO_CD in text:
                continue  # the configuration of some tool
            if isinstance(error, NoManifest):
                result.warnings.append(Invalid(f"{error}, so it is not applied", error.fix))
            else:
                result.errors.append(error)
    if not (files or result.errors):
        cause = next(iter(result.warnings), None)
        message = f"holds no manifest: {cause}" if cause else "holds no manifest"
        raise Invalid(message, cause.fix if cause else "add one, or remove this setting")
    return result


def _candidates(folder: Path, top: Path, skipped: list[Invalid]) -> Iterator[Path]:
    """Yields the files that may be manifests, also in subfolders. Warnings go to `skipped`."""
    for path in sorted(folder.iterdir()):
        name = quoted(path.relative_to(top).as_posix())
        if path.is_file() and path.suffix.lower() in folders.SUFFIXES:
            yield path
        elif path.suffix in (".jsonnet", ".bu") and not folders.has_converted_copy(path):
            fix = f"save its output in the same folder, as {quoted(path.stem + '.yaml')}"
            skipped.append(Invalid(f"{name} is not YAML or JSON, so it is not applied", fix))
        elif not path.is_dir() or path.name.startswith("."):
            continue
        elif path.is_symlink() or kustomizations.kustomization_in(path) or (path / _CHART).exists():
            what = "a link" if path.is_symlink() else "a kustomization or a chart"
            fix = "name that folder, or add a kustomization.yaml that lists it"
            skipped.append(Invalid(f"{name} is {what}, so it is not applied", fix))
        else:
            yield from _candidates(path, top, skipped)
