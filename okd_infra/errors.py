"""The errors that a user can fix, and how they are printed."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

NAMESPACE = "okd-infra"
_LONGEST_QUOTE = 120

Location = tuple[int | str, ...]


@dataclass(frozen=True)
class Problem:
    key: str
    message: str
    fix: str
    is_warning: bool = False
    line: int | None = None
    # Other keys that the finding rests on. If one is itself wrong, the finding is an echo.
    rests_on: tuple[str, ...] = ()
    file: str = ""  # that of the line, unless it is the stack file

    def __str__(self) -> str:
        label = "warning: " if self.is_warning else ""
        key = f"{self.key}: " if self.key else ""
        file = f"{self.file}, " if self.file else ""
        line = f" ({file}line {self.line})" if self.line else ""
        return f"  {label}{key}{self.message}{line}\n    {self.fix}"


class UserError(Exception):
    """Something that the user can fix. Its text is shown without a traceback."""


class ConfigError(UserError):
    def __init__(self, source: str, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(report(source, self.problems))


class Invalid(ValueError):
    """One value is wrong. Whoever catches this knows its key."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


def report(source: str, problems: Iterable[Problem]) -> str:
    ordered = sorted(problems, key=lambda problem: (problem.is_warning, problem.line or 0))
    warnings = sum(problem.is_warning for problem in ordered)
    counts = {"problem": len(ordered) - warnings, "warning": warnings}
    tally = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    return "\n".join([f"{source}: {tally or 'no problems'}", *map(str, ordered)])


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def quoted(value: object) -> str:
    """A user's value, fit for a message: on one line, short, and without what may be secret."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "PRIVATE KEY" in text or '"auths"' in text:
        return "a secret"
    login, _, rest = text.rpartition("@")
    if ":" in login:
        text = f"***@{rest}"
    text = re.sub(r"(![\w.-]{1,64}=|\?(?=[\w-]{1,64}=)).+", r"\1***", text, flags=re.S)  # tokens
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "..."
    return text if text.isprintable() and text and " " not in text else repr(text)


def dotted(location: Location) -> str:
    """The key by which messages name a place among the settings."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{quoted(part)}" for part in location)
    return "".join(parts).lstrip(".")


def set_command(*location: int | str, secret: bool = False) -> str:
    """The command that sets a setting. Without the namespace, it would set the project's key."""
    section, *parts = map(str, location)
    path = "".join(f".{p}" if re.fullmatch(r"[A-Za-z][\w-]*", p) else f'["{p}"]' for p in parts)
    flags = ["--secret"] if secret else []
    if parts:
        flags.append("--path")
    return shlex.join(["pulumi", "config", "set", *flags, f"{NAMESPACE}:{section}{path}"])


def lineage(key: str) -> Iterator[str]:
    """The key, then each section around it. In lower case, as pools may be typed in any."""
    key = key.lower()
    while key:
        yield key
        key = key[: max(key.rfind("."), key.rfind("["), 0)]


def located(problems: Iterable[Problem], lines: Mapping[str, int]) -> list[Problem]:
    """Each problem with its key's line, or that of the nearest section that the file has."""
    folded = {key.lower(): line for key, line in lines.items()}

    def line_of(key: str) -> int | None:
        return lines.get(key) or next(filter(None, map(folded.get, lineage(key))), None)

    return [replace(problem, line=problem.line or line_of(problem.key)) for problem in problems]
