"""Writes backups to a folder on the workstation, and lists the scheduled ones."""

from pathlib import Path

from okd_infra.errors import UserError, counted
from okd_infra.onhelper import paths, protocol, snapshots
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.private_files import dated, private_file, private_folder
from okd_infra.remote import backup_guard, backups, ssh
from okd_infra.render import facts

_BACKUP_FILES = {snapshots.ARCHIVE, "kubeconfig", "kubeadmin-password"}


def back_up(deployment: Deployment, out: Path | None = None, *, volumes: bool = False) -> None:
    access, identity = deployment.reached(), deployment.identity()
    if volumes and not access.plan.settings.finish.nfs:
        raise UserError("the helper has no volumes, as finish.nfs is off\n  leave --volumes out")
    out = out or _default_folder(deployment)
    with private_folder(out):
        for name, text in snapshots.credentials(identity).items():
            with private_file(out / name) as file:
                file.write(text.encode())
        with private_file(out / snapshots.ARCHIVE) as file:
            node = backups.fetch_etcd(access, file)
    if volumes:  # should this fail, the etcd backup is still worth having
        with private_file(out / "volumes.tar") as file:
            backups.fetch_volumes(access, file)
    print(f"Wrote {out}, with etcd from {node.name}. Every file in it is a secret.")


def ensure_scheduled_backup(deployment: Deployment, version: str) -> None:
    """Has the helper make a backup now, unless its last one is of `version`. Nothing is pruned."""
    access = deployment.reached()
    if backup := facts.backup(access.plan):
        request = protocol.EnsureBackup(lab=facts.lab(access.plan), backup=backup, version=version)
        with access.shell() as shell:
            shell.follow(protocol.ENSURE_BACKUP, request)


def download_scheduled(deployment: Deployment, out: Path | None = None) -> None:
    """Copies every backup on the helper's disk, after which the helper may get a new VM."""
    out = out or _default_folder(deployment)
    with deployment.reached().shell() as shell:
        if not (on_helper := backup_guard.files_on_helper(shell)):
            raise UserError("the helper has no backups\n  leave --scheduled out to make a new one")
        with private_folder(out):
            for name, files in on_helper.items():
                _download(shell, name, files, out / name)
        marks = [str(paths.BACKUPS / name / paths.BACKUP_DOWNLOADED) for name in on_helper]
        shell.run(["sudo", "-n", "xargs", "-0", "touch"], stdin="\0".join(marks))
    print(f"Wrote {counted(len(on_helper), 'backup')} to {out}. Every file in it is a secret.")


def list_scheduled(deployment: Deployment) -> None:
    found = backups.list_scheduled(deployment.reached())
    places = {
        "helper": [*found["on_helper"], *found["others_on_helper"]],
        "backup.to": [*found["copies"], *found.get("other_copies", ())],
    }
    own, others = backups.oldest_first(found), backups.of_other_clusters(found)
    for name in others + own:
        where = ", ".join(place for place, listed in places.items() if name in listed)
        print(f"{name}  {where}" + ("  (of another cluster)" if name in others else ""))
    if found["error"]:
        raise UserError(f"the copies in backup.to cannot be listed: {found['error']}")
    if not own:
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
    except snapshots.Damaged as error:  # it must not keep the others from being saved
        print(f"note: {name} is damaged, and cannot be restored: {error}")
