"""Who may have a VM."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from okd_infra.hypervisors.owner_tags import (
    Guest,
    Owner,
    OwnershipCheck,
    OwnerTag,
    PlannedVm,
    is_owned,
)

TAG = "okd-okd-63f767"
US, TWIN = Owner("0a1b2c3d", "infra/lab", "cluster"), Owner("ffffffff", "infra/twin", "cluster")
WANTED = PlannedVm(500, "okd-app-1", "node/app-1", "workers.app.firstIp")
UNMARKED = Guest(500, "okd-app-1", "pve", [TAG], description="My notes.", uuid="u1")
STRANGER = replace(UNMARKED, name="nas", tags=[])


def marked(owner, place="node/app-1", guest=UNMARKED):
    return replace(
        guest, description=OwnerTag(owner, place, "192.168.7.31").added_to(guest.description)
    )


def objection(guest, owner=US, **membership):
    found = OwnershipCheck(owner, TAG, **membership).objections([WANTED], {500: guest})
    return "".join(f"{problem.message}: {problem.fix}" for problem in found)


@settings(derandomize=True, max_examples=100)
@given(
    notes=st.text(),
    component=st.text(),
    provider=st.sampled_from(["", "9f00c1d2"]),
    line_end=st.sampled_from(["\n", "\r\n", " \n"]),
)
def test_a_mark_survives_any_notes_and_replaces_the_one_before(
    notes, component, provider, line_end
):
    mark = OwnerTag(replace(US, component=component), "helper/1", "192.168.7.10", provider)
    text = mark.added_to(OwnerTag(TWIN, "node/a", "192.168.7.31").added_to(notes))
    assert OwnerTag.within(f"{text}{line_end}More notes.") == mark
    assert notes.strip() in text
    assert TWIN.id not in text


@pytest.mark.parametrize(
    ("guest", "standing"),
    [
        (marked(US), {}),
        (marked(replace(US, stack="infra/former", component="former")), {}),
        (replace(marked(US), tags=[], name="renamed-by-hand"), {}),
        (UNMARKED, {"predates_marks": True}),
        (marked(TWIN), {"takes_over": True}),
        (replace(UNMARKED, description=None), {}),
    ],
)
def test_own_vms_pass(guest, membership):
    assert objection(guest, **membership) == ""


@pytest.mark.parametrize(
    ("guest", "standing", "said"),
    [
        (STRANGER, {}, "taken by nas on pve"),
        (STRANGER, {"takes_over": True, "predates_marks": True}, "taken by nas on pve"),
        (Guest(500), {}, "a guest that the token cannot see"),
        (marked(TWIN), {"predates_marks": True}, "belong to the stack infra/twin"),
        (UNMARKED, {}, "okd-infra adopt"),
        (UNMARKED, {"former_names": ["old"]}, 'pulumi.Alias(name="old")'),
        (marked(replace(US, id="ffffffff", component="old")), {}, 'pulumi.Alias(name="old")'),
        (marked(replace(US, id="ffffffff")), {}, "if Pulumi's state was lost"),
        (marked(US, "node/app-2"), {}, "still has"),
        (replace(UNMARKED, name="okd-app-2"), {"predates_marks": True}, "still has"),
    ],
)
def test_any_other_is_refused(guest, membership, said):
    assert said in objection(guest, **membership)


def test_the_preview_of_a_new_stack_owns_nothing():
    assert "belong to" in objection(marked(TWIN), replace(US, id=None))


@pytest.mark.parametrize(
    ("guest", "uuid", "may_go"),
    [
        (marked(US), "another", True),
        (marked(TWIN), "u1", False),
        (UNMARKED, "u1", True),
        (UNMARKED, "u2", False),
        (STRANGER, "u1", False),
        (replace(UNMARKED, uuid=""), "", False),
    ],
)
def test_a_vm_may_be_deleted_by_its_mark_or_else_by_its_uuid(guest, uuid, may_go):
    assert is_owned(guest, US.id, TAG, uuid) is may_go
