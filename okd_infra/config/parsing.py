"""Turns given values into models, and pydantic's errors into one problem per mistake."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from okd_infra.config.models import SECRET_KEYS, Secrets, Settings
from okd_infra.config.values import ENCRYPTED
from okd_infra.errors import (
    NAMESPACE,
    Invalid,
    Location,
    Problem,
    dotted,
    quoted,
    set_command,
)

Model = TypeVar("Model", bound=BaseModel)

MISSING = "is missing"
UNREADABLE = "is encrypted, so it cannot be read offline"
_MOST_EXPLAINED = 100
# Where a setting in the wrong section may belong.
_SECTIONS = ("cluster", "proxmox", "network", "dns", "loadBalancer", "finish")
# For a required setting: its example in messages, and its substitute while the rest is checked.
EXAMPLES: dict[str, Any] = {
    "cluster": {"name": "okd", "baseDomain": "lab.example", "version": "4.21.0-okd-scos.11"},
    "proxmox": {"endpoint": "https://pve.lab.example:8006/"},
    "libvirt": {"uri": "qemu:///system"},
    "network": {"cidr": "192.168.40.0/24"},
}


def parse(model: type[Model], given: Mapping[str, Any]) -> tuple[Model, list[Problem], set[str]]:
    """Parses the valid values. Returns the model, the problems, and the keys that were left out.

    Leaving the bad values out lets the cross-field rules run too, so one run names every mistake.
    """
    values = _copied(given)
    problems: list[Problem] | None = None
    unusable: set[str] = set()
    while True:
        try:
            return model.model_validate(values), problems or [], unusable
        except ValidationError as failure:
            errors = failure.errors()
        if problems is None:
            problems = _explain(model, errors)
            unusable.update(key for problem in problems for key in problem.rests_on)
        unusable.update(_leave_out(values, error) for error in errors)


def parse_settings(given: Mapping[str, Any]) -> tuple[Settings, list[Problem], set[str]]:
    """Parses all of a stack's values but its secrets."""
    return parse(Settings, {key: value for key, value in given.items() if key not in SECRET_KEYS})


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value


def _location(error: ErrorDetails) -> Location:
    return tuple(part for part in error["loc"] if part != "[key]")


def _example(location: Location) -> Any:
    example: Any = EXAMPLES
    for part in location:
        example = example.get(part) if isinstance(example, dict) else None
    return _copied(example)


def _leave_out(values: dict[str, Any], error: ErrorDetails) -> str:
    """Removes a bad value, or replaces it with its example. Returns the value's key."""
    location = _location(error)
    example = _example(location)
    if location[-3:-2] == ("nodes",) and location[-1] == "name":
        example = f"unnamed{location[-2]}"
    if error["type"] == "missing" and example is None:
        location = location[:-1]
    # Taking one item out of a list would renumber the others.
    while isinstance(location[-1], int):
        location = location[:-1]
    parent: Any = values
    for part in location[:-1]:
        try:
            parent = parent[part]
        except (LookupError, TypeError):
            return dotted(location)
    if not isinstance(parent, dict):
        values[str(location[0])] = _example(location[:1])
    elif example is None:
        parent.pop(location[-1], None)
    else:
        parent[location[-1]] = example
    return dotted(location)


def _explain(model: type[BaseModel], errors: Sequence[ErrorDetails]) -> list[Problem]:
    explained = [(error["type"], _problem(model, error)) for error in errors[:_MOST_EXPLAINED]]
    misspelt = {key for _, problem in explained for key in problem.rests_on}
    keys = [problem.key for _, problem in explained]
    problems = [
        problem
        for kind, problem in dict.fromkeys(explained)
        if not (kind == "missing" and problem.key in misspelt)
        if not (kind == "too_short" and any(key.startswith(f"{problem.key}[") for key in keys))
    ]
    if rest := errors[_MOST_EXPLAINED:]:
        message = f"is the first of {len(rest):,} more that are wrong"
        problems.append(Problem(dotted(_location(rest[0])), message, "fix the others first"))
    return problems


def _problem(model: type[BaseModel], error: ErrorDetails) -> Problem:
    location, kind, context = _location(error), error["type"], error.get("ctx", {})
    key = dotted(location)
    # This key may be part of a password, so it is not shown. Within braces, YAML starts a new key
    # at a comma, and it reads NAME:PASSWORD without a space as one key.
    if model is Secrets and location[1:] and (error["loc"][-1] == "[key]" or not error["input"]):
        what = "password" if location[0] == "adminPasswords" else "value"
        fix = f"write NAME: {what.upper()}, with the {what} in quotes"
        return Problem(dotted(location[:1]), f"has an entry that is not a name with a {what}", fix)
    if kind == "extra_forbidden" and "@" in str(location[-1]):
        message = "has a value that YAML splits at a comma"
        return Problem(dotted(location[:-1]), message, "put it in quotes")
    if error["input"] is ENCRYPTED and kind != "extra_forbidden":  # Pulumi will decrypt it
        fix = "okd-infra doctor and pulumi preview check it"
        return Problem(key, UNREADABLE, fix, is_warning=True)
    if isinstance(cause := context.get("error"), Invalid):
        return Problem(key, str(cause), cause.fix)
    given = "this" if model is Secrets else quoted(error["input"])
    match kind:
        case "extra_forbidden":
            return _unknown(model, location)
        case "missing":
            example = _example(location)
            if isinstance(example, dict):
                return Problem(key, MISSING, f"add it, with {', '.join(example)}")
            return Problem(key, MISSING, f"add it, such as {example}" if example else "add it")
        case "literal_error":
            choices = context["expected"].replace("'", "")
            return Problem(key, f"{given} is not one of the choices", f"use {choices}")
        case "model_type" | "dict_type":
            return Problem(key, f"should hold settings, not {given}", "indent KEY: VALUE below it")
        case "tuple_type":
            return Problem(key, f"should be a list, not {given}", "start each item with a dash")
        case "too_short":
            return Problem(key, "is empty", "list at least one")
        case "too_long":
            return Problem(key, "has too many items", f"list at most {context['max_length']}")
    return Problem(key, error["msg"], "see docs/settings.md")


def _unknown(model: type[BaseModel], location: Location) -> Problem:
    section, name = location[:-1], str(location[-1])
    known = names_in(_model_at(model, section)) + ([] if section else names_in(Secrets))
    by_lower = {setting.lower(): setting for setting in known}
    owners = [each for each in _SECTIONS if name in names_in(_model_at(Settings, (each,)))]
    close = get_close_matches(name.lower().replace("_", "")[:64], by_lower, n=1)
    if name.partition(".")[0] in known:
        meant = dotted((*section, *name.split(".")))
        fix = f"nest it, or remove it and run: {set_command(*section, *name.split('.'))} VALUE"
    elif section and name in names_in(Settings) + names_in(Secrets) and not close:
        meant = name
        fix = f"line it up with the other keys under config:, as {NAMESPACE}:{name}"
    elif len(owners) == 1 and not (close and close[0] in (name[:-1].lower(), f"{name}s".lower())):
        meant = f"{owners[0]}.{name}"
        fix = f"did you mean {meant}?"
    elif close:
        meant = dotted((*section, by_lower[close[0]]))
        fix = f"did you mean {by_lower[close[0]]}?"
    else:
        return Problem(dotted(location), "unknown setting", f"known here: {', '.join(known)}")
    return Problem(dotted(location), "unknown setting", fix, rests_on=(meant,))


def names_in(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    parts = iter(part for part in location if isinstance(part, str))
    for part in parts:
        annotation = next(f.annotation for f in model.model_fields.values() if f.alias == part)
        if getattr(annotation, "__origin__", None) is dict:
            next(parts, None)  # a pool's name
        model = model_within(annotation) or model
    return model


def model_within(annotation: Any) -> type[BaseModel] | None:
    """The section type that a field holds, alone or in a list or mapping."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_within, get_args(annotation))), None)
