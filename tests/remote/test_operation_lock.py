"""The lock's own script, behind an `ssh` that runs it on this machine. A helper is a folder."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from okd_infra.errors import UserError
from okd_infra.onhelper.standalone import hold_lock
from okd_infra.remote import operation_lock
from okd_infra.remote.access import Access
from tests.stacks import plan_of

ACCESS = Access(plan_of("helper.count: 2, loadBalancer.vip: 192.168.7.250"), "", "no key")
SSH = """\
#!{python} -I
import os, re, shlex, sys
config = open(sys.argv[sys.argv.index("-F") + 1]).read()
helper = os.path.join({folder!r}, re.search(r"HostName (.*)", config)[1])
if not os.path.isdir(helper):
    sys.exit(255)
os.chdir(helper)
print("Welcome, says a login script", flush=True)
sudo, never_ask, python, option, script, *arguments = shlex.split(sys.argv[-1])
sys.argv = [option, *arguments]
exec(script.replace("_HANDOVER_SECONDS = 2", "_HANDOVER_SECONDS = 0.5"))
"""


class Helper:
    def __init__(self, folder):
        self._folder = folder
        self.start()

    def start(self):
        self._folder.mkdir()

    def cut_power(self):
        shutil.rmtree(self._folder)

    @contextmanager
    def power_cut_under(self, lock):
        self.cut_power()
        for session in lock._sessions:
            session._disconnect()
        yield
        self.start()


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    (ssh := tmp_path / "ssh").write_text(SSH.format(python=sys.executable, folder=str(tmp_path)))
    ssh.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(operation_lock, "_FILE", "lock")
    monkeypatch.setattr(operation_lock, "_HEARTBEAT_SECONDS", 3600)
    return [Helper(tmp_path / str(helper.ip)) for helper in ACCESS.plan.helpers]


@pytest.fixture
def held_from(tmp_path, monkeypatch):
    def hold(workstation, command):
        monkeypatch.setenv("HOME", str(tmp_path / workstation))
        return operation_lock.held(ACCESS, command)

    return hold


def refusal(holding):
    with pytest.raises(UserError) as raised, holding:
        pass
    return str(raised.value)


def test_another_workstation_is_refused_while_either_helper_is_up(helpers, held_from):
    with held_from("laptop", "replace") as lock:
        assert "running: okd-infra replace, begun by" in refusal(held_from("desk", "stop"))
        helpers[0].cut_power()
        assert "running: okd-infra replace" in refusal(held_from("desk", "stop"))
        lock.recheck()
    with held_from("desk", "stop") as lock:
        lock.recheck()


def test_with_no_helper_up_the_same_workstation_is_still_refused(helpers, held_from):
    for helper in helpers:
        helper.cut_power()
    with held_from("laptop", "start") as lock:
        assert "running: okd-infra start" in refusal(held_from("laptop", "stop"))
        helpers[1].start()
        lock.recheck()
        assert "running: okd-infra start" in refusal(held_from("desk", "stop"))


def test_an_operation_stops_if_another_got_in_while_its_helper_was_down(helpers, held_from):
    helpers[1].cut_power()
    with held_from("laptop", "restart") as lock:
        with helpers[0].power_cut_under(lock):
            lock.recheck()
        with held_from("desk", "stop"), pytest.raises(UserError, match="is running"):
            lock.recheck()
        with pytest.raises(UserError, match=r"another operation ran .*okd-infra stop"):
            lock.recheck()


def test_a_command_that_was_refused_does_not_stop_the_one_that_runs(helpers, held_from):
    helpers[0].cut_power()
    with held_from("laptop", "restart") as lock:
        helpers[0].start()
        assert "running: okd-infra restart" in refusal(held_from("desk", "stop"))
        lock.recheck()
        helpers[1].cut_power()
        assert "running: okd-infra restart" in refusal(held_from("desk", "stop"))


def test_the_helper_frees_the_lock_of_a_workstation_that_falls_silent(tmp_path):
    def holder(name):
        argv = [sys.executable, "-I", hold_lock.__file__, tmp_path / "lock", "0.1", name]
        return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    with holder("silent") as silent:
        silent.stdin.write(b"\n")
        silent.stdin.flush()
        silent.wait()
        with holder("next") as successor:
            assert json.loads(successor.stdout.readline()) == {"is_taken": True, "other": "silent"}
