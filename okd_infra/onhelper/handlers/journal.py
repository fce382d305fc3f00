"""Stores each phase's journal. Unlike Pulumi's state, it is also written when a phase fails."""

from __future__ import annotations

import json
from pathlib import Path

from .. import paths
from ..host.system import write_json
from ..protocol import LOAD_JOURNAL, SAVE_JOURNAL, JournalEntries, PhaseJournal
from ..tasks import Journal


def of_phase(phase: str) -> Journal:
    return Journal(load(phase), lambda entries: write_json(_file(phase), entries))


@LOAD_JOURNAL.handled_by
def load(phase: str) -> JournalEntries:
    return json.loads(_file(phase).read_text()) if _file(phase).exists() else {}


@SAVE_JOURNAL.handled_by
def save(journal: PhaseJournal) -> None:
    write_json(_file(journal["phase"]), journal["entries"])


def _file(phase: str) -> Path:
    return paths.HOME / "journal" / f"{phase}.json"
