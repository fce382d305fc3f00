"""`preflight.skip` takes the names that the live checks look for in it."""

import pytest

from tests.stacks import plan_of


@pytest.mark.parametrize("check", ["drained", "host-loss"])
def test_the_checks_of_hosts_can_be_skipped(check):
    assert plan_of({"preflight.skip": [check]}).settings.preflight.skip == (check,)
