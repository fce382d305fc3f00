"""Keeps a helper's VM from being deleted while it holds the only copy of a backup, or volumes.

The helper's disk is read with plain commands, since its program may be an earlier release's.
"""

import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from okd_infra.errors import UserError, counted
from okd_infra.onhelper import paths, protocol, snapshots
from okd_infra.plan import Machine, Plan
from okd_infra.remote import backups, ssh
from okd_infra.remote.access import Access
from okd_infra.state.record import Record

_LIST_FILES = '[ ! -d "$1" ] || find "$1" -mindepth 2 -maxdepth 2 -type f'
_LIST_USED_FOLDERS = '[ ! -d "$1" ] || find "$1" -mindepth 1 -maxdepth 1 ! -empty'


def may_have_backups(plan: Plan, record: Record | None) -> bool:
    """Whether the stack has the setting `backup`, or has had it."""
    return bool(plan.settings.backup or (record and "backup" in record.finished))


def files_on_helper(shell: ssh.Shell) -> dict[str, set[str]]:
    """Lists the files of each backup on the helper's disk, including other clusters' backups."""
    listed = shell.run(["sudo", "-n", "sh", "-c", _LIST_FILES, "sh", str(paths.BACKUPS)])
    found: dict[str, set[str]] = {}
    for path in map(PurePosixPath, sorted(listed.splitlines())):
        found.setdefault(path.parent.name, set()).add(path.name)
    return {
        name: files
        for name, files in found.items()
        if snapshots.ARCHIVE in files and not name.startswith(".")
    }


def refuse_if_only_copy(shell: ssh.Shell, stores: protocol.BackupStores) -> None:
    """Raises unless each backup on the helper is also in backup.to, or has been downloaded."""
    _refuse_if_volumes_hold_data(shell)
    on_helper = files_on_helper(shell)
    at_risk = [name for name, files in on_helper.items() if paths.BACKUP_DOWNLOADED not in files]
    if at_risk and stores["to"]:
        found = shell.call(protocol.LIST_BACKUPS, stores)
        copies = {*found["copies"], *found["other_copies"]}
        at_risk = [name for name in at_risk if name not in copies]
    if at_risk:
        raise UserError(
            f"{shell.login.name} must keep its VM: it holds the only copy of "
            f"{counted(len(at_risk), 'backup')}, such as {at_risk[-1]}\n"
            "  download them with okd-infra backup --scheduled, and run this command again"
        )


def _refuse_if_volumes_hold_data(shell: ssh.Shell) -> None:
    """Raises if a finish.nfs volume holds data. The data outlives its PVC and that setting."""
    listed = shell.run(["sudo", "-n", "sh", "-c", _LIST_USED_FOLDERS, "sh", str(paths.VOLUMES)])
    if folders := sorted(listed.splitlines()):
        on_helper = f"okd-infra ssh {shell.login.name} -- sudo"
        raise UserError(
            f"{shell.login.name} must keep its VM: it holds the data of former volumes\n"
            f"  save that: {on_helper} tar -C {paths.VOLUMES} -cf - . > volumes.tar\n"
            f"  then delete it: {on_helper} rm -r {shlex.join(folders)}"
        )


def before_replacing(
    access: Access, helper: Machine, record: Record | None, *, is_running: bool
) -> list[str]:
    """Raises if deleting a helper's VM is unsafe. Returns warnings to show the user."""
    try:
        with access.shell(helper) as shell:
            refuse_if_only_copy(shell, backups.stores(access.plan))
    except (ssh.Unreachable, ssh.UnknownHost):
        name = helper.name
        if may_have_backups(access.plan, record) and not is_running:
            raise UserError(
                f"{name} is off, and may hold the only copy of a backup\n"
                "  run okd-infra start; if its VM cannot start, delete the VM in the hypervisor"
            ) from None
        if may_have_backups(access.plan, record):
            return [
                f"{name} does not answer, so its backups cannot be saved: "
                "those that are neither in backup.to nor downloaded are lost."
            ]
    return []


def guard_backups(request: Mapping[str, Any]) -> object:
    """The pre-delete hook of a helper's VM. A helper that is off may still have backups."""
    try:
        with ssh.unpacked(request) as shell:
            refuse_if_only_copy(shell, request["stores"])
    except (ssh.Unreachable, ssh.UnknownHost) as error:
        if request["may_have_backups"]:
            raise cannot_tell(request["login"]["name"], error) from None
    return {}


def cannot_tell(helper: str, cause: UserError) -> UserError:
    """Returns the error for a helper whose backups cannot be checked."""
    reason = str(cause).partition("\n")[0]
    return UserError(
        f"{helper} must keep its VM: it may hold the only copy of a backup, and {reason}\n"
        f"  start it with okd-infra start; if it is dead, run: okd-infra replace {helper}"
    )
