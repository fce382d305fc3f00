"""From a manifest file to its objects, each in the one form that all of OKD's readers take.

cluster-bootstrap reads a file's first document only, and stops at a List. The machine config
operator takes a file that opens with a brace for JSON. The work is done on YAML's nodes, so each
value keeps its spelling: Go and Python disagree on what 1e3, 12:30 and y are.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from yaml.constructor import SafeConstructor
from yaml.representer import SafeRepresenter

from okd_infra.config.yamlfile import MOST_BYTES
from okd_infra.errors import Invalid, quoted

_TAG = "tag:yaml.org,2002:"
_WORD = re.compile(r"\S")
_DEEPEST_NESTING = 150
_MARKS_OF_A_MANIFEST = {"apiVersion", "kind", "metadata"}


class NoManifest(Invalid):
    """The file is valid YAML but no manifest, such as a chart's values."""


class Identity(NamedTuple):
    group: str
    kind: str
    name: str
    namespace: str = ""


@dataclass(frozen=True)
class Bare:
    """A number or a flag, as it was written."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


@dataclass(frozen=True)
class Manifest:
    file: str
    body: dict[Any, Any]
    node: yaml.MappingNode = field(repr=False)

    def at(self, *path: str) -> Any:
        value: Any = self.body
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def word(self, *path: str) -> str:
        value = self.at(*path)
        return str(value) if isinstance(value, str | Bare) else ""

    @property
    def identity(self) -> Identity:
        group = self.word("apiVersion").rpartition("/")[0]
        name, namespace = self.word("metadata", "name"), self.word("metadata", "namespace")
        return Identity(group, self.word("kind"), name, namespace)

    @property
    def is_run_together(self) -> bool:
        """Whether this is two objects with no --- between them. Parsers keep only the last."""
        return sum(key.value == "kind" for key, _ in self.node.value) > 1

    @property
    def text(self) -> str:
        text: str = yaml.serialize(self.node, Dumper=yaml.SafeDumper, allow_unicode=True, width=1e9)
        return text


@lru_cache(maxsize=1024)
def split(file: str, text: str) -> tuple[Manifest, ...]:
    found = documents(file, text)
    if found and not any(map(_may_be_manifest, found)):
        fix = "give each of its objects an apiVersion and a kind, or move it out of the folder"
        raise NoManifest(f"{quoted(file)} is not a Kubernetes manifest", fix)
    return tuple(item for document in found for item in _objects(file, document))


def documents(file: str, text: str) -> list[yaml.Node]:
    """The YAML or JSON documents of a file that are not empty."""
    name = quoted(file)
    try:
        found = _as_json(text) or _as_yaml(text)
        sizes: dict[yaml.Node, int] = {}
        if sum(_tidy(document, sizes) for document in found) > 2 * (len(text) + MOST_BYTES):
            raise Invalid(f"{name} has aliases that add over 2 MiB to it", "use fewer")
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at its line {mark.line + 1}" if mark else ""
        raise Invalid(f"{name} is not valid YAML or JSON{where}", "fix that file") from None
    return [each for each in found if each.value and each.tag != f"{_TAG}null"]


def plain(node: yaml.Node) -> Any:
    """A node's value in Python. Each scalar is a text, a `Bare` or None."""
    if isinstance(node, yaml.MappingNode):
        return {str(plain(key)): plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [plain(item) for item in node.value]
    kind = node.tag.removeprefix(_TAG)
    is_bare = kind in ("bool", "int", "float") and ":" not in node.value
    return None if kind == "null" else Bare(node.value) if is_bare else node.value


def _as_yaml(text: str) -> list[yaml.Node]:
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):  # libyaml's composer would overflow its stack
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST_NESTING:
            raise RecursionError
    return list(yaml.compose_all(text, yaml.CSafeLoader))


def _as_json(text: str) -> list[yaml.Node]:
    """Reads JSON, which unlike YAML may have tabs, escaped emoji and objects in a row."""
    found, end = [], 0
    try:
        while following := _WORD.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, following.start())
            found.append(_JsonNodes(sort_keys=False).represent_data(value))
    except ValueError:
        return []
    return found


class _JsonNodes(SafeRepresenter):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", data, '"')


_JsonNodes.add_representer(str, _JsonNodes.represent_str)


def _may_be_manifest(node: yaml.Node) -> bool:
    """Whether a document looks like a manifest, even one that has lost a line."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return len(_MARKS_OF_A_MANIFEST & {str(key.value) for key, _ in pairs}) > 1


def _tidy(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Turns to block style and carries out merges. Returns the size with aliases expanded."""
    if node in sizes:
        return sizes[node]
    if isinstance(node, yaml.CollectionNode):
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        node.flow_style = False
        size = sum(_tidy(child, sizes) for child in children)
    else:
        size = len(node.value)
    if isinstance(node, yaml.MappingNode) and any(k.tag == f"{_TAG}merge" for k, _ in node.value):
        SafeConstructor().flatten_mapping(node)
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())
    return sizes.setdefault(node, size + 1)


def _objects(file: str, node: yaml.Node) -> Iterator[Manifest]:
    body = plain(node)
    if not body:
        return
    if not (isinstance(node, yaml.MappingNode) and {"apiVersion", "kind"} <= body.keys()):
        raise Invalid(
            f"{quoted(file)} is not a Kubernetes manifest",
            "give each of its objects an apiVersion and a kind, or move it out of the folder",
        )
    manifest, items = Manifest(file, body, node), _child(node, "items")
    kind = manifest.word("kind")
    is_list = kind == "List" or (items and kind.endswith("List"))
    if is_list and not manifest.is_run_together:
        for item in items.value if isinstance(items, yaml.SequenceNode) else ():
            if kind != "List":  # in the API's own lists, items go without
                _default(item, "kind", kind.removesuffix("List"))
                _default(item, "apiVersion", manifest.word("apiVersion"))
            yield from _objects(file, item)
        return
    # `oc get` writes one, and no object can be created with it.
    if isinstance(metadata := _child(node, "metadata"), yaml.MappingNode):
        metadata.value = [pair for pair in metadata.value if pair[0].value != "resourceVersion"]
        body["metadata"].pop("resourceVersion", None)
    yield manifest


def _child(node: yaml.MappingNode, name: str) -> yaml.Node | None:
    return next((value for key, value in reversed(node.value) if key.value == name), None)


def _default(node: yaml.Node, name: str, value: str) -> None:
    if isinstance(node, yaml.MappingNode) and not _child(node, name):
        node.value.insert(0, tuple(yaml.ScalarNode(f"{_TAG}str", word) for word in (name, value)))
