"""The phase CONFIGURE, and what the helper keeps for the other two."""

from __future__ import annotations

from typing import Any, TypedDict

from .base import About, Identity, Look, Verb
from .draining import Vacate
from .helper import Files, Recall, Setup


class Configure(TypedDict):
    attempt: str  # a new one makes every task run
    packages: Setup
    # These two only for the first helper of a Cluster.
    credentials: Recall | None
    drains: Vacate | None
    files: Files


class JournalEntry(TypedDict):
    done: str | None  # the digest of the task's inputs; None while it has not succeeded with any
    result: Any


JournalEntries = dict[str, JournalEntry]  # by the task's name


class PhaseJournal(TypedDict):
    phase: str
    entries: JournalEntries


class Summary(TypedDict):
    identity: Identity
    about: About | None  # None if the cluster has never answered this helper
    finished: dict[str, str]


CONFIGURE = Verb[Configure, None]("configure", is_job=True, must_end=True)
LOAD_JOURNAL = Verb[str, JournalEntries]("load-journal", "journal")
SAVE_JOURNAL = Verb[PhaseJournal, None]("save-journal", "journal")
SUMMARY = Verb[Look, Summary]("summary")
