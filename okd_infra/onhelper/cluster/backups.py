"""Makes scheduled etcd backups. The helper logs in to the control plane with its own SSH key.

Only `run_schedule` ever deletes a backup, and only after it has made a newer one.
"""

from __future__ import annotations

import shlex
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import paths, snapshots
from ..host import backup_store, notes, state
from ..host.backup_store import BackupStore
from ..host.system import Failure, Progress, delete, ensure_jobs_folder, run, run_into, say, write
from ..protocol import Backup, Lab, LastBackup, Node, control_plane, newer_than_copies
from . import kube, node_keys, peer

# The value in `State.finished` once `backup` is turned off. Its backups still exist.
TURNED_OFF = "off"
_KEY = paths.HOME / "backup-key"
# When the timer made a backup that is not copied yet. A reboot deletes this file, and also ends
# systemd's retries.
_RETRYING_SINCE = paths.JOBS / "backup-awaits-copy"
_TIMER_SLACK_SECONDS = 300
_KEY_CONFIG = "99-master-okd-infra-backup"
_NODE_FOLDER = "/home/core/okd-infra-backup"
_TIMEOUT_SECONDS = 1200  # for the key to reach a node, and the operators to get ready
_SSH = (
    *("ssh", "-F", "none", "-l", "core", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"),
    *("-o", "ServerAliveInterval=15", "-o", "LogLevel=error"),
    *("-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"),
)


def reconcile(api: kube.Api, lab: Lab, backup: Backup | None) -> None:
    """Sets backups up and tests them. With None, turns them off and keeps the existing ones."""
    if not backup:
        api.delete(f"{kube.MACHINE_CONFIGS}/{_KEY_CONFIG}")
        delete(_KEY, _KEY.with_suffix(".pub"), _RETRYING_SINCE)
        return
    is_first = not _KEY.exists() or not newest()["name"]
    _authorize(api, backup["source"])
    with backup_store.locked():
        if is_first:
            _retry(partial(_make, lab, backup), "a node that can make the first backup")
        else:  # a backup at each edit, retry or restore would soon push out the older ones
            await_login(lab)
        if notes.read("restored"):  # backup.to may be down, which must not block a recovery
            _try_to_copy(lab, backup)
        else:
            _copy(lab, backup, prunes=False)


def await_login(lab: Lab) -> None:
    _retry(partial(_log_in, lab), "a node that accepts the helper's backup key")


def why_no_copy(lab: Lab, backup: Backup) -> str | None:
    """Why this helper cannot write to backup.to, if that is so."""
    if not backup["to"]:
        return None
    try:
        with backup_store.locked(), backup_store.remote(backup["to"], lab["zone"]) as remote:
            tempfile.TemporaryFile(dir=remote.folder).close()
    except (Failure, OSError) as error:
        return " ".join(str(error).split())
    return None


def is_covered(period_seconds: int, offset_seconds: int) -> bool:
    """Whether one of two helpers has made this period's backup, and left this one nothing to do."""
    if not peer.config():
        return False
    now = time.time()
    began = now - (now + time.localtime(now).tm_gmtoff - offset_seconds) % period_seconds
    # The second helper also tries at each takeover, when its own backup may be the one.
    own = None if peer.is_first() or last()["error"] else last()
    made_at = (each["made_at"] or 0 for each in (peer.last_backup(), own) if each)
    return any(began <= at <= now + _TIMER_SLACK_SECONDS for at in made_at)


def run_schedule(lab: Lab, backup: Backup, period_seconds: int) -> None:
    """Makes and copies a backup for the timer. A retry after a failed copy only copies."""
    with backup_store.locked():
        try:
            if not _is_retry(period_seconds):
                began = time.monotonic()
                _make(lab, backup)
                ensure_jobs_folder()
                write(_RETRYING_SINCE, str(began).encode())
                backup_store.local().prune(backup["keep"])
            _copy(lab, backup, prunes=True)
            delete(_RETRYING_SINCE)
        except (Failure, OSError) as error:
            _record_error(error)
            raise


def ensure_backup_of(version: str, lab: Lab, backup: Backup) -> None:
    """Makes a backup unless the last one is of this release. A failed copy is only reported."""
    with backup_store.locked():
        if newest().get("version") != version:
            _retry(partial(_make, lab, backup), "a node that can make a backup")
        _try_to_copy(lab, backup)


def _try_to_copy(lab: Lab, backup: Backup) -> None:
    try:
        _copy(lab, backup, prunes=False)
    except Failure as error:
        _record_error(error)
        say(f"note: {error}")


def last() -> LastBackup:
    never = LastBackup(name=None, made_at=None, is_copied=False, error=None)
    return notes.read("backup") or never


def newest() -> LastBackup:
    """The last backup of either helper. A failure counts while this helper is on duty."""
    own, other = last(), peer.last_backup()
    if other and (other["made_at"] or 0) > (own["made_at"] or 0):
        return {**other, "error": own["error"] if peer.is_on_duty() else other["error"]}
    return own


def clear_error() -> None:
    if last()["error"]:
        notes.write("backup", {**last(), "error": None})


def _record_error(error: Exception) -> None:
    notes.write("backup", {**last(), "error": str(error)})


def _is_retry(period_seconds: int) -> bool:
    if not _RETRYING_SINCE.exists():
        return False
    age = time.monotonic() - float(_RETRYING_SINCE.read_text())
    return age < period_seconds - _TIMER_SLACK_SECONDS


class _NoNode(Failure):
    """No control-plane node is able to do the job yet."""


def _retry(attempt: Callable[[], None], awaited: str) -> None:
    text = f"waiting for {awaited}"
    if error := Progress().retry(attempt, text, _TIMEOUT_SECONDS, _NoNode, interval=3):
        raise error


def _on_any_node(lab: Lab, act: Callable[[Node], None], what: str) -> None:
    errors = []
    for node in control_plane(lab):
        try:
            return act(node)
        except Failure as error:
            errors.append(f"{node['name']}: {error}")
    raise _NoNode("\n".join([f"No control-plane node could {what}.", *errors]))


def _authorize(api: kube.Api, source: str) -> None:
    """Authorizes the helper's backup key on the control plane. No node is drained or rebooted."""
    if not _KEY.exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "okd-infra-backup", "-f", _KEY)
    public = run("ssh-keygen", "-y", "-f", _KEY).strip()
    line = f'restrict,from="{source}" {public}'
    users = [{"name": "core", "sshAuthorizedKeys": [line]}]
    node_keys.apply_config(api, _KEY_CONFIG, "master", {"users": users})


def _log_in(lab: Lab) -> None:
    def log_in(node: Node) -> None:
        run(*_SSH, "-i", _KEY, node["ip"], "true")

    _on_any_node(lab, log_in, "be reached with the helper's backup key")


def _make(lab: Lab, backup: Backup) -> None:
    store, credentials = backup_store.local(), snapshots.credentials(state.credentials())

    def make(node: Node) -> None:
        with store.adding(name := store.new_name()) as folder:
            _fetch(node, folder / snapshots.ARCHIVE, backup["has_proxy"])
            for file, text in credentials.items():
                write(folder / file, text.encode())
        info, _ = snapshots.verify(store.folder / name / snapshots.ARCHIVE)
        made = LastBackup(name=name, made_at=time.time(), is_copied=False, error=None)
        notes.write("backup", {**made, "version": info["version"]})
        say(f"made the backup {name}, with etcd from {node['name']}")

    _on_any_node(lab, make, "back up etcd")


def _fetch(node: Node, archive: Path, has_proxy: bool) -> None:
    commands = snapshots.commands(_NODE_FOLDER, has_proxy=has_proxy)
    ssh = (*_SSH, "-i", _KEY, node["ip"])
    run(*ssh, shlex.join(commands.clean_up))  # after an interrupted run
    try:
        run(*ssh, shlex.join(commands.save))
        run_into(archive, *ssh, shlex.join(commands.pack))
    finally:
        with suppress(Failure):
            run(*ssh, shlex.join(commands.clean_up))


def _copy(lab: Lab, backup: Backup, *, prunes: bool) -> None:
    """Copies new backups to backup.to, including those that were made while it was unreachable."""
    notes.write("backup", {**last(), "is_copied": False})
    if backup["to"]:
        try:
            with backup_store.remote(backup["to"], lab["zone"]) as remote:
                _copy_newer(backup_store.local(), remote)
                if prunes:
                    remote.prune(backup["keep"])
        except (Failure, OSError) as error:
            raise Failure(
                f"The backup was not copied to {backup['to']}: {error}\n"
                f"Check backup.to, and that {backup['source']} may write there."
            ) from None
    notes.write("backup", {**last(), "is_copied": bool(backup["to"]), "error": None})


def _copy_newer(local: BackupStore, remote: BackupStore) -> None:
    own, copies = local.names(), remote.names()
    # Old backups would count as the newest there, and displace those of the other helper.
    others = set(copies) - set(own) if peer.config() else ()
    for name in newer_than_copies(own, copies):
        if name < max(others, default=""):
            continue
        try:
            snapshots.verify(local.folder / name / snapshots.ARCHIVE)
        except (snapshots.Damaged, OSError) as error:
            if name == last()["name"]:
                raise Failure(f"{name} is damaged: {error}") from None
            say(f"note: the backup {name} is damaged, and is not copied: {error}")
        else:
            remote.copy(name, local)
