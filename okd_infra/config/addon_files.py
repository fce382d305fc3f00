"""Reads an add-on's folder and values file. The files go to the helper unchanged."""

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
    kustomization: str | None = None  # its folder among them, as is the next
    chart: str | None = None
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
        raise Invalid(f"{quoted(path)} is no folder", "name one, relative to the stack file")
    with _readable():
        if kustomizations.kustomization_in(path):
            return _kustomization(path)
        return _chart(path) if (path / _CHART).is_file() else _plain_folder(path)


def read_values(path: Path) -> str:
    if not path.is_file():
        raise Invalid(f"{quoted(path)} is no file", "name a YAML file, relative to the stack file")
    with _readable():
        text = folders.text_of(path)
    if not all(isinstance(each, yaml.MappingNode) for each in documents(path.name, text)):
        raise Invalid(f"{quoted(path)} holds no mapping", "write KEY: VALUE lines")
    return text


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(
            f"{quoted(error.filename)} cannot be read: {error.strerror}", "fix that"
        ) from None


def _kustomization(path: Path) -> ReadResult:
    inputs = kustomizations.Inputs(path)
    files, top = _contents(path, inputs.files)
    reading = ReadResult(Folder(files, kustomization=top), errors=inputs.problems)
    for place in inputs.manifests:
        try:
            reading.manifests += split(inputs.shown(place), folders.text_of(inputs.files[place]))
        except Invalid as error:
            reading.errors.append(error)
    return reading


def _chart(path: Path) -> ReadResult:
    """Reads a chart, and the charts in other folders that it depends on."""
    charts = [path]
    for chart in charts:
        for about in map(plain, documents(_CHART, folders.text_of(chart / _CHART))):
            listed = about.get("dependencies") if isinstance(about, dict) else None
            sources = (
                str(each.get("repository")) for each in listed or () if isinstance(each, dict)
            )
            local = (s.removeprefix("file://") for s in sources if s.startswith("file://"))
            charts += {folders.absolute(chart / each) for each in local}.difference(charts)
    files, top = _contents(path, {f: f for chart in charts for f in folders.files_below(chart)})
    return ReadResult(Folder(files, chart=top))


def _contents(path: Path, files: Mapping[Path, Path]) -> tuple[dict[str, str], str]:
    """The files' exact text by their paths below a common folder, and the path of `path` there."""
    folders.refuse_if_too_large(list(files.values()))
    top = os.path.commonpath([path, *files])
    contents = {
        place.relative_to(top).as_posix(): files[place]
        .read_bytes()
        .decode(errors="surrogateescape")
        for place in sorted(files)
    }
    return contents, path.relative_to(top).as_posix()


def _plain_folder(path: Path) -> ReadResult:
    files: dict[str, str] = {}
    reading = ReadResult(Folder(files))
    found = list(islice(_candidates(path, path, reading.warnings), folders.MOST_FILES + 1))
    folders.refuse_if_too_large(found)
    for file in found:
        name, text = file.relative_to(path).as_posix(), ""
        try:
            if objects := split(name, text := folders.text_of(file)):
                files[name] = text
                reading.manifests += objects
        except Invalid as error:
            if file.name.startswith(".") or _NOT_FOR_ARGO_CD in text:
                continue  # a tool's own file
            if isinstance(error, NoManifest):
                reading.warnings.append(Invalid(f"{error}, so it is not applied", error.fix))
            else:
                reading.errors.append(error)
    if not (files or reading.errors):
        cause = next(iter(reading.warnings), None)
        message = f"holds no manifest: {cause}" if cause else "holds no manifest"
        raise Invalid(message, cause.fix if cause else "add one, or remove this setting")
    return reading


def _candidates(folder: Path, top: Path, passed_over: list[Invalid]) -> Iterator[Path]:
    """The files that may be manifests, in the subfolders too."""
    for path in sorted(folder.iterdir()):
        name = quoted(path.relative_to(top).as_posix())
        if path.is_file() and path.suffix.lower() in folders.SUFFIXES:
            yield path
        elif path.suffix in (".jsonnet", ".bu") and not _has_twin(path):
            fix = f"save what it gives beside it, as {quoted(path.stem + '.yaml')}"
            passed_over.append(Invalid(f"{name} is not YAML or JSON, so it is not applied", fix))
        elif not path.is_dir() or path.name.startswith("."):
            continue
        elif path.is_symlink() or kustomizations.kustomization_in(path) or (path / _CHART).exists():
            what = "a link" if path.is_symlink() else "a kustomization or a chart"
            fix = "name that folder, or add a kustomization.yaml that lists it"
            passed_over.append(Invalid(f"{name} is {what}, so it is not applied", fix))
        else:
            yield from _candidates(path, top, passed_over)


def _has_twin(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in folders.SUFFIXES)
