"""What the okd-infra command passes to the Pulumi program, when it runs an update itself."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from okd_infra.plan import History, Plan
from okd_infra.state.resolve import StoredPlan, resolve

# The program logs this line to show that it has received a NewRecord.
RECEIPT = "okd-infra saves its record of the cluster, and changes no resource"


@dataclass(frozen=True)
class Deployed:
    """The settings to apply, in place of those in the stack file and in the program.

    So a command applies no pending edit, and a mistake in the stack file blocks no recovery.
    """

    component: str
    from_program: Sequence[str]
    settings: dict[str, Any] = field(repr=False)
    # The plan of a later update that did not finish. Its machines at `addresses` are kept.
    begun: StoredPlan | None = field(repr=False)
    addresses: Sequence[str]
    secrets: dict[str, str] = field(repr=False)  # only the logins to the lab and the registries
    # The last applied requests that hold other secrets or the content of the user's folders.
    requests: dict[str, Any] = field(repr=False)
    absent: Sequence[str] = ()  # the helpers that are down, whose steps do not run

    def plan(self, history: History) -> Plan:
        return resolve(StoredPlan(self.settings, history), self.begun, self.addresses)

    def text(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class NewRecord:
    """A record for the program to export. The update does nothing else."""

    component: str
    record: str = field(repr=False)

    def text(self) -> str:
        return json.dumps(asdict(self))


def parse_handover(text: str) -> Deployed | NewRecord:
    saved = json.loads(text)
    if "record" in saved:
        return NewRecord(**saved)
    return Deployed(**saved | {"begun": saved["begun"] and StoredPlan.parse(saved["begun"])})
