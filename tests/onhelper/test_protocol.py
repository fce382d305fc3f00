"""mypy holds both sides to the protocol."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PREAMBLE = """\
import pulumi
from okd_infra.engine.steps import Link, Steps
from okd_infra.remote.ssh import Shell
from okd_infra.onhelper import protocol as p
shell: Shell; steps: Steps; link: Link; parent: pulumi.Resource
lab: p.Lab; look: p.Look; install: p.Install
later: pulumi.Output[p.Install]; later_look: pulumi.Output[p.Look]
def installs(request: p.Install) -> p.Identity: raise NotImplementedError
def looks(request: p.Look) -> p.Observation: raise NotImplementedError
def forgets(request: p.Install) -> None: ...
"""
STEP = "steps.on_helper(link, {}, parent=parent, after=[])"
ANSWER = STEP.format("p.INSTALL, install") + ".answer.apply(lambda known: known and known[{!r}])"
# What is right, and the same with one mistake.
PAIRS = {
    "a verb as text": ("shell.call(p.DRIFT, None)", "shell.call('drift', None)"),
    "an unknown verb": ("shell.call(p.REPAIR, None)", "shell.call(p.MEND, None)"),
    "another verb's request": ("shell.call(p.OBSERVE, look)", "shell.call(p.INSTALL, look)"),
    "a followed verb": ("shell.call(p.GATHER, look)", "shell.follow(p.CORDON, look)"),
    "a request's key": ("p.Look(lab=lab)", "p.Look(lap=lab)"),
    "a result's key": (
        "shell.call(p.DRIFT, None)['edited']",
        "shell.call(p.DRIFT, None)['changed']",
    ),
    "a result's type": (
        "shell.call(p.OBSERVE, look).cluster",
        "shell.call(p.GATHER, look).cluster",
    ),
    "a step's request": (STEP.format("p.INSTALL, install"), STEP.format("p.INSTALL, look")),
    "a step's Output": (STEP.format("p.INSTALL, later"), STEP.format("p.INSTALL, later_look")),
    "a step's result": (ANSWER.format("kubeconfig"), ANSWER.format("config")),
    "a handler's request": ("p.OBSERVE.handled_by(looks)", "p.IDENTITY.handled_by(installs)"),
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
