"""What a restore deletes, stops and leaves alone, and when it only finishes an earlier one."""

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.operations.restore_plan import ObservedNode, changes, decide, resumes
from okd_infra.state.change_list import Change
from tests.stacks import example_plan, plan_of

RUNNING, OFF = (Guest(100, "vm", "pve", is_running=state) for state in (True, False))
MEMBER = {"vm": RUNNING, "is_blank": False, "answers": True, "has_run_etcd": True}
SILENT = MEMBER | {"answers": False, "has_run_etcd": False}
STATES = {
    "member": MEMBER,
    "renamed": MEMBER | {"is_blank": True},  # its VM has got another UUID
    "crowded": MEMBER | {"blocking_containers": ["etcd"]},
    "joining": MEMBER | {"has_run_etcd": False},
    "silent": SILENT,
    "blank": SILENT | {"is_blank": True},
    "blank-and-off": SILENT | {"is_blank": True, "vm": OFF},
    "gone": SILENT | {"vm": None},
    "twin": MEMBER | {"vm": None},
}
LAB = plan_of()
NODES = LAB.control_plane


def planned(states, rebuilt=(), *, is_protected=False):
    seen = [
        ObservedNode(node, **STATES[state])
        for node, state in zip(NODES, states.split(), strict=True)
    ]
    return decide(seen, [NODES[number - 1].name for number in rebuilt], is_protected=is_protected)


def numbers(nodes):
    return [NODES.index(node) + 1 for node in nodes]


@pytest.mark.parametrize(
    ("states", "rebuilt", "survivors", "lost"),
    [
        ("member member member", [], [1, 2, 3], []),
        ("gone gone member", [], [3], [1, 2]),
        ("member silent member", [2], [1, 3], [2]),
        ("member member member", [1], [2, 3], [1]),
        ("renamed renamed renamed", [], [1, 2, 3], []),
        ("joining blank member", [], [3], []),
        ("crowded member member", [], [2, 3, 1], []),
    ],
)
def test_only_a_vm_that_the_user_has_named_is_deleted(states, rebuilt, survivors, lost):
    plan = planned(states, rebuilt)
    assert numbers(plan.survivors) == survivors
    assert numbers(seen.node for seen in plan.lost) == lost
    said = changes(plan, LAB, "saved", is_self_healing=True)
    deletions = [place for place, line in enumerate(said) if isinstance(line, Change)]
    headings = [f"{NODES[number - 1].name} gets a blank VM." for number in rebuilt]
    assert [said[place - 1] for place in deletions] == headings


@pytest.mark.parametrize(
    ("states", "rebuilt", "refusal"),
    [
        ("member silent member", [], "add --rebuild control-plane-2"),
        ("member blank-and-off member", [], "add --rebuild control-plane-2"),
        ("member twin member", [], "it is still running"),
        ("member twin member", [2], "it is still running"),
        ("gone gone blank", [], "no control-plane node is left"),
        ("member member member", [1, 2, 3], "a member that stays"),
    ],
)
def test_what_is_refused(states, rebuilt, refusal):
    with pytest.raises(UserError, match=refusal):
        planned(states, rebuilt)


def test_protect_keeps_a_vm_and_does_not_bar_a_restore():
    assert planned("member gone member", is_protected=True).lost
    with pytest.raises(UserError, match="is protected"):
        planned("member member member", [1], is_protected=True)


def test_the_users_own_machine_is_erased_only_if_it_is_named():
    own = next(iter(example_plan("own-machines").existing_nodes))
    seen = [ObservedNode(NODES[0], **MEMBER), ObservedNode(own, **STATES["gone"])]
    with pytest.raises(UserError, match=f"{own.name} does not answer"):
        decide(seen, [], is_protected=False)
    said = changes(decide(seen, [own.name], is_protected=False), LAB, "b", is_self_healing=True)
    erasure = said[said.index(f"It powers {own.name} off.") + 1]
    assert erasure.effects[0] == f"Its next install erases {own.install_disk}."


def test_a_users_container_that_must_restart_is_named():
    said = changes(planned("crowded crowded crowded"), LAB, "b", is_self_healing=True)
    assert "It restarts your own containers named etcd on control-plane-1." in said


@pytest.mark.parametrize(
    ("was_latest", "backup", "checksum", "rebuilt", "hours", "is_resumed"),
    [
        pytest.param(False, "saved", "same", ["m1"], 999, True, id="the same command"),
        pytest.param(False, "saved", "same", [], 1, True, id="without its --rebuild"),
        pytest.param(False, "saved", "same", ["m2"], 1, False, id="another --rebuild"),
        pytest.param(False, "other", "other", [], 1, False, id="another backup"),
        pytest.param(False, "latest", "other", [], 1, False, id="latest instead"),
        pytest.param(True, "latest", "other", [], 1, True, id="latest, with a newer one"),
        pytest.param(True, "latest", "other", [], 25, False, id="latest, on another day"),
    ],
)
def test_which_command_resumes(was_latest, backup, checksum, rebuilt, hours, is_resumed):
    unfinished = {"checksum": "same", "was_latest": was_latest, "rebuilt": ["m1"], "restored_at": 0}
    assert resumes(unfinished, backup, checksum, rebuilt, hours * 3600) == is_resumed
