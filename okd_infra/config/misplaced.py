"""Finds settings that stand where Pulumi would not hand them to us.

To Pulumi they are simply not set, so an update would take away whatever they stand for.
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
        if key in _READ_BY_PULUMI or _is_template(file, key):
            continue
        names = {part for at, _ in walk(value, (key,)) for part in at[-1:]}
        if any(name in any_level or _OUR_PREFIX.match(str(name)) for name in names):
            yield _outside_config(file, key)
        else:
            yield _at(file, (key,), "means nothing to Pulumi", "remove it", is_warning=True)
    yield from _in_other_namespaces(file, project, given)
    yield from _too_deep(file)


def in_project_file(project: Project, given: Mapping[str, Any]) -> Iterator[Problem]:
    file = project.file
    for key, value in file.values.items():
        if _OUR_PREFIX.match(key) or (_looks_like(key, value) and not _is_template(file, key)):
            yield _outside_config(file, key)
    yield from _in_other_namespaces(file, project, given)


def _is_template(file: YamlFile, key: str) -> bool:
    is_ours = key in _TOP_LEVEL or _OUR_PREFIX.match(key)
    return not is_ours and (key in file.templates or key.startswith("x-"))


def _outside_config(file: YamlFile, key: str) -> Problem:
    fix = "indent it, with all that belongs to it, to its place under config:"
    if key[:1].isspace():
        fix = "indent it with plain spaces; these are non-breaking ones"
    elif re.fullmatch(r"(?i)conf\w*", key):
        fix = "write config:, once"
    elif "config" not in file.values:
        fix = "put a line config: above the settings, and indent them"
    return _at(file, (key,), "is outside config:, so Pulumi ignores it", fix)


def _in_other_namespaces(
    file: YamlFile, project: Project, given: Mapping[str, Any]
) -> Iterator[Problem]:
    above = ""  # our setting that the key follows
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
            yield _at(file, at, "is misspelt", f"write {NAMESPACE}:{quoted(meant)}")
        elif ":" not in key and _fits_in(above, key, value):
            fix = f"indent it under {NAMESPACE}:{above}; if it is your own, write {namespace}:{key}"
            yield _at(file, at, f"is outside {NAMESPACE}:{above}, so it has no effect", fix)
        elif _is_meant_for_us(namespace, name, value, project, given):
            verb = "merge it into" if name in given else "write"
            # Release 0.1.0 printed a command that sets the project's `bootstrap`.
            is_harmless = name in (*_SECRETS, "bootstrap")
            yield _at(
                file,
                at,
                f"is a setting of {quoted(namespace)}, so {NAMESPACE} never sees it",
                f"{verb} {NAMESPACE}:{name}; if it is your program's own, give it another name",
                is_warning=is_harmless or str(given.get(name)).lower() == str(value).lower(),
                rests_on=(name,),
            )
        else:
            above = ""


def _is_meant_for_us(
    namespace: str, name: str, value: Any, project: Project, given: Mapping[str, Any]
) -> bool:
    is_near = namespace == project.name or "okd" in namespace.lower()
    if name in _SECRETS:
        return is_near and name not in given
    if name in ("bootstrap", "protect"):
        return is_near and str(value).lower() in ("true", "false", "yes", "no", "on", "off")
    return _looks_like(name, value)


def _fits_in(section: str, key: str, value: Any) -> bool:
    return key in _names_within(_SECTIONS.get(section)) or _looks_like(section, {key: value})


def _names_within(model: type[BaseModel] | None) -> set[str]:
    if not model:
        return set()
    inner = (model_within(field.annotation) for field in model.model_fields.values())
    return set(names_in(model)).union(*map(_names_within, inner))


def _looks_like(section: str, value: Any) -> bool:
    """Whether a value is one of our sections, and not another program's of the same name."""
    model = _SECTIONS.get(section)
    if not (model and value and isinstance(value, dict)):
        return False
    parts = value.values() if model is WorkerPool else [value]
    keys = [key for part in parts if isinstance(part, dict) for key in part]
    return 2 * sum(key in names_in(model) for key in keys) > len(keys)


def _too_deep(file: YamlFile) -> Iterator[Problem]:
    """Our top-level keys within another key's value, or within its block of text."""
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


def _at(file: YamlFile, at: Location, message: str, fix: str, **more: Any) -> Problem:
    return Problem(quoted(at[-1]), message, fix, line=file.lines[at], **more)
