"""What a command that runs `pulumi up` does about a helper that is down."""

from dataclasses import dataclass

import pytest

from okd_infra.errors import UserError
from okd_infra.operations import absent_helpers
from okd_infra.remote import reachability
from okd_infra.remote.access import Access
from tests.stacks import plan_of

TWO = {"helper.count": 2, "loadBalancer.vip": "192.168.7.5"}
READY, NEW, DOWN = True, False, None


@dataclass
class Deployment:
    access: Access


@pytest.fixture
def left_out(monkeypatch):
    def left_out(states, replaced="", changes=()):
        plan = plan_of(TWO | dict(changes))
        answers = {str(h.ip): state for h, state in zip(plan.helpers, states, strict=True)}

        def answering(_):
            yield from ((ip, state) for ip, state in answers.items() if state is not DOWN)

        monkeypatch.setattr(reachability, "answering", answering)
        deployment = Deployment(Access(plan, "", "", has_standby=True))
        return absent_helpers.left_out(deployment, replaced).access

    return left_out


@pytest.mark.parametrize(
    ("states", "replaced", "absent", "manager"),
    [
        ((READY, READY), "", (), "helper"),
        ((DOWN, READY), "", ("helper",), "helper-2"),
        ((READY, DOWN), "control-plane-1", ("helper-2",), "helper"),
        ((READY, DOWN), "helper-2", (), "helper"),
        ((DOWN, READY), "helper", (), "helper"),
        ((DOWN, DOWN), "helper", ("helper-2",), "helper"),
    ],
)
def test_the_update_goes_on_with_one_helper(left_out, states, replaced, absent, manager):
    access = left_out(states, replaced)
    assert (access.absent, access.managing_helper().name) == (absent, manager)


@pytest.mark.parametrize(
    ("second", "replaced", "changes", "reason"),
    [
        (DOWN, "", {}, "cannot stand in"),
        (NEW, "", {}, "cannot stand in"),
        (READY, "helper-2", {}, "a new VM needs it"),
        (READY, "", {"finish.nfs": True}, "finish.nfs"),
    ],
)
def test_what_needs_the_first_helper_is_refused(left_out, second, replaced, changes, reason):
    with pytest.raises(UserError, match=rf"helper does not answer.*{reason}.*\n.*replace helper$"):
        left_out((DOWN, second), replaced, changes)
