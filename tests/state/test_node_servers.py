"""What the preview and the record say when the nodes get other DNS or time servers."""

from dataclasses import replace

import pytest

from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import SERVERS
from okd_infra.state import edits, node_edits
from okd_infra.state.changes import Impact, changes
from tests.stacks import plan_of
from tests.state.test_edits import COMPARED, KEY, PRIVATE_KEY, edited, recorded

SECRETS = Secrets(sshPrivateKey=PRIVATE_KEY)
MASTERS = ("control-plane-1", "control-plane-2", "control-plane-3")
TWO = {"helper.count": 2}
SHARING = TWO | {"loadBalancer.vip": "192.168.7.5"}
ROUND_ROBIN = {"loadBalancer.mode": "dns"}
OWN_DNS = {"dns": {"mode": "external", "servers": ["192.168.7.2", "192.168.7.3"]}}
IN_RANGE = {"network.range": "192.168.7.10-39"}
WAITING = COMPARED | {"waiting": [{"setting": SERVERS, "text": "It is", "disruption": "reboot"}]}


def entries(record, plan):
    return [change for change in changes(record, plan) if change.setting == SERVERS]


@pytest.mark.parametrize(
    ("before", "after", "resolvers", "time_servers"),
    [
        ({}, SHARING, "5, 10 and 11", "10 and 11"),
        (SHARING, {}, "10", "10"),
        (IN_RANGE, IN_RANGE | TWO, "39, 10 and 11", "10 and 11"),
        (IN_RANGE | TWO, IN_RANGE, "10", "10"),
        (ROUND_ROBIN, ROUND_ROBIN | TWO, "10 and 11", "10 and 11"),
        (ROUND_ROBIN | TWO, SHARING, "5, 10 and 11", "10 and 11"),
        (OWN_DNS, OWN_DNS | SHARING, "2 and 3", "10 and 11"),
        (OWN_DNS, OWN_DNS | {"dns.servers": ["192.168.7.4"]}, "4", "10"),
        (OWN_DNS, {}, "10", "10"),
    ],
)
def test_the_servers_and_the_reboots_are_named_once(before, after, resolvers, time_servers):
    record = recorded(plan_of(before))
    plan = edited(record, after)
    assert edits.review(plan, KEY, record) == []
    [change] = entries(record, plan)
    assert (change.impact, change.machines) == (Impact.REBOOT, MASTERS)
    assert [effect.replace("192.168.7.", "") for effect in change.effects[:2]] == [
        f"The nodes ask {resolvers} for names.",
        f"They ask {time_servers} for the time.",
    ]
    later = recorded(plan, record)
    assert changes(later, plan) == []
    # The next request is the same one.
    assert record.have_servers_changed_with(plan) and later.have_servers_changed_with(plan)


@pytest.mark.parametrize("stack", [{}, SHARING, OWN_DNS])
def test_other_edits_leave_the_servers_of_the_install_alone(stack):
    record = recorded(plan_of(stack))
    plan = edited(record, stack | {"helper.name": "bastion", "network.ntpServers": ["ntp.test"]})
    assert entries(record, plan) == []
    assert not record.have_servers_changed_with(plan)


@pytest.mark.parametrize("edit", [{"loadBalancer.vip": "192.168.7.6"} | TWO, ROUND_ROBIN | TWO])
def test_the_shared_address_goes_only_with_the_second_helper_and_the_printed_fix_works(edit):
    record = recorded(plan_of(SHARING), recorded(plan_of()))
    [problem] = edits.review(edited(record, edit), KEY, record)
    assert "removes 192.168.7.5" in problem.message and "helper.count: 1" in problem.fix
    for step in ({}, edit):
        plan = edited(record, step)
        assert edits.review(plan, KEY, record) == []
        record = recorded(plan, record)


def test_a_helper_that_an_earlier_release_has_added_waits_for_the_next_preview():
    old = recorded(plan := plan_of(SHARING), recorded(plan_of(), outcome=None), outcome=None)
    old = replace(old, have_servers_changed=False)
    assert (entries(old, plan), node_edits.named(old, plan, SECRETS)) == ([], [])
    assert old.have_servers_changed_with(plan)
    assert node_edits.named(old, plan_of(), SECRETS) == [SERVERS]

    waiting = recorded(plan, old, named=[], outcome=WAITING)
    [change] = changes(waiting, plan)
    assert (change.setting, change.impact, change.machines) == (SERVERS, Impact.REBOOT, MASTERS)
    assert (waiting.resolver, recorded(plan, waiting).resolver) == ("192.168.7.10", "192.168.7.5")


@pytest.mark.parametrize("before", [{}, SHARING])
@pytest.mark.parametrize("after", [{}, SHARING])
def test_a_record_without_settings_shows_the_edit_by_its_machines(before, after):
    record = replace(recorded(plan_of(before), outcome=None), settings=None)
    assert bool(entries(record, edited(record, after))) == (before != after)


def test_a_later_helper_avoids_the_host_that_the_first_has_stayed_on():
    record = recorded(plan_of("proxmox.hosts: [pve2]"))
    plan = edited(record, SHARING | {"proxmox.hosts": ["pve1", "pve2"]})
    assert [helper.host for helper in plan.helpers] == ["pve2", "pve1"]
