"""mypy checks both the callers and the handlers of an RPC against the protocol."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PREAMBLE = """\
from okd_infra.remote.ssh import Shell
from okd_infra.onhelper import protocol as p
shell: Shell; lab: p.Lab; look: p.LabRequest
def installs(request: p.Install) -> p.ClusterCredentials: raise NotImplementedError
def looks(request: p.LabRequest) -> p.Observation: raise NotImplementedError
def forgets(request: p.Install) -> None: ...
"""
# What is right, and the same with one mistake.
PAIRS = {
    "an RPC as text": ("shell.call(p.DRIFT, None)", "shell.call('drift', None)"),
    "an unknown RPC": ("shell.call(p.REPAIR, None)", "shell.call(p.MEND, None)"),
    "another RPC's request": ("shell.call(p.OBSERVE, look)", "shell.call(p.INSTALL, look)"),
    "a followed RPC": ("shell.call(p.GATHER, look)", "shell.follow(p.CORDON, look)"),
    "a request's key": ("p.LabRequest(lab=lab)", "p.LabRequest(lap=lab)"),
    "a result's key": (
        "shell.call(p.DRIFT, None)['edited']",
        "shell.call(p.DRIFT, None)['changed']",
    ),
    "a result's type": (
        "shell.call(p.OBSERVE, look).cluster",
        "shell.call(p.GATHER, look).cluster",
    ),
    "a handler's request": (
        "p.OBSERVE.handled_by(looks)",
        "p.READ_CREDENTIALS.handled_by(installs)",
    ),
    "a handler's result": ("p.INSTALL.handled_by(installs)", "p.INSTALL.handled_by(forgets)"),
}


@pytest.fixture(scope="module")
def rejected(tmp_path_factory):
    """The lines in which mypy finds an error."""
    lines = [*PREAMBLE.splitlines(), *(line for pair in PAIRS.values() for line in pair)]
    program = tmp_path_factory.mktemp("typed") / "program.py"
    program.write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", program]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    numbers = re.findall(r"program\.py:(\d+): error", done.stdout)
    assert numbers, done.stdout + done.stderr
    found = {lines[int(number) - 1] for number in numbers}
    assert not found & set(PREAMBLE.splitlines()), done.stdout
    return found


@pytest.mark.parametrize(("right", "wrong"), PAIRS.values(), ids=PAIRS)
def test_mypy_rejects(rejected, right, wrong):
    assert wrong in rejected
    assert right not in rejected
