"""Where the set-up scripts leave their work, and what a test does when a piece is missing."""

import os
import shutil
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"
IMAGES = TOOLS / "images"
SOAK = TOOLS / "soak"
SEARCH_PATH = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], "/usr/sbin", "/sbin"])


def find(program):
    """The program's full path, from .tools/bin if it is there, or None."""
    return shutil.which(program, path=SEARCH_PATH)


def require(*programs, root=False):
    """Skip the test unless these exist. CI fails it instead, so nothing is skipped unseen.

    A name is looked up as a program; a `Path` only has to exist.
    """
    missing = [
        str(program)
        for program in programs
        if not (program.exists() if isinstance(program, Path) else find(program))
    ]
    if root and os.geteuid() != 0:
        missing.append("root")
    if not missing:
        return
    reason = f"needs {', '.join(missing)}: `make test` and `make soak` set up what they need"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
