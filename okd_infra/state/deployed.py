"""The settings for an update that a verb runs, in place of the stack file's and the program's.

So a verb applies no edit that waits, and an edit that is wrong blocks no recovery.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from okd_infra.plan import History, Plan
from okd_infra.state.resolve import StoredPlan, resolve


@dataclass(frozen=True)
class Deployed:
    component: str
    from_program: Sequence[str]
    settings: dict[str, Any] = field(repr=False)
    # A later update did not end. The machines that it made, at these addresses, are kept.
    begun: StoredPlan | None = field(repr=False)
    addresses: Sequence[str]
    secrets: dict[str, str] = field(repr=False)  # only those that reach the lab and the registries
    # What each step last applied, if that holds other secrets or the user's folders.
    requests: dict[str, Any] = field(repr=False)

    def plan(self, history: History) -> Plan:
        return resolve(StoredPlan(self.settings, history), self.begun, self.addresses)

    def text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> "Deployed":
        saved = json.loads(text)
        return cls(**saved | {"begun": saved["begun"] and StoredPlan.parse(saved["begun"])})
