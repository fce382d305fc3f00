"""Refuses a new sshPrivateKey that this update could not install."""

from collections.abc import Iterator

from okd_infra.errors import Problem
from okd_infra.plan import Plan
from okd_infra.state.facts import helper_seed
from okd_infra.state.record import Record

_KEY = "sshPrivateKey"


def problems(plan: Plan, public_key: str, record: Record) -> Iterator[Problem]:
    if record.has_key(public_key):
        return
    if not record.keys:
        yield Problem(
            _KEY,
            "has changed, and this version of okd-infra has not yet seen the old one",
            "set it back and run pulumi up; then change it",
        )
    elif removed := list(_removed_by_old_key(plan, record)):
        yield Problem(
            _KEY,
            f"has changed in the same edit that removes {', '.join(removed)}",
            "change the key first and run pulumi up; then make the other edit",
        )


def _removed_by_old_key(plan: Plan, record: Record) -> Iterator[str]:
    """Names what the update removes. The pre-delete hooks of these would use the old key."""
    if not (before := record.applied_plan()):
        return
    yield from (node.name for node in before.workers if not plan.machine(node.name))
    if before.has_addons and not plan.has_addons:
        yield "the last add-on, certificate or login"
    if before.settings.helper.existing:
        yield from (helper.name for helper in before.helpers[len(plan.helpers) :])
    elif helper_seed(before, before.helpers[0], "") != helper_seed(plan, plan.helpers[0], ""):
        yield "the helper's VM"
