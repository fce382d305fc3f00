"""The calls for scheduled etcd backups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from .base import Lab, Rpc


class Backup(TypedDict):
    keep: int
    to: str | None
    source: str  # the helpers' addresses, with a comma between them
    has_proxy: bool


class BackUp(TypedDict):
    lab: Lab
    backup: Backup


class Period(TypedDict, total=False):  # not in a timer that 0.2.0 wrote
    period_seconds: int
    offset_seconds: int  # of the periods, from the start of 1970 in local time


class ScheduledBackUp(BackUp, Period):
    pass


class EnsureBackup(BackUp):
    version: str


class BackupVersion(TypedDict, total=False):  # 0.2.0 did not record it
    version: str


class LastBackup(BackupVersion):
    name: str | None  # of the last successful backup
    made_at: float | None
    is_copied: bool
    error: str | None  # of a later attempt


class BackupStores(TypedDict):
    zone: str
    to: str | None


class BackupList(TypedDict):
    on_helper: list[str]  # oldest first
    copies: list[str]  # on the NFS server, oldest first
    others_on_helper: list[str]  # this and the next: backups of other clusters
    other_copies: list[str]
    error: str | None  # why the copies cannot be listed


class Retrieve(BackupStores):
    name: str


class Retrieved(TypedDict):
    folder: str


def newer_than_copies(on_helper: Sequence[str], copies: Sequence[str]) -> list[str]:
    """The helper's backups that are newer than the last copied backup."""
    copied = [index for index, name in enumerate(on_helper) if name in copies]
    return list(on_helper[max(copied, default=-1) + 1 :])


BACK_UP = Rpc[ScheduledBackUp, None]("back-up", "backups")
ENSURE_BACKUP = Rpc[EnsureBackup, None]("ensure-backup", "backups", is_job=True)
LIST_BACKUPS = Rpc[BackupStores, BackupList]("shelved", "backups")
RETRIEVE = Rpc[Retrieve, Retrieved]("retrieve", "backups")
