"""Lets a workstation step find the program's Python without a path in its inputs.

A path would show as a change in every other checkout, and a destroy runs the saved inputs. So the
program writes the path to a file in Pulumi's home. If the program has never run in this folder, the
step asks `pulumi about`, which is slow.
"""

import os
import sys
from functools import cache
from pathlib import Path

from okd_infra.engine import internals
from okd_infra.engine.workspace import pulumi_home

_START = """\
python=$(cat "${PULUMI_HOME:-$HOME/.pulumi}/okd-infra$(pwd -P)/python" 2>/dev/null)
[ -x "$python" ] || python=$(pulumi about --json | sed -n 's/.*"executable": "\\(.*\\)".*/\\1/p')
exec "$python" -m okd_infra.live.steps "$0"
"""


@cache
def interpreter() -> list[str]:
    if internals.has_engine():
        folder = Path(f"{pulumi_home()}/okd-infra{Path.cwd()}")
        folder.mkdir(parents=True, exist_ok=True)
        # Replaced atomically, because another stack's step may be reading it.
        (draft := folder / str(os.getpid())).write_text(sys.executable)
        draft.replace(folder / "python")
    return ["sh", "-c", _START]
