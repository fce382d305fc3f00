"""Reads one of Pulumi's YAML files as Pulumi does, and keeps the line of each value.

Pulumi's YAML library types scalars by other rules than PyYAML does: `yes` and `52:54:00:12:34:56`
stay text, and `1e3` is a number. So PyYAML only parses the syntax, and this module applies Pulumi's
types.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from okd_infra.config.values import ENCRYPTED
from okd_infra.errors import ConfigError, Location, Problem, quoted

MOST_BYTES = 1024**2
MOST_VALUES = 100_000
DEEPEST_NESTING = 20

_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge)")
_WORDS = {
    spelling: meaning
    for word, meaning in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]*|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Pulumi rewrites a date, and fails on the others.
_MANGLED = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ].*)?|[-+]?(\.(?i:inf|nan)|[0-9]{19,})")


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    DEFAULT_SCALAR_TAG = "?"  # to tell an explicit !!str tag from no tag


@dataclass
class YamlFile:
    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)
    # Values that Pulumi does not read as they are written. These problems have no key yet.
    notation_problems: dict[Location, Problem] = field(default_factory=dict)
    unquoted: dict[Location, str] = field(default_factory=dict)  # each plain scalar's spelling
    # The top-level keys that hold an anchor to which an alias refers.
    anchor_keys: set[str] = field(default_factory=set)

    def get(self, *location: str | int) -> Any:
        value: Any = self.values
        for part in location:
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def mapping(self, *location: str | int) -> dict[str, Any]:
        return value if isinstance(value := self.get(*location), dict) else {}


class _Unreadable(Exception):
    def __init__(self, message: str, fix: str, mark: Any = None, key: str = "") -> None:
        self.problem = Problem(key, message, fix, line=mark.line + 1 if mark else None)


def read_yaml(path: Path) -> YamlFile:
    """Reads a YAML file. One that does not exist is empty, as it is for Pulumi."""
    try:
        content = _content_of(path)
        return _Reader(path).read(*_parse(content))
    except _Unreadable as error:
        raise ConfigError(str(path), [error.problem]) from None


def walk(value: Any, at: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Yields the value and each value within it, with its location."""
    yield at, value
    if isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(item, (*at, part))


def _content_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise _Unreadable(f"cannot be read: {error.strerror}", "name a readable file") from None
    if len(content) > MOST_BYTES:
        raise _Unreadable("is larger than the limit of 1 MiB", "use count instead of listing nodes")
    return content


def _parse(content: bytes) -> tuple[yaml.Node | None, set[int]]:
    """Returns the root node, and the offsets of the anchors that an alias refers to."""
    try:
        anchors = _check_events(yaml.parse(content, _Loader))
        return next(iter(yaml.compose_all(content, _Loader)), None), anchors
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise _Unreadable(f"is not UTF-8 text, at line {line}", "save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        message = f"is not valid YAML: {error.problem}"
        raise _Unreadable(message, _likely_fix(content, mark), mark) from None


def _check_events(events: Iterator[Any]) -> set[int]:
    """Checks the depth, tags and documents, and returns the offsets of the anchors in use.

    This runs before the composer, which recurses and forgets anchors.
    """
    depth = documents = 0
    anchors: dict[str, int] = {}
    used: set[int] = set()
    for event in events:
        mark = event.start_mark
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.DocumentStartEvent):
            documents += 1
        if depth > DEEPEST_NESTING:
            raise _too_deep(mark)
        if documents > 1 and isinstance(event, yaml.CollectionStartEvent):
            fix = "remove the --- line above it"
            raise _Unreadable("has a second YAML document, which Pulumi ignores", fix, mark)
        if (tag := getattr(event, "tag", None)) and not _STANDARD_TAG.fullmatch(tag):
            fix = "remove it; put a value in quotes to keep it as text"
            raise _Unreadable("has a YAML tag, a word that starts with !", fix, mark)
        if isinstance(event, yaml.AliasEvent):
            used.add(anchors.get(str(event.anchor), -1))
        elif anchor := getattr(event, "anchor", None):
            anchors[anchor] = mark.index
    return used


def _likely_fix(content: bytes, mark: Any) -> str:
    # The parser often reports the line after the mistake.
    lines = content.decode(errors="replace").split("\n")
    nearby = "".join(lines[max(mark.line - 1, 0) : mark.line + 1])
    if "\t" in nearby or "\xa0" in nearby:
        return "use plain spaces; there is a tab or a non-breaking space here or just above"
    if "```" in nearby:
        return "remove the ``` lines that were pasted with it"
    return "check the indentation, colons and quotes there"


def _too_deep(mark: Any) -> _Unreadable:
    return _Unreadable(
        f"nests deeper than the limit of {DEEPEST_NESTING} levels",
        "remove the nesting, or the alias that refers to itself",
        mark,
    )


def _is_text(node: yaml.ScalarNode) -> bool:
    return bool(node.style) or node.tag.endswith(":str")


def _scalar(node: yaml.ScalarNode) -> Any:
    text: str = node.value
    if _is_text(node):
        return text
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "") if text[0] in "+-.0123456789" else text
    if len(digits) < 100 and _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # JSON, on the way to the program, writes 3.0 as 3.
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


class _Reader:
    def __init__(self, path: Path) -> None:
        self._file = YamlFile(path)
        self._values_left = MOST_VALUES
        self._text_left = 4 * MOST_BYTES

    def read(self, root: yaml.Node | None, anchors: set[int]) -> YamlFile:
        if isinstance(root, yaml.MappingNode):
            self._file.values = self._mapping(root, ())
            self._file.anchor_keys = {
                key.value
                for key, value in root.value
                if any(key.start_mark.index < at < value.end_mark.index for at in anchors)
            }
        return self._file

    def _value(self, node: yaml.Node, at: Location) -> Any:
        self._enforce_limits(node, len(at))
        if isinstance(node, yaml.ScalarNode):
            self._check_notation(node, at)
            if not _is_text(node):
                self._file.unquoted[at] = node.value
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._file.lines[*at, index] = item.start_mark.line + 1
            return [self._value(item, (*at, index)) for index, item in enumerate(node.value)]
        mapping = self._mapping(node, at)
        is_secret = list(mapping) == ["secure"] and isinstance(mapping["secure"], str)
        return ENCRYPTED if is_secret else mapping

    def _mapping(self, node: yaml.Node, at: Location) -> dict[str, Any]:
        entries = self._entries(node, len(at))
        for name, (key, _) in entries.items():
            self._check_notation(key, (*at, name))
            self._file.lines[*at, name] = key.start_mark.line + 1
        return {name: self._value(value, (*at, name)) for name, (_, value) in entries.items()}

    def _check_notation(self, node: yaml.Node, at: Location) -> None:
        if not isinstance(node, yaml.ScalarNode) or _is_text(node):
            return
        # No value is repeated here: it may be a password.
        if _MANGLED.fullmatch(node.value):
            message = "Pulumi reads this as a date or a number that it cannot keep as written"
            self._file.notation_problems[at] = Problem("", message, "put it in quotes")
        elif type(number := _scalar(node)) is int and str(number) != node.value:
            message = "YAML reads this as a number in another notation: 010 is 8, and 1e3 is 1000"
            self._file.notation_problems[at] = Problem(
                "", message, "put it in quotes", is_warning=True
            )

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's key and value nodes by name, with `<<` merges applied."""
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._enforce_limits(key, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise _Unreadable("has a key that is not text", "remove it", key.start_mark)
            if key.value == "<<":
                for source in _merge_sources(value):
                    self._enforce_limits(source, depth)
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                fix = "merge the two into one"
                raise _Unreadable("is given twice", fix, key.start_mark, quoted(key.value))
            else:
                own[key.value] = key, value
        return merged | own

    def _enforce_limits(self, node: yaml.Node, depth: int) -> None:
        if depth > DEEPEST_NESTING:
            raise _too_deep(node.start_mark)
        self._values_left -= 1
        self._text_left -= len(node.value)
        if self._values_left < 0 or self._text_left < 0:
            raise _Unreadable(
                f"expands past the limit of {MOST_VALUES:,} values or 4 MiB",
                "use fewer YAML aliases",
                node.start_mark,
            )


def _merge_sources(node: yaml.Node) -> Iterator[yaml.Node]:
    for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if not isinstance(source, yaml.MappingNode):
            raise _Unreadable("merges a non-mapping value", "remove the <<", source.start_mark)
        yield source
