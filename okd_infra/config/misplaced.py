"""Finds settings that are written where Pulumi would not pass them to the program.

Pulumi treats them as not set, so an update would delete whatever they describe.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from okd_infra.config.models import Secrets, Settings, WorkerPool
from okd_infra.config.parsing import model_within, names_in
from okd_infra.config.project import Project
from okd_infra.config.yamlfile import YamlFile, walk
from okd_infra.errors import NAMESPACE, Location, Problem, quoted

_READ_BY_PULUMI = ("config", "environment", "secretsprovider", "encryptedkey", "encryptionsalt")
_SECTIONS = {str(f.alias): model_within(f.annotation) for f in Settings.model_fields.values()}
_SECRETS = names_in(Secrets)
_TOP_LEVEL = {*_SECTIONS, *_SECRETS}
_OUR_PREFIX = re.compile(r"\W*okd[\W_]*infra(?![a-z0-9])(?!-\w+:)[\W_]*", re.IGNORECASE)
_OUR_KEY = re.compile(rf"^ *({NAMESPACE}:(?:{'|'.join(_TOP_LEVEL)})):?(?!\S)", re.M)


def in_stack_file(file: YamlFile, project: Project, given: Mapping[str, Any]) -> Iterator[Problem]:
    """Finds misplaced settings in a file. `given` has the settings that Pulumi does pass on."""
    any_level = _names_within(Settings) | _TOP_LEVEL
    for key, value in file.values.items():
        if key in _READ_BY_PULUMI or _holds_anchors(file, key):
            continue
        names = {part for at, _ in walk(value, (key,)) for part in at[-1:]}
        if any(name in any_level or _OUR_PREFIX.match(str(name)) for name in names):
            yield _outside_config(file, key)
        else:
            yield _problem_at(file, (key,), "means nothing to Pulumi", "remove it", is_warning=True)
    yield from _in_other_namespaces(file, project, given)
    yield from _too_deep(file)


def in_project_file(project: Project, given: Mapping[str, Any]) -> Iterator[Problem]:
    file = project.file
    for key, value in file.values.items():
        is_section = _is_our_section(key, value) and not _holds_anchors(file, key)
        if is_section or _OUR_PREFIX.match(key):
            yield _outside_config(file, key)
    yield from _in_other_namespaces(file, project, given)


def _holds_anchors(file: YamlFile, key: str) -> bool:
    is_ours = key in _TOP_LEVEL or _OUR_PREFIX.match(key)
    return not is_ours and (key in file.anchor_keys or key.startswith("x-"))


def _outside_config(file: YamlFile, key: str) -> Problem:
    fix = "indent it, with all that belongs to it, to its place under config:"
    if key[:1].isspace():
        fix = "indent it with plain spaces; these are non-breaking ones"
    elif re.fullmatch(r"(?i)conf\w*", key):
        fix = "write config:, once"
    elif "config" not in file.values:
        fix = "put a line config: above the settings, and indent them"
    return _problem_at(file, (key,), "is outside config:, so Pulumi ignores it", fix)


def _in_other_namespaces(
    file: YamlFile, project: Project, given: Mapping[str, Any]
) -> Iterator[Problem]:
    above = ""  # the last of our settings before this key
    for key, value in file.mapping("config").items():
        namespace, name = project.split(key)
        at = ("config", key)
        if file is project.file and isinstance(value, dict):
            value = value.get("default", value.get("value"))
        if namespace == NAMESPACE:
            above = name
            continue
        if (prefix := _OUR_PREFIX.match(key)) and (":" not in key or namespace != project.name):
            meant = re.split(r"\W", key[prefix.end() :])[0] or "SETTING"
            yield _problem_at(file, at, "is misspelt", f"write {NAMESPACE}:{quoted(meant)}")
        elif ":" not in key and _belongs_in(above, key, value):
            fix = f"indent it under {NAMESPACE}:{above}; if it is your own, write {namespace}:{key}"
            yield _problem_at(file, at, f"is outside {NAMESPACE}:{above}, so it has no effect", fix)
        elif _is_meant_for_us(namespace, name, value, project, given):
            action = "merge it into" if name in given else "write"
            # Release 0.1.0 printed a command that sets the project's `bootstrap`.
            is_harmless = name in (*_SECRETS, "bootstrap")
            yield _problem_at(
                file,
                at,
                f"is a setting of {quoted(namespace)}, so {NAMESPACE} never sees it",
                f"{action} {NAMESPACE}:{name}; if it is your program's own, give it another name",
                is_warning=is_harmless or str(given.get(name)).lower() == str(value).lower(),
                rests_on=(name,),
            )
        else:
            above = ""


def _is_meant_for_us(
    namespace: str, name: str, value: Any, project: Project, given: Mapping[str, Any]
) -> bool:
    is_similar_namespace = namespace == project.name or "okd" in namespace.lower()
    if name in _SECRETS:
        return is_similar_namespace and name not in given
    if name in ("bootstrap", "protect"):
        is_boolean = str(value).lower() in ("true", "false", "yes", "no", "on", "off")
        return is_similar_namespace and is_boolean
    return _is_our_section(name, value)


def _belongs_in(section: str, key: str, value: Any) -> bool:
    return key in _names_within(_SECTIONS.get(section)) or _is_our_section(section, {key: value})


def _names_within(model: type[BaseModel] | None) -> set[str]:
    if not model:
        return set()
    inner = (model_within(field.annotation) for field in model.model_fields.values())
    return set(names_in(model)).union(*map(_names_within, inner))


def _is_our_section(section: str, value: Any) -> bool:
    """Whether a value is one of our sections, and not another program's of the same name."""
    model = _SECTIONS.get(section)
    if not (model and value and isinstance(value, dict)):
        return False
    parts = value.values() if model is WorkerPool else [value]
    keys = [key for part in parts if isinstance(part, dict) for key in part]
    return 2 * sum(key in names_in(model) for key in keys) > len(keys)


def _too_deep(file: YamlFile) -> Iterator[Problem]:
    """Finds our top-level keys that are indented under another key, also in a block of text."""
    places: list[Location] = [("config", key) for key in file.mapping("config")]
    for place in [*places, ("environment",)]:
        for at, value in walk(file.get(*place), place):
            if at[:3] == ("environment", "values", "pulumiConfig"):
                continue
            texts = [at[-1] if at != place else "", value if isinstance(value, str) else ""]
            if found := _OUR_KEY.search("\n".join(map(str, texts))):
                message = f"is indented under {quoted(place[-1])}, so it has no effect"
                fix = "line it up with the other keys under config:"
                yield Problem(found[1], message, fix, line=file.lines[at])


def _problem_at(file: YamlFile, at: Location, message: str, fix: str, **more: Any) -> Problem:
    return Problem(quoted(at[-1]), message, fix, line=file.lines[at], **more)
