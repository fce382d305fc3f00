"""The choice of a helper, behind an `ssh` that behaves as a file for each address says."""

import sys
from dataclasses import replace

import pytest

from okd_infra.remote import reachability
from okd_infra.remote.access import Access
from tests.stacks import plan_of

PLAN = plan_of("helper.count: 2, loadBalancer.vip: 192.168.7.250")
ACCESS, (FIRST, SECOND) = Access(PLAN, "", "no key", has_standby=True), PLAN.helpers
SSH = """\
#!{python} -IS
import sys, time
config = open(sys.argv[sys.argv.index("-F") + 1]).read()
state = open({folder!r} + "/" + config.split("HostName ")[1].split()[0]).read()
time.sleep({{"hangs": 3600, "slow": 0.1}}.get(state, 0))
sys.exit({{"refuses": 255, "new": 1}}.get(state, 0))
"""


@pytest.fixture
def helpers_are(tmp_path, monkeypatch):
    (ssh := tmp_path / "ssh").write_text(SSH.format(python=sys.executable, folder=str(tmp_path)))
    ssh.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(reachability, "_silent", set())

    def set_states(*states):
        for helper, state in zip(PLAN.helpers, states, strict=True):
            (tmp_path / str(helper.ip)).write_text(state)

    return set_states


def used(access=ACCESS):
    with access.shell() as shell:
        return shell.login.name


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("slow", "up", FIRST),
        ("up", "hangs", FIRST),
        ("hangs", "up", SECOND),
        ("new", "up", SECOND),
        ("refuses", "new", FIRST),
        ("refuses", "refuses", FIRST),
    ],
)
def test_a_command_uses_the_first_helper_that_can_manage_the_cluster(
    helpers_are, first, second, expected
):
    helpers_are(first, second)
    assert used() == expected.name


def test_a_command_follows_when_the_helpers_go_down_in_turn(helpers_are):
    helpers_are("refuses", "up")
    assert (used(), ACCESS.absent_helpers()) == (SECOND.name, [FIRST])
    with ACCESS.shell(FIRST) as shell:
        assert "ConnectTimeout=2" in shell.argv()
    helpers_are("up", "refuses")
    assert (used(), ACCESS.absent_helpers()) == (FIRST.name, [SECOND])
    with ACCESS.shell(FIRST) as shell:
        assert "ConnectTimeout=2" not in shell.argv()


def test_an_update_stays_with_the_first_helper(helpers_are):
    helpers_are("refuses", "up")
    assert used(Access.unpacked(ACCESS.packed(), {})) == FIRST.name
    assert replace(ACCESS, has_standby=False).absent_helpers() == []
