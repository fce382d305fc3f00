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
UNTAGGED = Guest(500, "okd-app-1", "pve", [TAG], description="My notes.", uuid="u1")
FOREIGN = replace(UNTAGGED, name="nas", tags=[])


def owned_by(owner, machine_key="node/app-1", guest=UNTAGGED):
    return replace(
        guest, description=OwnerTag(owner, machine_key, "192.168.7.31").added_to(guest.description)
    )


def conflict(guest, owner=US, **options):
    found = OwnershipCheck(owner, TAG, **options).conflicts([WANTED], {500: guest})
    return "".join(f"{problem.message}: {problem.fix}" for problem in found)


@settings(derandomize=True, max_examples=100)
@given(
    notes=st.text(),
    component=st.text(),
    provider=st.sampled_from(["", "9f00c1d2"]),
    line_end=st.sampled_from(["\n", "\r\n", " \n"]),
)
def test_an_owner_tag_survives_any_notes_and_replaces_the_one_before(
    notes, component, provider, line_end
):
    owner_tag = OwnerTag(replace(US, component=component), "helper/1", "192.168.7.10", provider)
    text = owner_tag.added_to(OwnerTag(TWIN, "node/a", "192.168.7.31").added_to(notes))
    assert OwnerTag.within(f"{text}{line_end}More notes.") == owner_tag
    assert notes.strip() in text
    assert TWIN.id not in text


@pytest.mark.parametrize(
    ("guest", "options"),
    [
        (owned_by(US), {}),
        (owned_by(replace(US, stack="infra/former", component="former")), {}),
        (replace(owned_by(US), tags=[], name="renamed-by-hand"), {}),
        (UNTAGGED, {"predates_owner_tags": True}),
        (owned_by(TWIN), {"is_adopting": True}),
        (replace(UNTAGGED, description=None), {}),
    ],
)
def test_own_vms_pass(guest, options):
    assert conflict(guest, **options) == ""


@pytest.mark.parametrize(
    ("guest", "options", "said"),
    [
        (FOREIGN, {}, "taken by nas on pve"),
        (FOREIGN, {"is_adopting": True, "predates_owner_tags": True}, "taken by nas on pve"),
        (Guest(500), {}, "a guest that the token cannot see"),
        (owned_by(TWIN), {"predates_owner_tags": True}, "belong to the stack infra/twin"),
        (UNTAGGED, {}, "pulumi login URL"),
        (UNTAGGED, {"former_names": ["old"]}, 'pulumi.Alias(name="old")'),
        (owned_by(replace(US, id="ffffffff", component="old")), {}, 'pulumi.Alias(name="old")'),
        (owned_by(replace(US, id="ffffffff")), {}, "pulumi login URL"),
        (owned_by(US, "node/app-2"), {}, "still has"),
        (replace(UNTAGGED, name="okd-app-2"), {"predates_owner_tags": True}, "still has"),
    ],
)
def test_any_other_is_refused(guest, options, said):
    assert said in (refusal := conflict(guest, **options))
    assert "adopt" not in refusal


def test_the_preview_of_a_new_stack_owns_nothing():
    assert "belong to" in conflict(owned_by(TWIN), replace(US, id=None))


@pytest.mark.parametrize(
    ("guest", "uuid", "may_go"),
    [
        (owned_by(US), "another", True),
        (owned_by(TWIN), "u1", False),
        (UNTAGGED, "u1", True),
        (UNTAGGED, "u2", False),
        (FOREIGN, "u1", False),
        (replace(UNTAGGED, uuid=""), "", False),
    ],
)
def test_a_vm_may_be_deleted_by_its_owner_tag_or_else_by_its_uuid(guest, uuid, may_go):
    assert is_owned(guest, US.id, TAG, uuid) is may_go
