"""The calls that let the second helper stand in for the first."""

from __future__ import annotations

from typing import TypedDict

from .backups import Backup
from .base import Lab, LabRequest, Rpc


class Heartbeat(TypedDict):
    lab: Lab
    is_first: bool
    peer_address: str


class StandbyState(TypedDict):
    lab: Lab
    files: dict[str, str]  # by their path in the helper's home; they hold secrets
    backup: Backup | None


class StandbyReadiness(TypedDict):
    copy_error: str | None  # why this helper cannot write to backup.to


HEARTBEAT = Rpc[Heartbeat, None]("heartbeat")
EXPORT_STATE = Rpc[LabRequest, dict[str, str]]("export-state", "standby")
IMPORT_STATE = Rpc[StandbyState, StandbyReadiness]("import-state", "standby")
