"""Holds each request against Proxmox's own API schema, where ../shared/schemas has one.

Rules: pve-common, src/PVE/JSONSchema.pm. Formats that Perl code checks are left to the handlers.
"""

import functools
import json
import re

from ...tools import CHECKOUT
from ..errors import Refusal, bad_parameter, unknown_parameter

FOLDER = CHECKOUT.parent / "shared/schemas"
TYPES = {
    "boolean": "(?i:[01]|true|false|yes|no|on|off)",
    "integer": r"[+-]?\d+",
    "number": r"[+-]?(\d+\.\d*|\.?\d+)([eE][+-]?\d+)?",
}


def check(proxmox, request, parameters):
    if schema := _schema("9.2" if proxmox.release >= (9, 0) else "8.4"):
        schema.check(proxmox.token, request, parameters)


@functools.cache
def _schema(release):
    file = FOLDER / f"proxmox-{release}.json"
    return Schema(json.loads(file.read_text())) if file.exists() else None


class Schema:
    def __init__(self, document):
        self._formats, self._paths = document["formats"], document["paths"]

    def check(self, token, request, parameters):
        method, in_path = self._find(request)
        given = {
            name: getattr(value, "name", value) for name, value in parameters.items()
        } | in_path
        declared = _properties(method.get("parameters", {}), given)
        self._check_object(declared, given)
        permissions = method.get("permissions") or {}
        if permissions.get("user") not in ("all", "world"):
            _require(token, permissions.get("check"), given)

    def _find(self, request):
        verb, _, path = request.partition(" ")
        template, in_path, parts = "", {}, path.split("/")[1:]
        while parts:
            part = parts.pop(0)
            if f"{template}/{part}" in self._paths:
                template += f"/{part}"
            elif name := self._variable_after(template):
                if name == "volume":
                    part, parts = "/".join([part, *parts]), []
                template, in_path[name] = f"{template}/{{{name}}}", part
            else:
                raise Refusal(f"Method '{request}' not implemented", 501)
        if verb not in self._paths[template]:
            raise Refusal(f"Method '{request}' not implemented", 501)
        return self._paths[template][verb], in_path

    def _variable_after(self, template):
        path = next((path for path in self._paths if path.startswith(f"{template}/{{")), None)
        return path and path.removeprefix(f"{template}/{{").partition("}")[0]

    def _check_object(self, declared, given, prefix=""):
        for name, rules in declared.items():
            if not (rules.get("optional") or "alias" in rules or name in given):
                raise bad_parameter(prefix + name, "property is missing and it is not optional")
        for name, value in given.items():
            if not (rules := declared.get(name) or _numbered(declared, name)):
                raise unknown_parameter(prefix + name)
            if (other := rules.get("requires")) and other not in given:
                raise bad_parameter(other, f"missing property - '{name}' requires this property")
            if why := _violation(rules, value):
                raise bad_parameter(prefix + name, why)
            form = rules.get("format")
            form = self._formats.get(form) if isinstance(form, str) else form
            if isinstance(form, dict):
                self._check_object(form, _property_string(form, value), f"{prefix}{name}.")


def _properties(parameters, given):
    """Flattens a schema whose properties depend on the value of one of them."""
    if "allOf" in parameters:
        return {k: v for part in parameters["allOf"] for k, v in _properties(part, given).items()}
    if name := parameters.get("type-property"):
        chosen = (each for each in parameters["oneOf"] if each["instance-type"] == given.get(name))
        return {name: parameters["type-property-schema"], **next(chosen, {}).get("properties", {})}
    return parameters.get("properties", {})


def _numbered(declared, name):
    stem = name.rstrip("0123456789")
    if stem != name and (rules := declared.get(f"{stem}[n]")):
        first, last = rules["x-index"]
        return rules if first <= int(name.removeprefix(stem)) <= last else None
    return None


def _property_string(form, text):
    default_key = next((name for name, rules in form.items() if rules.get("default_key")), "")
    found = {}
    for part in filter(None, text.split(",")):
        key, value = part.split("=", 1) if "=" in part else (default_key, part)
        rules = form.get(key, {})
        if "keyAlias" in rules:
            found[rules["keyAlias"]] = key
        found[rules.get("alias", key)] = value
    return found


def _violation(rules, value):
    kind = rules.get("type")
    if kind in TYPES and not re.fullmatch(TYPES[kind], value):
        return f"type check ('{kind}') failed - got '{value}'"
    if "enum" in rules and value not in map(str, rules["enum"]):
        return f"value '{value}' does not have a value in the enumeration"
    if "pattern" in rules and not re.fullmatch(rules["pattern"].replace("(?^", "(?"), value):
        return "value does not match the regex pattern"
    if len(value) > int(rules.get("maxLength", len(value))):
        return f"value may only be {rules['maxLength']} characters long"
    if kind in ("integer", "number"):
        least, most = float(rules.get("minimum", "-inf")), float(rules.get("maximum", "inf"))
        if not least <= float(value) <= most:
            return f"value must be from {least:g} to {most:g}"
    return None


def _require(token, rule, given):
    match rule:
        case ["perm", path, privileges, *more]:
            for any_of in [privileges] if "any" in more else [[name] for name in privileges]:
                token.require(path.format_map(given), *any_of)
        case ["perm-modify", _]:
            pass  # it depends on the path, so the route checks it
        case ["and", *rules]:
            for each in rules:
                _require(token, each, given)
        case ["or", first, *rest]:
            try:
                _require(token, first, given)
            except Refusal:
                if not rest:
                    raise
                _require(token, ["or", *rest], given)
        case _:
            raise Refusal("Permission check failed (user != root@pam)", 403)
