"""When an update gives the second helper the first one's state."""

from dataclasses import replace

import pytest

from okd_infra.errors import UserError
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.reconcile import standby
from okd_infra.remote.access import Access
from tests.stacks import plan_of

ACCESS = Access(plan_of("helper.count: 2, loadBalancer.vip: 192.168.7.5"), "", "")


@pytest.fixture
def update(monkeypatch):
    done, journal = [], Journal({})
    monkeypatch.setattr(standby, "_copy_state", lambda *_: done.append("copy"))
    monkeypatch.setattr(standby, "_download_oc", lambda *_: done.append("oc"))

    def update(addons="v1", instance="a VM", act=list, access=ACCESS):
        done.clear()
        tasks = [Task("always", list), Task("add-ons", act, addons)]
        journal.run(standby.added_to(tasks, access, instance, "a cluster", []))
        return done

    assert update() == ["copy", "oc"]
    return update


def fail():
    raise UserError("no")


def test_only_a_change_or_a_new_vm_costs_a_login(update):
    assert update() == []
    assert update("v2") == ["copy"]
    assert update("v2", "another VM") == ["copy", "oc"]


def test_an_edit_that_failed_and_was_reverted_is_followed_by_a_copy(update):
    with pytest.raises(UserError):
        update("v2", act=fail)
    assert update() == ["copy"]


def test_nothing_is_copied_from_a_first_helper_that_is_down(update):
    assert update("v2", access=replace(ACCESS, absent=("helper",))) == []
