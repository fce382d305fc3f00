"""Saving the record, repairing Pulumi's state, and the lock that a killed `pulumi` leaves."""

import json
import os
import socket
import subprocess
import sys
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


def test_a_lock_is_abandoned_only_if_each_holder_is_a_process_of_ours_that_has_ended():
    def held_by(*holders):
        lines = (f"s3://x.json: created by ada@{host} (pid {pid}) at 2026" for host, pid in holders)
        return backend_lock.is_abandoned("\n".join(["the stack is currently locked", *lines]))

    ended, running = (socket.gethostname(), ended_pid()), (socket.gethostname(), os.getpid())
    assert held_by(ended)
    assert not (held_by() or held_by(ended, running) or held_by(("elsewhere", ended[1])))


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
    holder = {"username": "ada", "hostname": socket.gethostname()}
    for take_lock in (
        lambda: pulumi_up.refuse_if_running(deployment),
        lambda: updating.save(deployment, deployment.record),
        lambda: StateFile.read("lab").save(),
    ):
        lock.write_text(json.dumps(holder | {"pid": os.getpid()}))
        with pytest.raises(UserError, match="currently locked"):
            take_lock()
        lock.write_text(json.dumps(holder | {"pid": ended_pid()}))
        take_lock()
        assert not lock.exists()
