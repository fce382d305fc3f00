"""Writes files with credentials, so that only their owner can read them and Git ignores them."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from okd_infra.errors import UserError
from okd_infra.operations import git_ignore


def dated(stem: str) -> str:
    return f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"


@contextmanager
def private_file(path: Path, git_pattern: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a file that has mode 0600 from the start, and replaces `path` only once complete."""
    try:
        target = path.resolve()  # write through a symlink, and keep it
        if target.exists() and not target.is_file():
            raise UserError(f"{path} is not a regular file\n  choose another --out")
        if git_ignore.is_tracked(target):
            fix = f"run: git rm --cached {shlex.quote(str(target))}"
            raise UserError(f"{path} would hold secrets, and Git tracks it\n  {fix}")
        with NamedTemporaryFile(dir=target.parent, prefix=f".{path.name}.", delete=False) as file:
            partial = Path(file.name)
            try:
                yield file
                file.close()
                git_ignore.ignore(target.parent, [target.name], git_pattern)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}\n  choose another --out"
        ) from None


@contextmanager
def private_folder(path: Path) -> Iterator[None]:
    """Creates a folder. It is deleted if the `with` block fails, so that a retry can work."""
    try:
        path.mkdir(mode=0o700, parents=True)
        git_ignore.ignore_new_folder(path)
    except OSError as error:
        fix = "choose another --out"
        raise UserError(f"{path} cannot be made: {error.strerror}\n  {fix}") from None
    try:
        yield
    except BaseException:
        shutil.rmtree(path)
        raise
