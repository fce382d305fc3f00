"""Scheduled etcd backups."""

from __future__ import annotations

from typing import TypedDict

from .base import Lab, Verb


class Backup(TypedDict):
    keep: int
    to: str | None
    source: str  # the helper's address
    has_proxy: bool


class BackUp(TypedDict):
    lab: Lab
    backup: Backup


class LastBackup(TypedDict):
    name: str | None  # of the last good one
    made_at: float | None
    is_copied: bool
    error: str | None  # of an attempt since


class Shelves(TypedDict):
    zone: str
    to: str | None


class Shelved(TypedDict):
    on_helper: list[str]
    copies: list[str]
    error: str | None  # why the copies cannot be listed


class Retrieve(Shelves):
    name: str


BACK_UP = Verb[BackUp, None]("back-up", "unattended")
SHELVED = Verb[Shelves, Shelved]("shelved", "unattended")
RETRIEVE = Verb[Retrieve, None]("retrieve", "unattended")
