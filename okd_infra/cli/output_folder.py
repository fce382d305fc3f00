"""Writes the output of `render` to a folder that may hold the user's own files too."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from okd_infra.errors import UserError, quoted
from okd_infra.operations import git_ignore
from okd_infra.render import File

RECORD = ".okd-infra-render.json"  # each file that we wrote, with its checksum


def replace_output(folder: Path, files: Mapping[str, File]) -> None:
    """Writes the files and removes those of an earlier render, unless somebody has edited one."""
    try:
        _replace(folder, files)
    except OSError as error:
        raise UserError(
            f"{quoted(error.filename or folder)} cannot be written: {error.strerror}\n"
            "  choose another folder with --out"
        ) from None


def _replace(folder: Path, files: Mapping[str, File]) -> None:
    earlier = _recorded(folder)
    sums = {name: _checksum(file.content.encode()) for name, file in files.items()}
    theirs = [
        name
        for name in sorted({*earlier, *sums})
        if not _is_ours(folder, name, {earlier.get(name), sums.get(name)})
    ]
    if theirs:
        raise UserError(
            f"{folder} holds files that render did not write, or that were edited since:\n"
            + "".join(f"    {quoted(name)}\n" for name in theirs)
            + "  move them away, or choose another folder with --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # the .gitignore is then ours too
        git_ignore.ignore(folder, [".gitignore"])
    git_ignore.ignore(folder, [RECORD, *sorted(files)])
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
    (folder / RECORD).unlink(missing_ok=True)
    (folder / RECORD).write_text(json.dumps(sums, indent=2, sort_keys=True) + "\n")


def _recorded(folder: Path) -> dict[str, str]:
    try:
        return {
            name: str(sum_) for name, sum_ in json.loads((folder / RECORD).read_bytes()).items()
        }
    except (FileNotFoundError, ValueError, AttributeError):
        return {}


def _is_ours(folder: Path, name: str, checksums: set[str | None]) -> bool:
    path = folder.resolve() / name
    if Path(name).is_absolute() or path.resolve() != path:  # a link leads to somebody else's file
        return False
    return not path.exists() or (path.is_file() and _checksum(path.read_bytes()) in checksums)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
