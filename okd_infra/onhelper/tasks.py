"""Runs the tasks of a phase in order, and skips those that are done."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .protocol import JournalEntries


@dataclass(frozen=True)
class Task:
    """One piece of work. Running it twice does no harm."""

    name: str
    act: Callable[[], object]
    # The task is skipped once it has succeeded with these inputs. With None it always runs.
    inputs: object = None
    reopens: Sequence[str] = ()  # later tasks that must run again after this one


class Journal:
    """Records the inputs with which each task of a phase last succeeded, so that it is skipped.

    So an edit succeeds while the cluster is down, if it changes no task that needs the cluster. A
    task is recorded as not done before it starts. It therefore runs again after a failure, also
    when the user has reverted the edit that made it run.
    """

    def __init__(
        self,
        entries: JournalEntries,
        save: Callable[[JournalEntries], object] = lambda _: None,
    ) -> None:
        self.entries, self._save = dict(entries), save

    def result_of(self, name: str) -> Any:
        """What that task returned when it last succeeded, or None."""
        return self.entries[name]["result"] if name in self.entries else None

    def run(self, tasks: Sequence[Task]) -> None:
        names = {task.name for task in tasks}
        self._update({name: entry for name, entry in self.entries.items() if name in names})
        for task in tasks:
            digest = None if task.inputs is None else _digest(task.inputs)
            if digest and task.name in self.entries and self.entries[task.name]["done"] == digest:
                continue
            print(task.name, file=sys.stderr, flush=True)
            self._mark_as_not_done(task.name, *task.reopens)
            result = task.act()
            self._update({**self.entries, task.name: {"done": digest, "result": result}})

    def _mark_as_not_done(self, *names: str) -> None:
        entries = dict(self.entries)
        for name in entries.keys() & set(names):
            entries[name] = {"done": None, "result": entries[name]["result"]}
        self._update(entries)

    def _update(self, entries: JournalEntries) -> None:
        if entries != self.entries:
            self._save(entries)
            self.entries = entries


def _digest(inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()
