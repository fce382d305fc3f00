"""The call for the phase CONFIGURE, and the calls that store the other phases' journals."""

from __future__ import annotations

from typing import Any, TypedDict

from .base import ClusterCredentials, ClusterInfo, LabRequest, Rpc
from .draining import DrainRemoved
from .helper import Files, Setup, StoreCredentials


class Configure(TypedDict):
    attempt: str  # a new value makes every task run again
    packages: Setup
    # Only the first helper of a Cluster gets the next two fields.
    credentials: StoreCredentials | None
    drains: DrainRemoved | None
    files: Files


class JournalEntry(TypedDict):
    done: str | None  # the digest of the task's inputs; None until the task succeeds
    result: Any


JournalEntries = dict[str, JournalEntry]  # by the task's name


class PhaseJournal(TypedDict):
    phase: str
    entries: JournalEntries


class Summary(TypedDict):
    identity: ClusterCredentials
    about: ClusterInfo | None  # None if the cluster has never answered this helper
    finished: dict[str, str]


CONFIGURE = Rpc[Configure, None]("configure", is_job=True, must_finish=True)
LOAD_JOURNAL = Rpc[str, JournalEntries]("load-journal", "journal")
SAVE_JOURNAL = Rpc[PhaseJournal, None]("save-journal", "journal")
SUMMARY = Rpc[LabRequest, Summary]("summary")
