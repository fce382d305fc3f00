"""Stores which worker pools have deleteData set, as of the last update.

A node's pre-delete hook runs with the inputs that an earlier update saved, so it reads this file.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from .. import paths
from .system import read_stored, write_json

FORMAT = 1
_FILE = paths.HOME / "consent.json"


@dataclass
class Consent:
    format: int = FORMAT
    delete_data: dict[str, bool] = field(default_factory=dict)  # by pool
    planned: list[str] | None = None  # the planned nodes; None until an update has saved them

    def is_given_for(self, pool: str | None) -> bool:
        return self.delete_data.get(pool or "", False)

    def has_left_the_plan(self, node: str) -> bool:
        return self.planned is not None and node not in self.planned


def load() -> Consent:
    return Consent(**read_stored(_FILE, FORMAT))


def update(delete_data: dict[str, bool], planned: list[str]) -> None:
    """Saves the current settings. A pool that has left the stack file keeps its last value."""
    before = load()
    current = Consent(delete_data={**before.delete_data, **delete_data}, planned=planned)
    if current != before:
        write_json(_FILE, asdict(current))
