"""Writes the output of `render` to a folder that may hold the user's own files too."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from okd_infra.errors import UserError, quoted
from okd_infra.operations import git_ignore
from okd_infra.render import File

CHECKSUMS_FILE = ".okd-infra-render.json"  # each file that we wrote, with its checksum


def replace_output(folder: Path, files: Mapping[str, File]) -> None:
    """Writes the files and removes those of an earlier render. Raises if one was edited since."""
    try:
        _replace(folder, files)
    except OSError as error:
        raise UserError(
            f"{quoted(error.filename or folder)} cannot be written: {error.strerror}\n"
            "  choose another folder with --out"
        ) from None


def _replace(folder: Path, files: Mapping[str, File]) -> None:
    earlier = _saved_checksums(folder)
    checksums = {name: _checksum(file.content.encode()) for name, file in files.items()}
    foreign = [
        name
        for name in sorted({*earlier, *checksums})
        if not _is_ours(folder, name, {earlier.get(name), checksums.get(name)})
    ]
    if foreign:
        raise UserError(
            f"{folder} holds files that render did not write, or that were edited since:\n"
            + "".join(f"    {quoted(name)}\n" for name in foreign)
            + "  move them away, or choose another folder with --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # the .gitignore is then ours too
        git_ignore.ignore(folder, [".gitignore"])
    git_ignore.ignore(folder, [CHECKSUMS_FILE, *sorted(files)])
    for name in earlier.keys() - files.keys():
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first folder that is not empty
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(file.mode)
        path.write_bytes(file.content.encode())
        path.chmod(file.mode)
    (folder / CHECKSUMS_FILE).unlink(missing_ok=True)
    (folder / CHECKSUMS_FILE).write_text(json.dumps(checksums, indent=2, sort_keys=True) + "\n")


def _saved_checksums(folder: Path) -> dict[str, str]:
    try:
        saved = json.loads((folder / CHECKSUMS_FILE).read_bytes())
        return {name: str(checksum) for name, checksum in saved.items()}
    except (FileNotFoundError, ValueError, AttributeError):
        return {}


def _is_ours(folder: Path, name: str, checksums: set[str | None]) -> bool:
    path = folder.resolve() / name
    if Path(name).is_absolute() or path.resolve() != path:  # a symlink points to the user's file
        return False
    return not path.exists() or (path.is_file() and _checksum(path.read_bytes()) in checksums)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
