"""Edits of Pulumi's state, and the lock that a killed `pulumi` leaves."""

import json
import os
import socket
import subprocess

import pytest

from okd_infra.engine import backend_lock
from okd_infra.engine.state_file import StateFile, editing, exported, revealed
from okd_infra.errors import UserError
from tests.cli.terminal import environment
from tests.cli.test_deployed import Stack
from tests.components import engine
from tests.testbed import tools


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


def test_the_real_pulumis_lock_is_removed_only_once_its_holder_has_ended(tmp_path, monkeypatch):
    tools.require("pulumi")
    stack = Stack(tmp_path)
    stack.hold(engine.up())
    for name, value in environment(tmp_path, **stack.variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    lock = tmp_path / "backend/.pulumi/locks/organization/okd-infra/lab/left.json"
    lock.parent.mkdir(parents=True, exist_ok=True)
    holder = {"username": "ada", "hostname": socket.gethostname()}

    lock.write_text(json.dumps(holder | {"pid": os.getpid()}))
    with pytest.raises(UserError, match="currently locked"), editing("lab") as state:
        state.set_secret_output("note", "text")
    assert lock.exists()
    lock.write_text(json.dumps(holder | {"pid": ended_pid()}))
    state.refuse_if_outdated()
    state.save()
    assert revealed(exported("lab")["resources"][0]["outputs"]["note"]) == "text"
