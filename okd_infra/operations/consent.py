"""Says what a command is about to change, and asks the user first if something can be lost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from okd_infra.errors import UserError, quoted
from okd_infra.state.change_list import Change, format_change


class DryRunEnded(Exception):
    """The command has said what it would change, and has changed nothing."""


@dataclass(frozen=True)
class Consent:
    is_given: bool = False  # by --yes
    is_dry_run: bool = False
    # Called once the command has permission to make changes.
    on_granted: Callable[[], None] = lambda: None
    # Raises if another operation has taken the lock. Call it after a long wait, before deleting.
    recheck: Callable[[], None] = lambda: None

    def announce(self, changes: Sequence[Change | str]) -> None:
        """Prints the changes, for a command that needs no confirmation. A dry run ends here."""
        self._show(changes)
        self.on_granted()

    def ask(self, changes: Sequence[Change | str]) -> None:
        """Prints the changes and asks, for a command that deletes or cannot be undone."""
        self._show(changes)
        if not self.is_given and _prompt("Go on? [y/N] ", "--yes").lower() not in ("y", "yes"):
            raise UserError("nothing was changed")
        self.on_granted()

    def ask_for_name(self, changes: Sequence[Change | str], name: str, typed: str | None) -> None:
        """Prints the changes and asks for the cluster's name. A wrong name fails despite --yes."""
        self._show(changes)
        if typed is None and not self.is_given:
            typed = _prompt("Type the cluster's name to go on: ", f"--confirm {name}, or --yes")
        if typed is not None and typed.lower() != name:
            raise UserError(
                f"the cluster is named {name}, not {quoted(typed)}; nothing was changed"
            )
        self.on_granted()

    def _show(self, changes: Sequence[Change | str]) -> None:
        for change in changes:
            lines = [change] if isinstance(change, str) else format_change(change, is_whole=True)
            print(*lines, sep="\n")
        if self.is_dry_run:
            raise DryRunEnded


def _prompt(question: str, option: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise UserError(f"\nnobody answered, so nothing was changed\n  add {option}") from None
