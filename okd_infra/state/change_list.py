"""One entry of the list of changes, and how that list is printed."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from okd_infra.errors import counted

HIDDEN = "(hidden)"
_WIDTH = 76  # Pulumi indents a diagnostic by 4
_MOST_CHANGES = 30
_MOST_EFFECTS = 10
_MOST_NAMES = 5


class Impact(IntEnum):
    """The worst effect of a change, in ascending order of severity."""

    UNKNOWN = 0  # not a change, but something that cannot be compared
    NONE = 1
    NOT_APPLIED = 2
    RESTART = 3
    DRAIN = 4
    DELETION = 5
    REBOOT = 6
    DATA_LOSS = 7
    REFUSED = 8

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Change:
    setting: str  # or whatever else changes, such as a DNS record or a VM
    old: str | None = None  # None if it is new
    new: str | None = None  # None if it is removed
    effects: tuple[str, ...] = ()  # sentences
    impact: Impact = Impact.NONE
    machines: tuple[str, ...] = ()  # all that it affects; `effects` may name only a few
    is_consequence: bool = False  # it follows from other entries, and is not itself an edit

    def as_json(self) -> dict[str, object]:
        return {
            "setting": self.setting,
            "old": self.old,
            "new": self.new,
            "impact": self.impact.label,
            "effects": list(self.effects),
            "machines": list(self.machines),
        }


def format_changes(changes: Sequence[Change], *, is_whole: bool = False) -> str:
    """Formats the list. Unless `is_whole`, a long list is cut to its most severe changes."""
    if not changes:
        return "No changes."
    number = sum(change.impact != Impact.UNKNOWN for change in changes)
    heading = counted(number, "change") if number else "No known changes"
    shown = list(changes)
    if not is_whole:
        shown = sorted(changes, key=lambda change: -change.impact)[:_MOST_CHANGES]
    lines = [f"{heading}:"]
    for change in shown:
        lines += format_change(change, is_whole=is_whole)
    if rest := len(changes) - len(shown):
        lines.append(f"... and {rest} more. To see all, run: okd-infra diff")
    return "\n".join(lines)


def format_change(change: Change, *, is_whole: bool = False) -> Iterator[str]:
    yield from _wrapped(_headline(change), "", "  ")
    effects = change.effects if is_whole else change.effects[:_MOST_EFFECTS]
    for effect in effects:
        yield from _wrapped(effect, "    ", "    ")
    if rest := len(change.effects) - len(effects):
        yield f"    ... and {rest} more. To see all, run: okd-infra diff"


def _headline(change: Change) -> str:
    if change.old is None and change.new is None:
        text = f"* {change.setting}"
    elif change.old is None:
        text = f"+ {change.setting}: {change.new}"
    elif change.new is None:
        text = f"- {change.setting}: {change.old}"
    elif change.old == change.new:  # the difference is in a secret or in a file
        text = f"~ {change.setting}: changed"
    else:
        text = f"~ {change.setting}: {change.old} -> {change.new}"
    return f"{text}  [{change.impact.label}]" if change.impact > Impact.NONE else text


def _wrapped(text: str, indent: str, later_indent: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=later_indent, break_on_hyphens=False
    )


def enumerated(names: Iterable[str]) -> str:
    """Joins names for a sentence: `a, b and c`, or the first few and the number of the others."""
    items = list(names)
    if len(items) > _MOST_NAMES:
        shown = _MOST_NAMES - 1
        items = [*items[:shown], f"{len(items) - shown} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
