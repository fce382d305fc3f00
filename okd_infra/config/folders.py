"""Reads the files of a folder, with limits on their number and size."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from okd_infra.errors import Invalid, quoted

SUFFIXES = ".yaml", ".yml", ".json"
MOST_BYTES, MOST_FILES = 16 * 1024**2, 20_000


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow symlinks)


def files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.iterdir()))


def has_converted_copy(source: Path) -> bool:
    """Whether a Butane or Jsonnet file has a YAML or JSON file of the same name beside it."""
    return any(source.with_suffix(suffix).exists() for suffix in SUFFIXES)


def files_below(top: Path) -> Iterator[Path]:
    """Lists a folder's files, hidden ones too, but not Git's. Links to folders are skipped."""
    count = 0
    for folder, subfolders, _ in os.walk(top):
        subfolders[:] = sorted(set(subfolders) - {".git"})
        files = files_in(Path(folder))
        count += 1 + len(files)
        _refuse_if_too_many(count)
        yield from files


def _refuse_if_too_many(count: int) -> None:
    if count > MOST_FILES:
        raise Invalid(f"holds more than the limit of {MOST_FILES:,} files", "name a smaller folder")


def refuse_if_too_large(files: Collection[Path]) -> None:
    _refuse_if_too_many(len(files))
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise Invalid("holds more than the limit of 16 MiB", "split it, or leave it to GitOps")


def text_of(file: Path) -> str:
    """Reads a file as UTF-8 or UTF-16, as oc does."""
    refuse_if_too_large([file])
    content = file.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise Invalid(f"{quoted(file.name)} is not UTF-8 text", "save it as UTF-8") from None
