"""`preflight.skip` takes the names that the live checks look for in it."""

import pytest

from okd_infra.findings import Finding, as_text
from tests.stacks import plan_of


@pytest.mark.parametrize("check", ["drained", "host-loss"])
def test_the_checks_of_hosts_can_be_skipped(check):
    assert plan_of({"preflight.skip": [check]}).settings.preflight.skip == (check,)


@pytest.mark.parametrize(("check", "is_offered"), [("mtu", True), ("state", False)])
def test_skipping_is_offered_only_for_a_name_that_the_setting_takes(check, is_offered):
    assert ("preflight.skip" in as_text([Finding(check, "error", "it fails")])) == is_offered
