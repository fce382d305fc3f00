"""What `upgrade` refuses, and what its question names."""

import pytest

from okd_infra.errors import UserError
from okd_infra.operations.upgrade import refuse_unless_upgradeable, steps_to_begin

WANTED = "4.22.1"
UPGRADEABLE = {
    "running": "4.21.9",
    "image": "quay.io/release@sha256:1",
    "service": None,
    **{key: [] for key in ("new_mirrors", "blockers", "obstacles", "doubts", "open_risks")},
}


@pytest.mark.parametrize("accepts_risks", [False, True])
@pytest.mark.parametrize("ignores_obstacles", [False, True])
def test_each_flag_waives_its_own_kind_and_none_a_blocker(accepts_risks, ignores_obstacles):
    found = UPGRADEABLE | {
        "blockers": ["no runc"],
        "obstacles": ["a budget"],
        "doubts": ["eats disks"],
    }
    flags = {"accepts_risks": accepts_risks, "ignores_obstacles": ignores_obstacles}
    with pytest.raises(UserError, match="no runc") as refused:
        refuse_unless_upgradeable(found, WANTED, **flags)
    assert ("a budget" in str(refused.value)) != ignores_obstacles
    assert ("eats disks" in str(refused.value)) != accepts_risks


def test_the_question_names_each_change_and_all_that_a_flag_accepted():
    found = UPGRADEABLE | {
        "service": {"upstream": "https://updates.example", "channel": "stable-4.22"},
        "new_mirrors": ["quay.io/content"],
        "obstacles": ["a budget"],
        "doubts": ["eats disks"],
        "open_risks": ["may eat disks"],
    }
    target = {"version": WANTED, "is_forced": True}
    said = "\n".join(steps_to_begin(found, target, accepts_risks=True))
    for part in ("a budget", "eats disks", "may eat disks", "quay.io/content", "no signature"):
        assert part in said
    assert "channel to stable-4.22 of https://updates.example" in said
    assert "stops" not in said
    careful = "\n".join(steps_to_begin(found | {"doubts": []}, target, accepts_risks=False))
    assert "stops, if the cluster finds that one of these risks applies:\n    may eat" in careful
