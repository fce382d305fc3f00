"""Downloads a backup to the workstation: a new one, or one that the helper's timer has made."""

import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass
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
    """Writes a tar archive of the first helper's NFS volumes."""
    options = "--numeric-owner", "--sparse", "--warning=no-file-changed"
    with access.shell(access.plan.helpers[0]) as shell:
        words = ["sudo", "-n", "tar", *options, "-C", str(paths.VOLUMES), "-cf", "-", "."]
        shell.run(words, into=archive, tolerates=1)  # 1: a running pod changed a file meanwhile


def stores(plan: Plan) -> protocol.BackupStores:
    settings = plan.settings.backup
    return protocol.BackupStores(zone=plan.zone, to=settings.to if settings else None)


def answering_helpers(access: Access) -> list[Machine]:
    """Lists the helpers to ask for backups, and warns of one that is down."""
    absent = access.absent_helpers()
    if not (answering := [helper for helper in access.plan.helpers if helper not in absent]):
        return absent  # the first login says what is wrong
    for helper in absent:
        print(f"warning: {helper.name} does not answer, and may have others", file=sys.stderr)
    return answering


@dataclass(frozen=True)
class Scheduled:
    """The scheduled backups, on the helpers that answer and in backup.to."""

    listings: dict[Machine, protocol.BackupList]
    has_two_helpers: bool

    @classmethod
    def find(cls, access: Access) -> "Scheduled":
        listings = {}
        for helper in answering_helpers(access):
            with access.shell(helper) as shell:
                listings[helper] = shell.call(protocol.LIST_BACKUPS, stores(access.plan))
        return cls(listings, len(access.plan.helpers) > 1)

    @property
    def reader(self) -> Machine:
        """A helper that can read backup.to, if one can."""
        return min(self.listings, key=lambda helper: bool(self.listings[helper]["error"]))

    @property
    def error(self) -> str | None:
        """Why the copies in backup.to cannot be listed."""
        return self.listings[self.reader]["error"]

    @property
    def oldest_first(self) -> list[str]:
        """This cluster's backups. One helper's are in the stores' order, whatever its clock said.

        Between two helpers, only the times in the names can tell.
        """
        if not self.has_two_helpers:
            return _oldest_first(self.listings[self.reader])
        lists = (each["on_helper"] + each["copies"] for each in self.listings.values())
        return sorted({name for names in lists for name in names})

    @property
    def of_other_clusters(self) -> list[str]:
        lists = (each["others_on_helper"] + each["other_copies"] for each in self.listings.values())
        return sorted({name for names in lists for name in names})

    def holders(self, name: str) -> list[Machine]:
        """The helpers that have this backup on their disk."""
        listings = self.listings.items()
        return [h for h, each in listings if name in each["on_helper"] + each["others_on_helper"]]

    def places(self, name: str) -> list[str]:
        listing, places = self.listings[self.reader], [each.name for each in self.holders(name)]
        is_copied = name in listing["copies"] + listing["other_copies"]
        return [*places, "backup.to"] if is_copied else places


def _oldest_first(listing: protocol.BackupList) -> list[str]:
    newer = protocol.newer_than_copies(listing["on_helper"], listing["copies"])
    known = [*listing["copies"], *newer]
    return [name for name in listing["on_helper"] if name not in known] + known


def fetch_scheduled(access: Access, name: str, archive: IO[bytes]) -> str:
    """Writes a scheduled backup's etcd archive, and returns the name that `name` stands for."""
    found = Scheduled.find(access)
    names = found.oldest_first
    if name in found.of_other_clusters:
        raise UserError(
            f"{name} is of another cluster\n"
            "  use one that was made since this cluster was installed"
        )
    if found.error and not found.holders(name):  # backup.to may hold a newer backup
        raise UserError(
            f"the copies in backup.to cannot be listed: {found.error}\n"
            f"  fix that, or name one on the helper: {', '.join(names) or 'none'}"
        )
    name = names[-1] if name == LATEST and names else name
    if name not in names:
        fix = "name a folder that okd-infra backup wrote"
        if names:
            fix += f", {LATEST}, or one of: {', '.join(names[-10:])}"
        raise UserError(f"there is no backup {quoted(name)}\n  {fix}")
    holders = found.holders(name)
    with access.shell(holders[0] if holders else found.reader) as shell:
        temporary_folder = None
        if not holders:
            request = protocol.Retrieve(**stores(access.plan), name=name)
            temporary_folder = shell.call(protocol.RETRIEVE, request)["folder"]
        file = f"{temporary_folder or paths.BACKUPS}/{name}/{snapshots.ARCHIVE}"
        shell.run(["sudo", "-n", "cat", file], into=archive)
        if temporary_folder:
            shell.run(["sudo", "-n", "rm", "-rf", temporary_folder])
    return name
