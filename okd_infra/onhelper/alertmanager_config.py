"""Adds our webhook to an Alertmanager configuration, or removes it, and changes nothing else.

It edits the text. Loading and dumping it would drop the comments, and turn `17:00` into a number.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import yaml

from .alerts import RECEIVER

_NOWHERE = f"{RECEIVER}-none"  # a receiver that sends nothing
_MATCHER_KEYS = "matchers", "match", "match_re"
_ROUTES, _RECEIVERS = ("route", "routes"), ("receivers",)


class Uneditable(Exception):
    """Says why a configuration cannot be edited. It quotes none of the text, which has secrets."""


class _Loader(yaml.SafeLoader):
    """Reads every scalar but null as text, as Alertmanager does for a label's value."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def edited(text: str, webhook: str | None, severities: Sequence[str], proxy: str | None) -> str:
    """The configuration with our route and receivers, or without them if `webhook` is None."""
    if not webhook and RECEIVER not in text:
        return text
    try:
        return _edited(text, webhook, severities, proxy)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise Uneditable(
            "is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
        ) from None
    except (AttributeError, LookupError, TypeError):
        raise Uneditable("does not have a route and a list of receivers") from None


def _edited(text: str, webhook: str | None, severities: Sequence[str], proxy: str | None) -> str:
    config = _load(text)
    routes = [each for each in config["route"].get("routes") or () if not _is_our_route(each)]
    receivers = [each for each in config["receivers"] if not _is_our_receiver(each)]
    our_routes: list[Any] = []
    our_receivers: list[Any]
    if webhook:
        our_routes = [_route(severities, routes)]
        our_receivers = [_receiver(webhook, proxy, config), {"name": _NOWHERE}]
    else:
        # Alertmanager refuses the whole file if somebody's route names a receiver that is gone.
        in_use = set(_receivers_of({**config["route"], "routes": routes}))
        our_receivers = [{"name": name} for name in (RECEIVER, _NOWHERE) if name in in_use]
    wanted = _with(
        config,
        [*_load(json.dumps(our_routes)), *routes],
        [*_load(json.dumps(our_receivers)), *receivers],
    )
    if _normalized(config) == wanted:
        return text
    try:
        text = _replace_items(text, _ROUTES, _is_our_route, our_routes)
        text = _replace_items(text, _RECEIVERS, _is_our_receiver, our_receivers)
        if _normalized(_load(text)) == wanted:
            return text
    except (yaml.YAMLError, LookupError):
        pass
    raise Uneditable("builds its routes or receivers from YAML aliases")


def _route(severities: Sequence[str], others: Sequence[Any]) -> dict[str, Any]:
    """Sends a copy of each alert to our receiver, and leaves every other receiver its alerts.

    The root's receiver gets only the alerts that match no route, and ours is a route. So ours ends
    by giving that receiver the alerts which none of the other routes matches.
    """
    matched_by_others = [
        {**{key: other[key] for key in _MATCHER_KEYS if key in other}, "receiver": _NOWHERE}
        for other in others
    ]
    return {
        "matchers": [f'severity =~ "{"|".join(severities)}"'],
        "continue": True,
        "routes": [{"receiver": RECEIVER, "continue": True}, *matched_by_others, {"matchers": []}],
    }


def _receiver(webhook: str, proxy: str | None, config: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {"url": webhook, "send_resolved": True}
    inherited = (config.get("global") or {}).get("http_config") or {}
    # Older releases' default configuration does not use the cluster's proxy.
    if proxy and not inherited.keys() & {"proxy_url", "proxy_from_environment"}:
        settings["http_config"] = {"proxy_url": proxy}
    return {"name": RECEIVER, "webhook_configs": [settings]}


def _is_our_route(route: Any) -> bool:
    children = route.get("routes") or [{}]
    is_copy = children[0] == {"receiver": RECEIVER, "continue": "true"}
    return is_copy and "receiver" not in route


def _is_our_receiver(receiver: Any) -> bool:
    return receiver["name"] in (RECEIVER, _NOWHERE)


def _receivers_of(route: Any) -> Iterator[str]:
    yield route.get("receiver")
    for child in route.get("routes") or ():
        yield from _receivers_of(child)


def _load(text: str) -> Any:
    return yaml.load(text, _Loader)


def _with(config: Mapping[str, Any], routes: list[Any], receivers: list[Any]) -> dict[str, Any]:
    return {**config, "route": {**config["route"], "routes": routes}, "receivers": receivers}


def _normalized(config: Any) -> dict[str, Any]:
    return _with(config, config["route"].get("routes") or [], config["receivers"] or [])


def _replace_items(
    text: str, path: Sequence[str], is_ours: Callable[[Any], bool], items: Sequence[Any]
) -> str:
    """Cuts our items out of the list at `path`, and puts `items` at its start."""
    listed: Any = _load(text)
    for key in path:
        listed = listed.get(key) or ()
    for index in reversed([n for n, item in enumerate(listed) if is_ours(item)]):
        text = _cut(text, _child(_parent(text, path), path[-1]), index)
    for item in reversed(items):
        text = _prepend(text, _parent(text, path), path[-1], json.dumps(item, ensure_ascii=False))
    return text


def _parent(text: str, path: Sequence[str]) -> Any:
    node = yaml.compose(text, _Loader)
    for key in path[:-1]:
        node = _child(node, key)
    return node


def _child(mapping: Any, key: str) -> Any:
    return next((value for name, value in mapping.value if name.value == key), None)


def _prepend(text: str, mapping: Any, key: str, item: str) -> str:
    sequence = _child(mapping, key)
    if sequence is None:
        first_key = mapping.value[0][0].start_mark
        separator = ", " if mapping.flow_style else "\n" + " " * first_key.column
        start = end = first_key.index
        new = f'"{key}": [{item}]{separator}'
    elif isinstance(sequence, yaml.ScalarNode) or not sequence.value:  # null, or []
        start, end, new = sequence.start_mark.index, sequence.end_mark.index, f" [{item}]"
    elif sequence.flow_style:
        start = end = sequence.value[0].start_mark.index
        new = f"{item}, "
    else:
        line, dash = _line_and_dash(text, sequence.value[0])
        start, end, new = line, line, f"{text[line:dash]}- {item}\n"
    return text[:start] + new + text[end:]


def _cut(text: str, sequence: Any, index: int) -> str:
    item = last = sequence.value[index]
    if sequence.flow_style:
        return text[: item.start_mark.index] + re.sub(r"^\s*, ?", "", text[item.end_mark.index :])
    # The end mark of a block lies after the comments that follow it, which are not ours.
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    rest = text[last.end_mark.index - 1 :].partition("\n")[2]
    return text[: _line_and_dash(text, item)[0]] + rest


def _line_and_dash(text: str, item: Any) -> tuple[int, int]:
    """Where the line with a block item's dash starts, and where that dash is."""
    dashes = re.finditer(r"^ *(?=-\s)", text[: item.start_mark.index], re.MULTILINE)
    return list(dashes)[-1].span()
