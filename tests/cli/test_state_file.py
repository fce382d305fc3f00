"""Saving the record, repairing Pulumi's state, and the lock that a killed `pulumi` leaves."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from okd_infra.engine import backend_lock, targets
from okd_infra.engine.state_file import StateFile, exported
from okd_infra.errors import UserError
from okd_infra.operations import pulumi_up, updating
from okd_infra.operations.deployment import open_deployment
from tests.cli.terminal import environment
from tests.cli.test_deployed import Stack
from tests.components import engine
from tests.testbed import tools
from tests.testbed.project import PULUMI

EARLIER = "2020-01-01T00:00:00Z"
PROGRAM = """\
import pulumi
from okd_infra import Cluster

pulumi.ComponentResource("users:index:Own", "not-yet-applied")
pulumi.export("apiUrl", "an edit that is not applied yet")
Cluster("cluster").export()
"""


def state_of(*resources):
    return StateFile("lab", {"deployment": {"resources": list(resources)}})


def resource(name, **fields):
    return {"urn": f"urn:pulumi:lab::project::type::{name}", "custom": True, **fields}


def ended_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


@contextmanager
def noted_engine(folder):
    """Yields the id of a process named pulumi, whose descendant has left the note of an update."""
    if not (program := folder / "pulumi").exists():
        program.symlink_to("/bin/sh")
    code = "from okd_infra.engine import backend_lock; backend_lock.note_engine()"
    argv = [program, "-c", '"$0" -c "$1"; echo; read line', sys.executable, code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=tools.CHECKOUT, **pipes) as process:
        process.stdout.readline()
        yield process.pid


def test_a_forgotten_vm_takes_its_hooks_and_every_edge_to_them_along():
    node, other = resource("a", custom=False), resource("b", custom=False)
    vm, kept = resource("a-vm", parent=node["urn"]), resource("b-vm", parent=other["urn"])
    guard = resource("a-guard", parent=node["urn"], inputs={"delete": "guard-vm"})
    urns = [vm["urn"], guard["urn"], kept["urn"]]
    step = resource("install", dependencies=[*urns], propertyDependencies={"stdin": [*urns]})
    state = state_of(node, other, vm, kept, guard, step)
    state.forget_vm(node["urn"])
    assert state.resources == [node, other, kept, step]
    assert step["dependencies"] == step["propertyDependencies"]["stdin"] == [kept["urn"]]


def test_a_resource_is_put_after_its_parent():
    parent = resource("parent")
    child = resource("child", parent=parent["urn"])
    state = state_of(child, parent)
    assert (state.put_in_order(), state.put_in_order()) == (True, False)
    assert state.resources == [parent, child]


def test_a_lock_is_abandoned_only_if_an_ended_process_of_this_machine_took_it(
    tmp_path, monkeypatch
):
    def is_abandoned(pid, host=None, at=EARLIER):
        host = host or socket.gethostname()
        [holder] = backend_lock.holders(f"s3://x.json: created by ada@{host} (pid {pid}) at {at}")
        return backend_lock.is_abandoned(holder)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path))
    monkeypatch.setenv("PULUMI_BACKEND_URL", "s3://shared")
    with noted_engine(tmp_path) as pid:
        assert not is_abandoned(pid)
    assert is_abandoned(pid)
    assert not is_abandoned(pid, host="elsewhere")
    # Another machine with the same host name.
    assert not is_abandoned(ended_pid())
    assert not is_abandoned(pid, at="2999-01-01T00:00:00+01:00")

    monkeypatch.setenv("PULUMI_BACKEND_URL", tmp_path.as_uri())
    assert is_abandoned(ended_pid())
    assert not is_abandoned(os.getpid())


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    """A deployment in the real Pulumi's file backend, with a mistake in its stack file."""
    tools.require("pulumi")
    stack = Stack(tmp_path)
    stack.hold(engine.up())
    stack.edit("controlPlane.memroy: 20GiB")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    for name, value in environment(tmp_path, **stack.variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(PULUMI).parent), prepend=os.pathsep)
    monkeypatch.setenv("PULUMI_PYTHON_CMD", sys.executable)
    monkeypatch.chdir(tmp_path)
    return open_deployment("lab", None, None)


def test_saving_the_record_changes_no_resource_and_no_other_output(deployment):
    def all_but_the_record():
        root, *others = exported("lab")["resources"]
        del root["outputs"]["okdInfra:cluster"]
        return root["outputs"], [r for r in others if not r["type"].startswith("pulumi:providers")]

    before, record = all_but_the_record(), replace(deployment.record, attempt="another")
    updating.save(deployment, record)
    assert deployment.reopened().record == record
    assert all_but_the_record() == before


@pytest.mark.parametrize(
    ("program", "said"), [("", "no longer has the Cluster"), ("1 / 0", "ZeroDivisionError")]
)
def test_a_program_that_cannot_save_the_record_does_not_erase_it(deployment, program, said):
    Path("__main__.py").write_text(program)
    with pytest.raises(UserError, match=said):
        updating.save(deployment, replace(deployment.record, attempt="another"))
    assert deployment.reopened().record == deployment.record


def test_saving_the_record_is_refused_if_pulumi_would_delete_a_resource(deployment, monkeypatch):
    monkeypatch.setattr(targets, "NOTHING", "**")
    with pytest.raises(UserError, match="would delete"):
        updating.save(deployment, deployment.record)
    assert exported("lab")["resources"] == deployment.exported_state["resources"]


def test_the_real_pulumis_lock_is_removed_only_once_its_holder_has_ended(deployment):
    lock = Path("backend/.pulumi/locks/organization/okd-infra/lab/left.json")
    lock.parent.mkdir(parents=True, exist_ok=True)
    holder = {"username": "ada", "hostname": socket.gethostname(), "timestamp": EARLIER}
    with noted_engine(Path.cwd()) as killed:
        pass
    for take_lock in (
        lambda: pulumi_up.refuse_if_running(deployment),
        lambda: updating.save(deployment, deployment.record),
        lambda: StateFile.read("lab").save(),
        lambda: StateFile.read("lab").refuse_if_outdated(),
    ):
        lock.write_text(json.dumps(holder | {"pid": ended_pid()}))
        with pytest.raises(UserError, match="currently locked by ada@"):
            take_lock()
        lock.write_text(json.dumps(holder | {"pid": killed}))
        take_lock()
        assert not lock.exists()

    lock.write_text(json.dumps(holder | {"pid": killed, "hostname": "elsewhere"}))
    with pytest.raises(UserError) as refusal:
        StateFile.read("lab").refuse_if_outdated()
    subprocess.run([*str(refusal.value).partition("first run: ")[2].split(), "--yes"], check=True)
    assert not lock.exists()
