"""An update beside an okd-infra command. The helper's lock is a real flock on this machine."""

import fcntl
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from okd_infra.errors import UserError
from okd_infra.preflight.others import refuse_during_operation
from okd_infra.remote import operation_lock
from okd_infra.remote.ssh import Unreachable
from tests.stacks import plan_of
from tests.testbed import tools

PLAN = plan_of("helper.count: 2, loadBalancer.vip: 192.168.7.250")


def shell_with_the_first_helper_down(helper):
    def run(words):
        if helper == PLAN.helpers[0]:
            raise Unreachable("no SSH")
        return "Welcome\n" + subprocess.check_output(words[2:], text=True)  # without sudo -n

    return nullcontext(SimpleNamespace(run=run))


def test_an_update_is_refused_only_while_a_disruptive_command_holds_the_lock(tmp_path, monkeypatch):
    tools.require("flock")
    monkeypatch.setattr(operation_lock, "_FILE", str(lock := tmp_path / "lock"))
    access = SimpleNamespace(plan=PLAN, shell=shell_with_the_first_helper_down)
    refuse_during_operation(operation_lock.other_holder(access))
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        lock.write_text(operation_lock.Holder("backup").text())
        refuse_during_operation(operation_lock.other_holder(access))
        lock.write_text(operation_lock.Holder("restore").text())
        with pytest.raises(UserError, match="is running: okd-infra restore, begun by"):
            refuse_during_operation(operation_lock.other_holder(access))
    refuse_during_operation(operation_lock.other_holder(access))
