import pytest

from okd_infra.onhelper.protocol import ClusterView, Observation
from okd_infra.operations import expiry
from tests.stacks import plan_of

NOW, HOUR = 1_800_000_000, 3600


def warnings(changes="", hours=None, is_copied=True, **fields):
    made_at = hours and NOW - hours * HOUR
    last = {"name": "b", "made_at": made_at, "is_copied": is_copied, "error": None}
    seen = Observation(
        True, False, True, True, {}, {}, [], {}, ClusterView(), last_backup=last, **fields
    )
    return " ".join(expiry.warnings(plan_of(changes), seen, NOW))


@pytest.mark.parametrize(
    ("schedule", "hours", "is_overdue"),
    [
        ("hourly", 1.5, False),
        ("hourly", 3, True),
        ("'02:30'", 24, False),
        ("daily", 26, True),
        ("weekly", 100, False),
        ("weekly", None, True),
    ],
)
def test_a_backup_is_overdue_an_hour_after_its_time(schedule, hours, is_overdue):
    assert ("overdue" in warnings(f"backup.schedule: {schedule}", hours)) == is_overdue


def test_a_backup_without_a_copy_is_named():
    assert "set backup.to" in warnings("backup.keep: 3", 1, is_copied=False)
    assert warnings("backup.keep: 3", 1) == warnings() == ""


def test_a_certificate_that_ends_soon_is_named_once_the_cluster_is_a_day_old():
    expiries = {"the API": NOW + 10 * HOUR, "the routers": NOW + 1000 * HOUR}
    assert warnings(expiries=expiries, age=HOUR) == ""
    assert warnings(expiries=expiries, age=30 * HOUR).count("certificate of") == 1
