"""Downloads a backup to the workstation: a new one, or one that the helper's timer has made."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import IO

from okd_infra.errors import UserError, quoted
from okd_infra.onhelper import paths, protocol, snapshots
from okd_infra.plan import Machine, Plan
from okd_infra.remote.access import Access

LATEST = "latest"


def fetch_etcd(access: Access, archive: IO[bytes]) -> Machine:
    """Writes a new etcd backup from the first node that can make one, and returns that node."""
    folder, errors = f"/home/core/backup-{secrets.token_hex(4)}", []
    commands = snapshots.commands(folder, has_proxy=bool(access.plan.settings.cluster.proxy))
    with access.shell() as shell:
        for node in access.plan.control_plane:
            try:
                shell.run(commands.save, node=node)
                archive.seek(0)
                archive.truncate()
                shell.run(commands.pack, node=node, into=archive)
                snapshots.verify(Path(archive.name))
                return node
            except (UserError, snapshots.Damaged) as error:
                errors.append(f"{node.name}: {error}")
            finally:
                with suppress(UserError):
                    shell.run(commands.clean_up, node=node)
    raise UserError("\n".join(["no control-plane node could back up etcd", *errors]))


def fetch_volumes(access: Access, archive: IO[bytes]) -> None:
    """Writes a tar archive of the helper's NFS volumes."""
    options = "--numeric-owner", "--sparse", "--warning=no-file-changed"
    with access.shell() as shell:
        words = ["sudo", "-n", "tar", *options, "-C", str(paths.VOLUMES), "-cf", "-", "."]
        shell.run(words, into=archive, tolerates=1)  # 1: a running pod changed a file meanwhile


def stores(plan: Plan) -> protocol.BackupStores:
    settings = plan.settings.backup
    return protocol.BackupStores(zone=plan.zone, to=settings.to if settings else None)


def list_scheduled(access: Access) -> protocol.BackupList:
    with access.shell() as shell:
        return shell.call(protocol.LIST_BACKUPS, stores(access.plan))


def oldest_first(listing: protocol.BackupList) -> list[str]:
    """Lists this cluster's backups in both stores, in the stores' own order and not by time."""
    newer = protocol.newer_than_copies(listing["on_helper"], listing["copies"])
    known = [*listing["copies"], *newer]
    return [name for name in listing["on_helper"] if name not in known] + known


def of_other_clusters(listing: protocol.BackupList) -> list[str]:
    return sorted({*listing["others_on_helper"], *listing["other_copies"]})


def fetch_scheduled(access: Access, name: str, archive: IO[bytes]) -> str:
    """Writes a scheduled backup's etcd archive, and returns the name that `name` stands for."""
    listing = list_scheduled(access)
    names = oldest_first(listing)
    if name in of_other_clusters(listing):
        raise UserError(
            f"{name} is of another cluster\n"
            "  use one that was made since this cluster was installed"
        )
    if listing["error"] and name not in listing["on_helper"]:  # backup.to may hold a newer backup
        raise UserError(
            f"the copies in backup.to cannot be listed: {listing['error']}\n"
            f"  fix that, or name one on the helper: {', '.join(listing['on_helper']) or 'none'}"
        )
    name = names[-1] if name == LATEST and names else name
    if name not in names:
        fix = "name a folder that okd-infra backup wrote"
        if names:
            fix += f", {LATEST}, or one of: {', '.join(names[-10:])}"
        raise UserError(f"there is no backup {quoted(name)}\n  {fix}")
    with access.shell() as shell:
        temporary_folder = None
        if name not in listing["on_helper"]:
            request = protocol.Retrieve(**stores(access.plan), name=name)
            temporary_folder = shell.call(protocol.RETRIEVE, request)["folder"]
        file = f"{temporary_folder or paths.BACKUPS}/{name}/{snapshots.ARCHIVE}"
        shell.run(["sudo", "-n", "cat", file], into=archive)
        if temporary_folder:
            shell.run(["sudo", "-n", "rm", "-rf", temporary_folder])
    return name
