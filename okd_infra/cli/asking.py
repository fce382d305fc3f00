"""Says what a verb is about to change, and gets the user's consent where something can be lost."""

from collections.abc import Sequence
from dataclasses import dataclass

from okd_infra.errors import UserError


class DryRunEnded(Exception):
    """The verb has said what it would change, and has changed nothing."""


@dataclass(frozen=True)
class Consent:
    is_given: bool = False  # by --yes
    is_dry_run: bool = False

    def announce(self, changes: Sequence[str]) -> None:
        """Comes before a verb's first change. A dry run ends here."""
        for change in changes:
            print(change)
        if self.is_dry_run:
            raise DryRunEnded

    def ask(self, changes: Sequence[str]) -> None:
        """Likewise, for a verb that deletes something or cannot be undone."""
        self.announce(changes)
        if not self.is_given and answer("Go on? [y/N] ", "--yes").lower() not in ("y", "yes"):
            raise UserError("nothing was changed")


def answer(question: str, option: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise UserError(f"\nnobody answered, so nothing was changed\n  add {option}") from None
