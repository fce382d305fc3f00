"""Refuses to delete a helper's VM while that VM holds the only copy of a backup."""

from contextlib import suppress
from itertools import zip_longest

import pulumi

from okd_infra.components.helper_node import HelperNode
from okd_infra.components.site import Site
from okd_infra.engine import internals
from okd_infra.errors import UserError
from okd_infra.plan import Machine
from okd_infra.remote import backup_guard, backups, ssh
from okd_infra.remote.access import Access
from okd_infra.state.facts import helper_seed
from okd_infra.state.record import Record
from okd_infra.state.resolve import StoredPlan, resolve


def add_hook(name: str, site: Site, helper: HelperNode, record: Record | None) -> None:
    """Adds a pre-delete hook that checks the backups before any replacement of the VM.

    The hook does not run in a destroy.
    """
    if not helper.vm:
        return
    request = helper.hook_request(
        stores=backups.stores(site.plan),
        may_have_backups=backup_guard.may_have_backups(site.plan, record),
    )
    site.steps.before_deleting(
        f"{name}-guard-backups",
        "guard-backups",
        request,
        helper.uuid,
        after=[helper.checked],
        parent=helper,
        deleted_with=site.lifetime,
    )


def check_edit(site: Site, record: Record | None) -> None:
    """Refuses an edit that would replace or remove a helper, and lose the only copy of a backup.

    Unlike the hook, this also runs in a preview, and for a stack that was last updated by a release
    without the hook.
    """
    if not (record and record.settings) or site.plan.helpers[0].is_existing:
        return
    deployed = resolve(StoredPlan(record.settings, record.history))
    # The record has only the first helper's host key. The question holds no secret.
    host_keys = {str(deployed.helpers[0].ip): record.host_key}
    access = Access(deployed, "", site.access.private_key, host_keys)
    for helper, wanted in zip_longest(deployed.helpers, site.plan.helpers[: len(deployed.helpers)]):
        if not wanted or helper_seed(deployed, helper, "") != helper_seed(site.plan, wanted, ""):
            try:
                internals.awaited(site.steps.ask(_ask_helper, access, helper, record, not wanted))
            except UserError as error:
                raise pulumi.RunError(str(error)) from None


def _ask_helper(access: Access, helper: Machine, record: Record, is_removed: bool) -> None:
    """Raises if the helper holds the only copy of a backup.

    A helper that does not answer may be deleted or already replaced, so the hook decides that case.
    For one that is removed, the hook is too late: by then no command knows that helper.
    """
    try:
        with suppress(ssh.UnknownHost), access.shell(helper) as shell:
            backup_guard.refuse_if_only_copy(shell, backups.stores(access.plan))
    except ssh.Unreachable as error:
        has_hook = record.node_key is None  # only 0.2.0 saved this key, and it made no hook
        if (is_removed or not has_hook) and backup_guard.may_have_backups(access.plan, record):
            raise backup_guard.cannot_tell(helper.name, error) from None
