"""Reads cluster.manifests, the folder of extra manifests for the install."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from okd_infra.config.folders import SUFFIXES, has_converted_copy
from okd_infra.config.manifest_objects import Manifest, split
from okd_infra.config.yamlfile import MOST_BYTES
from okd_infra.errors import Invalid, Problem, quoted

KEY = "cluster.manifests"


def read_manifests(folder: Path) -> dict[str, str]:
    """Returns each file's text by name. The record holds a digest of this, so keep its form."""
    try:
        paths = sorted(filter(_is_manifest, folder.iterdir()))
        if sum(path.stat().st_size for path in paths) > MOST_BYTES:
            raise Invalid(
                "holds more than the limit of 1 MiB", "apply large ones after the install"
            )
        files = {_stored_name(path): _text(path) for path in paths}
    except Invalid:
        raise
    except (OSError, ValueError) as error:
        raise Invalid(
            f"{quoted(folder)} cannot be read: {getattr(error, 'strerror', error)}",
            "name a folder of YAML files, relative to the stack file",
        ) from None
    if len(files) < len(paths):
        raise Invalid("has two files named alike, such as a.json and a.json.yaml", "rename one")
    return files


def objects(files: Mapping[str, str]) -> list[Manifest]:
    return [item for name, text in files.items() for item in split(_real_name(name), text)]


def skipped_files(folder: Path) -> Iterator[Problem]:
    """Warns of files and folders that look like manifests but are not read."""
    for path in sorted(folder.glob("[!.]*")):
        name = quoted(path.name)
        if path.suffix == ".bu" and not has_converted_copy(path):
            fix = (
                f"save butane's output for {name} in this folder, as {quoted(path.stem + '.yaml')}"
            )
            yield Problem(KEY, f"{name} is a Butane file, which is not read", fix, is_warning=True)
        elif path.is_dir() and any(map(_is_manifest, path.glob("*"))):
            fix = f"move the files of {name} to the folder above, or move {name} elsewhere"
            yield Problem(KEY, f"{name} is a subfolder, which is not read", fix, is_warning=True)


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def _stored_name(path: Path) -> str:
    return path.name if path.suffix in (".yaml", ".yml") else f"{path.name}.yaml"


def _real_name(stored: str) -> str:
    stem = stored.removesuffix(".yaml")
    return stem if stem.lower().endswith(SUFFIXES) else stored


def _text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{quoted(path.name)} is not UTF-8 text", "save it as UTF-8") from None
    split(path.name, text)
    return text
