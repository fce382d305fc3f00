"""Splits a manifest file into its objects, in a form that every OKD component can read.

cluster-bootstrap reads a file's first document only, and stops at a List. The machine config
operator treats a file that starts with a brace as JSON. This module works on YAML nodes, so that
each value keeps its spelling: Go and Python disagree on what 1e3, 12:30 and y are.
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
_NON_SPACE = re.compile(r"\S")
_DEEPEST_NESTING = 150
_MANIFEST_KEYS = {"apiVersion", "kind", "metadata"}
_ADD_KEYS = "give each of its objects an apiVersion and a kind, or move it out of the folder"


class NoManifest(Invalid):
    """The file is valid YAML but not a manifest. It may be a chart's values."""


class Identity(NamedTuple):
    group: str
    kind: str
    name: str
    namespace: str = ""


@dataclass(frozen=True)
class Bare:
    """An unquoted number or boolean, as it was written.

    Its repr is part of the add-ons' digests in the record, so the names must not change.
    """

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
        """The scalar at this path as text, or an empty text."""
        value = self.at(*path)
        return str(value) if isinstance(value, str | Bare) else ""

    @property
    def identity(self) -> Identity:
        group = self.word("apiVersion").rpartition("/")[0]
        name, namespace = self.word("metadata", "name"), self.word("metadata", "namespace")
        return Identity(group, self.word("kind"), name, namespace)

    @property
    def lacks_separator(self) -> bool:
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
        raise NoManifest(f"{quoted(file)} is not a Kubernetes manifest", _ADD_KEYS)
    return tuple(item for document in found for item in _objects(file, document))


def documents(file: str, text: str) -> list[yaml.Node]:
    """The YAML or JSON documents of a file that are not empty."""
    name = quoted(file)
    try:
        found = _as_json(text) or _as_yaml(text)
        sizes: dict[yaml.Node, int] = {}
        if sum(_normalize(document, sizes) for document in found) > 2 * (len(text) + MOST_BYTES):
            raise Invalid(f"{name} has aliases that add over 2 MiB to it", "use fewer")
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at its line {mark.line + 1}" if mark else ""
        raise Invalid(f"{name} is not valid YAML or JSON{where}", "fix that file") from None
    return [each for each in found if each.value and each.tag != f"{_TAG}null"]


def plain(node: yaml.Node) -> Any:
    """Converts a node to Python values. Each scalar becomes a text, a `Bare` or None."""
    if isinstance(node, yaml.MappingNode):
        return {str(plain(key)): plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [plain(item) for item in node.value]
    kind = node.tag.removeprefix(_TAG)
    is_bare = kind in ("bool", "int", "float") and ":" not in node.value
    return None if kind == "null" else Bare(node.value) if is_bare else node.value


def _as_yaml(text: str) -> list[yaml.Node]:
    """Reads YAML. The depth is checked first, or libyaml's composer could overflow its stack."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # PyYAML may be built without libyaml
    depth = 0
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _DEEPEST_NESTING:
            raise RecursionError
    return list(yaml.compose_all(text, loader))


def _as_json(text: str) -> list[yaml.Node]:
    """Reads JSON, which unlike YAML may have tabs, escaped emoji and objects in a row."""
    found, end = [], 0
    try:
        while following := _NON_SPACE.search(text, end):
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
    """Whether a document looks like a manifest, even if one of its three main keys is missing."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return len(_MANIFEST_KEYS & {str(key.value) for key, _ in pairs}) > 1


def _normalize(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Switches a node to block style and applies merges. Returns its size with aliases expanded."""
    if node in sizes:
        return sizes[node]
    if isinstance(node, yaml.CollectionNode):
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        node.flow_style = False
        size = sum(_normalize(child, sizes) for child in children)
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
        raise Invalid(f"{quoted(file)} is not a Kubernetes manifest", _ADD_KEYS)
    manifest, items = Manifest(file, body, node), _child(node, "items")
    kind = manifest.word("kind")
    is_list = kind == "List" or (items and kind.endswith("List"))
    if is_list and not manifest.lacks_separator:
        for item in items.value if isinstance(items, yaml.SequenceNode) else ():
            if kind != "List":  # the items of a typed list, such as PodList, omit these keys
                _set_default(item, "kind", kind.removesuffix("List"))
                _set_default(item, "apiVersion", manifest.word("apiVersion"))
            yield from _objects(file, item)
        return
    # `oc get` prints a resourceVersion, and the API refuses to create an object that has one.
    if isinstance(metadata := _child(node, "metadata"), yaml.MappingNode):
        metadata.value = [pair for pair in metadata.value if pair[0].value != "resourceVersion"]
        body["metadata"].pop("resourceVersion", None)
    yield manifest


def _child(node: yaml.MappingNode, name: str) -> yaml.Node | None:
    return next((value for key, value in reversed(node.value) if key.value == name), None)


def _set_default(node: yaml.Node, name: str, value: str) -> None:
    if isinstance(node, yaml.MappingNode) and not _child(node, name):
        node.value.insert(0, tuple(yaml.ScalarNode(f"{_TAG}str", word) for word in (name, value)))
