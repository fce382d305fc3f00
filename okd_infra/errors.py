"""The errors that a user can fix, and how they are printed."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

NAMESPACE = "okd-infra"
_LONGEST_QUOTE = 120

Location = tuple[int | str, ...]


@dataclass(frozen=True)
class Problem:
    """An error or a warning about one setting, with advice on how to fix it."""

    key: str
    message: str
    fix: str
    is_warning: bool = False
    line: int | None = None
    # Other keys that this problem depends on. If one of them is invalid, this one is not reported.
    rests_on: tuple[str, ...] = ()
    file: str = ""  # the file that `line` is in; empty for the stack file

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
    """One value is wrong. The caller that catches this error adds the setting's key."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


def report(source: str, problems: Iterable[Problem]) -> str:
    """Formats the problems of one file: a summary line, then the errors, then the warnings."""
    ordered = sorted(problems, key=lambda problem: (problem.is_warning, problem.line or 0))
    warnings = sum(problem.is_warning for problem in ordered)
    counts = {"problem": len(ordered) - warnings, "warning": warnings}
    summary = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    return "\n".join([f"{source}: {summary or 'no problems'}", *map(str, ordered)])


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    close = get_close_matches(name, list(known), n=1)
    return f"did you mean {close[0]}?" if close else None


def quoted(value: object) -> str:
    """Formats a user's value for a message: on one line, short, and with secrets masked."""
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
    """Formats a setting's location as the key that messages show, such as `dns.servers[0]`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{quoted(part)}" for part in location)
    return "".join(parts).lstrip(".")


def set_command(*location: int | str, secret: bool = False) -> str:
    """Returns the command that sets a setting. Without our namespace, Pulumi uses the project's."""
    section, *parts = map(str, location)
    path = "".join(f".{p}" if re.fullmatch(r"[A-Za-z][\w-]*", p) else f'["{p}"]' for p in parts)
    flags = ["--secret"] if secret else []
    if parts:
        flags.append("--path")
    return shlex.join(["pulumi", "config", "set", *flags, f"{NAMESPACE}:{section}{path}"])


def lineage(key: str) -> Iterator[str]:
    """Yields the key and then its parent sections, in lower case, since pool names ignore case."""
    key = key.lower()
    while key:
        yield key
        key = key[: max(key.rfind("."), key.rfind("["), 0)]


def located(problems: Iterable[Problem], lines: Mapping[str, int]) -> list[Problem]:
    """Adds to each problem the line of its key, or of the nearest parent section in the file."""
    lower_case_lines = {key.lower(): line for key, line in lines.items()}

    def line_of(key: str) -> int | None:
        return lines.get(key) or next(filter(None, map(lower_case_lines.get, lineage(key))), None)

    return [replace(problem, line=problem.line or line_of(problem.key)) for problem in problems]
