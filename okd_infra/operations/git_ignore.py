"""Keeps what the commands write out of the user's Git repository."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from okd_infra.config.project import SUFFIXES

# A Pulumi project counts even without a repository, because it will probably get one.
_PROJECT_MARKERS = (".git", *(f"Pulumi{suffix}" for suffix in SUFFIXES))


def ignore_new_folder(folder: Path) -> None:
    """Makes Git ignore a folder that holds only our files, wherever it is moved."""
    (folder / ".gitignore").write_text("*\n")


def ignore(folder: Path, names: Sequence[str], pattern: str | None = None) -> None:
    """Adds the named files to the folder's .gitignore, unless Git ignores them already.

    A `pattern` is added instead of the names, to cover later files of the same kind too.
    """
    places = [folder.resolve(), *folder.resolve().parents]
    if not any((place / marker).exists() for place in places for marker in _PROJECT_MARKERS):
        return
    ignored = _git(folder, "check-ignore", "--no-index", "-z", "--stdin", stdin="\0".join(names))
    exposed = [name for name in names if name not in ignored.split("\0")]
    wanted = [f"/{pattern}"] if pattern and exposed else [f"/{_escaped(name)}" for name in exposed]
    file = folder / ".gitignore"
    text = file.read_text(errors="replace") if file.exists() else ""
    # A `!` line can cancel any line before it, so only the lines after the last one count.
    effective = re.split(r"(?m)^!.*$", text)[-1].splitlines()
    if missing := [line for line in wanted if line not in effective]:
        with file.open("a", errors="surrogateescape") as appending:
            if text and not text.endswith("\n"):
                appending.write("\n")
            appending.writelines(f"{line}\n" for line in missing)


def is_tracked(path: Path) -> bool:
    """Tells whether Git tracks a file. If so, Git stages its changes despite .gitignore."""
    return bool(_git(path.parent, "--literal-pathspecs", "ls-files", "--", path.name))


def _escaped(name: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?")


def _git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Returns Git's output, which is empty without Git or outside a repository."""
    if not shutil.which("git"):
        return ""
    argv = ["git", "-C", str(folder), *arguments]
    return subprocess.run(argv, input=stdin, capture_output=True, errors="surrogateescape").stdout
