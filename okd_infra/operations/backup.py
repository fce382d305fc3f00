"""Writes backups to a folder on the workstation, and lists the scheduled ones."""

import json
from contextlib import ExitStack
from pathlib import Path

from okd_infra.errors import UserError, counted
from okd_infra.onhelper import paths, protocol, snapshots
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.private_files import dated, private_file, private_folder
from okd_infra.remote import backup_guard, backups, ssh
from okd_infra.render import facts

_BACKUP_FILES = {snapshots.ARCHIVE, "kubeconfig", "kubeadmin-password"}


def back_up(deployment: Deployment, out: Path | None = None, *, volumes: bool = False) -> None:
    access, credentials = deployment.require_helper(), deployment.credentials()
    if volumes and not access.plan.settings.finish.nfs:
        raise UserError("the helper has no volumes, as finish.nfs is off\n  leave --volumes out")
    if volumes and (first := access.plan.helpers[0]) in access.absent_helpers():
        raise UserError(
            f"{first.name} holds the volumes, and does not answer\n"
            "  leave --volumes out, or start it with okd-infra start"
        )
    out = out or _default_folder(deployment)
    with private_folder(out):
        for name, text in snapshots.credentials(credentials).items():
            with private_file(out / name) as file:
                file.write(text.encode())
        with private_file(out / snapshots.ARCHIVE) as file:
            node = backups.fetch_etcd(access, file)
    if volumes:  # outside private_folder, so that the etcd backup is kept if this fails
        with private_file(out / "volumes.tar") as file:
            backups.fetch_volumes(access, file)
    print(f"Wrote {out}, with etcd from {node.name}. Every file in it is a secret.")


def ensure_scheduled_backup(deployment: Deployment, version: str) -> None:
    """Makes a backup on the helper, unless its last one is of `version`. Nothing is pruned."""
    access = deployment.require_helper()
    if backup := facts.backup(access.plan):
        request = protocol.EnsureBackup(lab=facts.lab(access.plan), backup=backup, version=version)
        with access.shell() as shell:
            shell.follow(protocol.ENSURE_BACKUP, request)


def download_scheduled(deployment: Deployment, out: Path | None = None) -> None:
    """Downloads every backup on the helpers' disks. After that, their VMs may be deleted."""
    access, out = deployment.require_helper(), out or _default_folder(deployment)
    with ExitStack() as cleanup:
        shells = [cleanup.enter_context(access.shell(h)) for h in backups.answering_helpers(access)]
        by_shell = {shell: backup_guard.files_on_helper(shell) for shell in shells}
        if not (count := sum(map(len, by_shell.values()))):
            raise UserError("the helper has no backups\n  leave --scheduled out to make a new one")
        with private_folder(out):
            for shell, on_helper in by_shell.items():
                for name, files in on_helper.items():
                    _download(shell, name, files, out / name)
        for shell, on_helper in by_shell.items():
            markers = [str(paths.BACKUPS / name / paths.BACKUP_DOWNLOADED) for name in on_helper]
            shell.run(["sudo", "-n", "xargs", "-0r", "touch"], stdin="\0".join(markers))
    print(f"Wrote {counted(count, 'backup')} to {out}. Every file in it is a secret.")


def list_scheduled(deployment: Deployment, *, as_json: bool = False) -> None:
    scheduled = backups.Scheduled.find(deployment.require_helper())
    own, others, error = scheduled.oldest_first, scheduled.of_other_clusters, scheduled.error
    found = {name: scheduled.places(name) for name in others + own}
    if as_json:
        entries = [
            {"name": name, "places": where, "isOfThisCluster": name not in others}
            for name, where in found.items()
        ]
        print(json.dumps({"backups": entries, "error": error}, indent=2))
    else:
        for name, where in found.items():
            whose = "  (of another cluster)" if name in others else ""
            print(f"{name}  {', '.join(where)}{whose}")
    if error:
        raise UserError(f"the copies in backup.to cannot be listed: {error}")
    if not (own or as_json):
        print("The helper has made no backup of this cluster. To schedule some, set backup.")


def _default_folder(deployment: Deployment) -> Path:
    return Path(dated(f"okd-backup-{deployment.access.plan.settings.cluster.name}"))


def _download(shell: ssh.Shell, name: str, files: set[str], folder: Path) -> None:
    with private_folder(folder):
        for file in files & _BACKUP_FILES:
            with private_file(folder / file) as copy:
                shell.run(["sudo", "-n", "cat", str(paths.BACKUPS / name / file)], into=copy)
    try:
        snapshots.verify(folder / snapshots.ARCHIVE)
    except snapshots.Damaged as error:  # the other backups must still be saved
        print(f"note: {name} is damaged, and cannot be restored: {error}")
