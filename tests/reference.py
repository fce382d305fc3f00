"""Writes the settings' page, schema and Python types from the models: python -m tests.reference"""

import ast
import inspect
import itertools
import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from okd_infra.config import addons, address_range, keys, models, urls, yamlfile
from okd_infra.config import cluster_values as c
from okd_infra.config import values as v
from okd_infra.config.on_change import OnChange, Rule, declared_on
from okd_infra.config.parsing import model_within
from okd_infra.errors import NAMESPACE
from okd_infra.findings import PREFLIGHT_CHECKS
from okd_infra.plan.rules import OLDEST_RELEASE
from tests.stacks import plan_of

CHECKOUT = Path(__file__).parents[1]
KINDS = {
    v.Address: "address",
    address_range.AddressRange: "range",
    v.Domain: "domain",
    urls.Endpoint: "endpoint",
    v.Export: "export",
    v.Flag: "flag",
    v.Folder: "path",
    v.GiB: "size",
    v.Label: "name",
    v.Mac: "MAC",
    v.MiB: "size",
    v.Network: "network",
    v.Host: "host",
    urls.BaseUrl: "URL",
    urls.ProxyUrl: "URL",
    v.Repository: "repository",
    v.Seconds: "duration",
    urls.Url: "URL",
    v.Version: "release",
    keys.PrivateKey: "key",
    keys.PublicKey: "key",
    keys.HostKey: "key",
    keys.PullSecret: "JSON",
    keys.TrustBundle: "PEM",
    c.LabelValue: "value",
    c.Interface: "text",
    addons.ChartValues: "values",
}
SPELLINGS = {
    "address": "IPv4, such as `192.168.40.15`.",
    "domain": "Any case, with or without a final dot.",
    "duration": "`30s`, `90 min`, `1.5h`, `1h30m`.",
    "endpoint": "`pve`, `pve:8006`, or a pasted URL with `/api2/json` or a `#fragment`.",
    "export": "`SERVER:/PATH` of an NFS server, or `nfs://SERVER/PATH`.",
    "flag": "`true` or `false`, `yes` or `no`, `on` or `off`, quoted or not.",
    "host": "A domain or an IPv4 address.",
    "key": "OpenSSH's format: Ed25519, ECDSA, or RSA from 2048 bits. Not DSA.",
    "list": "A list of single values may be one text, with commas between them; keys, one a line.",
    "MAC": "Any case, with `:`, `-`, `.` or no separator. Quote one that has no separator.",
    "name": "Letters, digits and inner hyphens. It is turned to lower case.",
    "network": "`192.168.40.0/24` or `192.168.40.0/255.255.255.0`, of any prefix length.",
    "number": '`3` or `"3"`. YAML reads `010` as 8, which causes a warning.',
    "range": "`192.168.40.10-192.168.40.39`, `192.168.40.10-39`, or `192.168.40.32/27`.",
    "release": "`4.21.0-okd-scos.11`, `4.15.0-0.okd-2024-03-10-010116`, or `4.20.2` for OpenShift. "
    "From {}.{} on.".format(*OLDEST_RELEASE),
    "size": "`16G`, `16 GB`, `16Gi`, `16384MiB`. Every unit is binary. A bare `16` is refused.",
    "URL": "http or https. Only a proxy may have a login, with `@`, `#` and `/` percent-encoded.",
}
RULES = {
    Rule.AT_ONCE: "Applies at once, also for `okd-infra` commands. The cluster does not change.",
    Rule.UPDATE: "Is applied by `pulumi up`. No machine restarts.",
    Rule.NODES: "Is applied by `pulumi up`, which [may drain or reboot nodes](node-settings.md).",
    Rule.RESTART: "Is stored by `pulumi up`, and takes effect with `okd-infra restart`.",
    Rule.GROW_ONLY: "Is applied by `pulumi up` if it adds, and refused if it removes.",
    Rule.NEW_HELPER: "Makes `pulumi up` delete the helper's VM and create another.",
    Rule.NEW_MACHINES: "Applies to VMs and disks that are created from then on.",
    Rule.REPLACE: "Applies to that machine once `okd-infra replace` rebuilds it.",
    Rule.UPGRADE: "Reaches the nodes only by `okd-infra upgrade`.",
    Rule.FROZEN: "Is refused. For a setting of one machine, that holds while the machine exists.",
}
PAGE = """\
<!-- Generated from okd_infra/config/models.py by `python -m tests.reference`. -->
# Settings

A stack's settings are in `Pulumi.NAME.yaml` under `config:`, each top-level key with the prefix
`okd-infra:`. `okd-infra check` names every mistake. For completion in an editor, start with:

```yaml
# yaml-language-server: $schema=stack.schema.json
```

## Where settings come from

`check`, `plan` and `render` find them as Pulumi does. The stack file is in the project's
`stackConfigDir`, if it has one.

1. `config:` in the stack file comes first.
2. Its `environment:` fills in the keys that this leaves out. Offline, only literal values under
   `values.pulumiConfig` can be read, and a warning says so if there is more.
3. `config:` in `Pulumi.yaml` gives each top-level key that is still unset; its sections are not
   merged with the stack's. There, a section goes under `value:`.

Pulumi ignores a setting that is outside `config:`, indented too far, or in another namespace. A key
without a prefix is in the project's namespace. `check` and `pulumi up` refuse such a setting, with
its line. A program is not told of `pulumi up --config-file FILE`, so run
`okd-infra check --config-file FILE` first. Do so too before `pulumi config set`, which deletes from
the file whatever is outside `config:`. A top-level key that only holds anchors is not refused.

## How a setting may change

The column *Change* says what an edit does once the cluster is installed. Where it is empty, the
rule of the enclosing setting applies, or each inner setting has its own. `okd-infra diff` and each
preview list your edits with their effects.

{rules}

{sections}

## Secrets

Set each with `pulumi config set --secret okd-infra:NAME`; one in plain text causes a warning.
`check`, `plan` and `render` need none of them.
`proxmox.endpoint`, the proxy URLs, public keys and the trust bundle may be secrets too.

{secrets}

## Default sizes

{sizes}

## Live checks

`preflight.skip` takes: {checks}.

## Spellings

A file may be UTF-8 or UTF-16, with a byte order mark and CRLF. Choices may be in any case, and an
empty value means the default. Anchors, aliases, `<<` and `!!str` work; custom tags are refused.

{spellings}

## Limits

{limits}
"""


TYPES = """\
\"""The settings as a program gives them. Generated by `python -m tests.reference`.\"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

import pulumi


{classes}


Args = ClusterArgs | Mapping[str, Any]
"""


class Setting(NamedTuple):
    name: str
    annotation: object
    field: object
    doc: str


def settings_of(model):
    hints, docs = get_type_hints(model, include_extras=True), {}
    for base in reversed(model.__mro__[: model.__mro__.index(models.Section)]):
        for first, second in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr):
                docs[first.target.id] = second.value.value
    return [
        Setting(field.alias, without_none(undeclared(hints[name])), field, docs[name])
        for name, field in model.model_fields.items()
    ]


def undeclared(annotation):
    """The type without its declaration of how it may change."""
    if get_origin(annotation) is not Annotated:
        return annotation
    base, *extras = get_args(annotation)
    extras = [each for each in extras if not isinstance(each, OnChange)]
    return Annotated[base, *extras] if extras else base


def without_none(annotation):
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (each for each in get_args(annotation) if each is not NoneType)
    return annotation


def kind_of(annotation):
    is_text = get_origin(annotation) is Annotated and get_args(annotation)[0] is str
    listed = (kind for known, kind in KINDS.items() if known == annotation)
    return next(listed, "text" if is_text else None)


def describe(annotation):
    """A type's name on the page, and its schema."""
    if kind := kind_of(annotation):
        if kind == "flag":
            return kind, {"enum": [True, False, "true", "false", "yes", "no", "on", "off"]}
        if kind in ("value", "values"):
            return kind, {}
        if kind in ("size", "duration"):
            return kind, {"type": "string", "pattern": r"^([0-9.]+\s*[A-Za-z]+\s*)+$"}
        may_be_digits = kind in ("MAC", "name", "text")
        return kind, or_secure({"type": ["string", "integer"] if may_be_digits else "string"})
    base, *extras = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    if get_origin(base) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(base)), {"enum": get_args(base)}
    if get_origin(base) is tuple:
        name, item = describe(get_args(base)[0])
        schema = {"type": "array", "items": item}
        return f"list of {name}", {
            "anyOf": [schema, item]
        } if v.Many in extras or v.Lines in extras else schema
    if get_origin(base) is dict:
        name, item = describe(get_args(base)[1])
        return f"{name} by name", {"type": "object", "additionalProperties": item}
    if base is int:
        least, most = extras[0].func.least, extras[0].func.most
        schema = {"type": ["integer", "string"], "pattern": "^[0-9]+$"}
        return f"{least} to {most}", {**schema, "minimum": least, "maximum": most}
    return "section", {"$ref": f"#/definitions/{base.__name__}"}


def or_secure(schema):
    return {"anyOf": [schema, {"$ref": "#/definitions/Secure"}]}


def default_of(setting):
    """As it would be typed, or None."""
    default = setting.field.default
    if setting.field.is_required() or setting.field.default_factory or default in (None, ()):
        return None
    if setting.annotation == v.Seconds:
        return f"{default // 60}m"
    return json.loads(json.dumps(default, default=str))


def object_schema(settings, prefix=""):
    properties = {}
    for setting in settings:
        schema = {"description": setting.doc, **describe(setting.annotation)[1]}
        if (default := default_of(setting)) is not None:
            schema["default"] = default
        properties[prefix + setting.name] = schema
    required = [prefix + setting.name for setting in settings if setting.field.is_required()]
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": required} if required else {})


def sections(model=models.Settings, key=""):
    """Each model with its key, outermost first."""
    yield key, model
    for setting in settings_of(model):
        if inner := model_within(setting.annotation):
            kind = describe(setting.annotation)[0]
            suffix = {"section": "", "list of section": "[]", "section by name": ".NAME"}[kind]
            yield from sections(inner, f"{key}.{setting.name}{suffix}".lstrip("."))


def schema():
    prefix = f"{NAMESPACE}:"
    config = object_schema(settings_of(models.Settings), prefix)
    for secret in settings_of(models.Secrets):
        described = {"description": secret.doc, **or_secure(describe(secret.annotation)[1])}
        config["properties"][prefix + secret.name] = described
    config["patternProperties"] = {f"^(?!{prefix}).*:": {}}  # other packages' settings
    definitions = {m.__name__: object_schema(settings_of(m)) for key, m in sections() if key}
    definitions["Secure"] = {
        "type": "object",
        "properties": {"secure": {"type": "string"}},
        "required": ["secure"],
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An okd-infra stack file",
        "type": "object",
        "properties": {"config": config},
        "required": ["config"],
        "definitions": definitions,
    }


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def settings_table(model):
    def default_cell(setting):
        if (default := default_of(setting)) is None:
            return "required" if setting.field.is_required() else ""
        return f"`{json.dumps(default)}`".replace('"', "")

    def rule_cell(setting):
        on_change = declared_on(setting.field)
        return on_change.rule.value if on_change else ""

    rows = [
        (f"`{s.name}`", describe(s.annotation)[0], default_cell(s), rule_cell(s), s.doc)
        for s in settings_of(model)
    ]
    return table(("Setting", "Type", "Default", "Change", "Meaning"), rows)


def default_sizes():
    agent = {"cluster.installer": "agent"}
    machines = {
        "Helper": plan_of().helpers[0],
        "Helper with `imageCache` or `finish.nfs`": plan_of({"finish.nfs": True}).helpers[0],
        "Bootstrap": plan_of().machine("bootstrap"),
        "Control plane": plan_of().control_plane[0],
        "First control-plane node, agent installer": plan_of(agent).control_plane[0],
        "Single node": plan_of({**agent, "controlPlane.count": 1}).control_plane[0],
        "Worker": plan_of({"workers.a.count": 1}).workers[0],
    }
    return [
        (name, m.cores, f"{m.memory_mib // 1024} GiB", f"{m.disk_gib} GiB")
        for name, m in machines.items()
    ]


def page():
    keys_by_model = {}
    for key, model in sections():
        keys_by_model.setdefault(model, []).append(key)
    parts = []
    for model, (key, *others) in keys_by_model.items():
        also = f"Also at {', '.join(f'`{other}`' for other in others)}.\n\n" if others else ""
        parts.append(f"## {key or 'Top level'}\n\n{also}{settings_table(model)}")
    mebibytes = f"{yamlfile.MOST_BYTES >> 20} MiB"
    limits = [
        ("Machines in a stack", f"{models.MOST_MACHINES:,}"),
        ("Size of the stack file", mebibytes),
        ("Size of all extra manifests", mebibytes),
        ("Keys and values, with aliases expanded", f"{yamlfile.MOST_VALUES:,}"),
        ("Levels of nesting", yamlfile.DEEPEST_NESTING),
        ("Characters in a node's name with its zone", 63),
    ]
    return PAGE.format(
        sections="\n\n".join(parts),
        rules=table(("Change", "An edit"), [(rule.value, RULES[rule]) for rule in Rule]),
        secrets=settings_table(models.Secrets),
        sizes=table(("Machine", "Cores", "Memory", "Disk"), default_sizes()),
        checks=", ".join(f"`{check}`" for check in PREFLIGHT_CHECKS),
        spellings=table(("Type", "Accepted"), SPELLINGS.items()),
        limits=table(("What", "At most"), limits),
    )


def python_type(annotation, is_secret):
    if kind := kind_of(annotation):
        if kind == "values":
            return "Mapping[str, Any] | str"
        return "bool" if kind == "flag" else "pulumi.Input[str]" if is_secret else "str"
    base = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if get_origin(base) is Literal:
        return f"Literal[{', '.join(map(json.dumps, get_args(base)))}]"
    if get_origin(base) is tuple:
        return f"Sequence[{python_type(get_args(base)[0], is_secret)}]"
    if get_origin(base) is dict:
        return f"Mapping[str, {python_type(get_args(base)[1], is_secret)}]"
    return "int" if base is int else f"{base.__name__}Dict"


def typed_dict(name, *parts):
    lines = [f"class {name}(TypedDict, total=False):"]
    for model in parts:
        for setting in settings_of(model):
            kind = python_type(setting.annotation, is_secret=not setting.field.repr)
            is_required = setting.field.is_required() and model is not models.Settings
            lines.append(f"    {setting.name}: {f'Required[{kind}]' if is_required else kind}")
    return "\n".join(lines)


def python_types():
    inner_first = dict.fromkeys(model for key, model in reversed([*sections()]) if key)
    classes = [typed_dict(f"{model.__name__}Dict", model) for model in inner_first]
    classes.append(typed_dict("ClusterArgs", models.Settings, models.Secrets))
    return TYPES.format(classes="\n\n\n".join(classes))


def generated():
    return {
        CHECKOUT / "docs/settings.md": page(),
        CHECKOUT / "okd_infra/components/args.py": python_types(),
        CHECKOUT / "stack.schema.json": json.dumps(schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
