"""Keeps an update away from a lab that somebody else is using."""

import json

from okd_infra.errors import UserError
from okd_infra.onhelper import paths
from okd_infra.remote import operation_lock
from okd_infra.remote.access import Access
from okd_infra.state.sharing import LOG_IN_OR_RECOVER

_HARMLESS_COMMANDS = "backup", "start"


def refuse_during_operation(holder: operation_lock.Holder | None) -> None:
    """Raises if the okd-infra command that holds the lock changes the lab.

    Pulumi's lock is free for most of a `restart` or a `restore`.
    """
    if holder and holder.verb not in _HARMLESS_COMMANDS:
        raise operation_lock.Busy(holder)


def refuse_helper_in_use(access: Access) -> None:
    """Raises if a new stack's helper serves a cluster. For a lab with no VM to name its owner."""
    if access.plan.vms:
        return
    with access.shell() as shell:
        text = shell.run(["sudo", "-n", "cat", str(paths.STATE)], tolerates=1)
    if json.loads(text or "{}").get("identity"):
        raise UserError(
            f"{shell.login.name} already serves a cluster, which is not in this stack's state\n"
            f"  {LOG_IN_OR_RECOVER}; for a second lab, choose another helper.ip"
        )
