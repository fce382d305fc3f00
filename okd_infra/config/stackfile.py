"""Reads a stack file to the values that Pulumi would hand to the program.

Pulumi's YAML library types scalars by other rules than PyYAML does: `yes` and `52:54:00:12:34:56`
stay text, and `1e3` is a number. So PyYAML only parses here, and the typing is Pulumi's.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from okd_infra.config.problems import ConfigError, Problem, quoted
from okd_infra.config.values import ENCRYPTED

NAMESPACE = "okd-infra"
MOST_BYTES = 1024**2
MOST_VALUES = 100_000
DEEPEST_NESTING = 20

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {
    spelling: meaning
    for word, meaning in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]*|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Pulumi rewrites a date, and fails on the others.
_MANGLED = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ].*)?|[-+]?(\.(?i:inf|nan)|[0-9]{19,})")


@dataclass(frozen=True)
class Document:
    """Settings as they were given, before any of them is understood."""

    source: str
    values: Mapping[str, Any]
    folder: Path = Path()
    lines: Mapping[str, int] = field(default_factory=dict)
    # What only the file's text shows; the values that Pulumi hands over have lost it.
    remarks: tuple[Problem, ...] = ()


class _Unreadable(Exception):
    def __init__(self, message: str, fix: str, mark: Any = None, key: str = "") -> None:
        self.problem = Problem(key, message, fix, line=mark.line + 1 if mark else None)


def read_stack_file(path: Path) -> Document:
    try:
        reader = _Reader()
        values = reader.settings(_parse(_text_of(path)))
    except _Unreadable as error:
        raise ConfigError(str(path), [error.problem]) from None
    return Document(str(path), values, path.parent, reader.lines, tuple(reader.remarks))


def from_pulumi(config: Mapping[str, str]) -> dict[str, Any]:
    """Our settings out of Pulumi's flat configuration, where sections arrive as JSON text."""
    return {
        key.removeprefix(f"{NAMESPACE}:"): _unpacked(key, value)
        for key, value in config.items()
        if key.startswith(f"{NAMESPACE}:")
    }


def _unpacked(key: str, value: Any) -> Any:
    if key.endswith("pullSecret"):  # the one setting that is JSON text by nature
        return json.dumps(value, default=_any_login) if isinstance(value, dict) else value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _any_login(_encrypted: object) -> str:
    return base64.b64encode(b"encrypted:encrypted").decode()


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise _Unreadable(
            f"cannot be read: {error.strerror}",
            "name a stack with --stack or --config-file, or make one with okd-infra init",
        ) from None
    if len(content) > MOST_BYTES:
        raise _Unreadable("is larger than the limit of 1 MiB", "use count instead of listing nodes")
    try:
        return content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _Unreadable(f"is not UTF-8 text, at line {line}", "save it as UTF-8") from None


def _parse(text: str) -> yaml.Node | None:
    try:
        # The composer recurses, so the depth is bounded before it runs.
        depth = documents = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST_NESTING:
                raise _too_deep(event.start_mark)
            if getattr(event, "tag", None):
                fix = "remove it; put a value in quotes to keep it as text"
                raise _Unreadable(
                    "has a YAML tag, a word that starts with !", fix, event.start_mark
                )
            documents += isinstance(event, yaml.DocumentStartEvent)
            if documents > 1 and isinstance(event, yaml.CollectionStartEvent):
                fix = "remove the --- line above it"
                raise _Unreadable("has a second part, which Pulumi ignores", fix, event.start_mark)
        node: yaml.Node | None = next(iter(yaml.compose_all(text, _Loader)), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise _Unreadable(f"is not valid YAML: {reason}", _likely_fix(text, mark), mark) from None
    return node


def _likely_fix(text: str, mark: Any) -> str:
    # The parser often notices a line late.
    nearby = "".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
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


def _scalar(node: yaml.ScalarNode) -> Any:
    text: str = node.value
    if node.style:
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
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.remarks: list[Problem] = []
        self._values_left = MOST_VALUES
        self._text_left = 4 * MOST_BYTES

    def settings(self, root: yaml.Node | None) -> dict[str, Any]:
        top = self._entries(root, "", 0) if isinstance(root, yaml.MappingNode) else {}
        if "config" not in top or not isinstance(config := top["config"][1], yaml.MappingNode):
            raise _Unreadable(
                "has no settings under config:",
                "start from a file in examples/, or make one with okd-infra init",
            )
        settings: dict[str, Any] = {}
        for name, (key_node, node) in self._entries(config, "", 1).items():
            namespace, _, key = name.replace(":config:", ":").rpartition(":")
            if namespace not in ("", NAMESPACE):
                if re.sub("[^a-z]", "", namespace.split(":")[0].lower()) == "okdinfra":
                    fix = f"write {NAMESPACE}:{quoted(key)}"
                    raise _Unreadable("is misspelt", fix, key_node.start_mark, quoted(name))
                continue
            if key in settings:
                raise _given_twice(key, key_node)
            self.lines[key] = key_node.start_mark.line + 1
            settings[key] = _unpacked(key, self._value(node, key, 2))
        return settings

    def _value(self, node: yaml.Node, key: str, depth: int) -> Any:
        self._spend(node, depth)
        if isinstance(node, yaml.ScalarNode):
            self._remark_on(node, key)
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.lines[f"{key}[{index}]"] = item.start_mark.line + 1
            return [self._value(v, f"{key}[{i}]", depth + 1) for i, v in enumerate(node.value)]
        entries = self._entries(node, f"{key}.", depth)
        if list(entries) == ["secure"] and isinstance(entries["secure"][1], yaml.ScalarNode):
            return ENCRYPTED
        for name, (key_node, _) in entries.items():
            self._remark_on(key_node, f"{key}.{quoted(name)}")
            self.lines[f"{key}.{quoted(name)}"] = key_node.start_mark.line + 1
        return {k: self._value(v, f"{key}.{quoted(k)}", depth + 1) for k, (_, v) in entries.items()}

    def _remark_on(self, node: yaml.Node, key: str) -> None:
        if not isinstance(node, yaml.ScalarNode) or node.style:
            return
        # No value is repeated here: it may be a password.
        if _MANGLED.fullmatch(node.value):
            message = "Pulumi reads this as a date or a number that it cannot keep as written"
            self.remarks.append(Problem(key, message, "put it in quotes"))
        elif type(number := _scalar(node)) is int and str(number) != node.value:
            message = "YAML reads this as a number in another notation: 010 is 8, and 1e3 is 1000"
            self.remarks.append(Problem(key, message, "put it in quotes", is_warning=True))

    def _entries(
        self, node: yaml.Node, prefix: str, depth: int
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's key and value nodes by name, with `<<` merges applied."""
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key_node, value in node.value:
            self._spend(key_node, depth)
            if not isinstance(key_node, yaml.ScalarNode):
                raise _Unreadable("has a key that is not text", "remove it", key_node.start_mark)
            if key_node.value == "<<":
                for source in _merge_sources(value):
                    self._spend(source, depth)
                    merged = self._entries(source, prefix, depth + 1) | merged
            elif key_node.value in own:
                raise _given_twice(prefix + key_node.value, key_node)
            else:
                own[key_node.value] = key_node, value
        return merged | own

    def _spend(self, node: yaml.Node, depth: int) -> None:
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
            raise _Unreadable("merges what is no mapping", "remove the <<", source.start_mark)
        yield source


def _given_twice(key: str, node: yaml.Node) -> _Unreadable:
    return _Unreadable("is given twice", "merge the two into one", node.start_mark, quoted(key))
