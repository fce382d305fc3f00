"""The options that every verb shares, and the stack that they name."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml

from okd_infra.config.problems import UserError, quoted

if TYPE_CHECKING:
    from okd_infra.cli.deployment import Deployment

StackOption = Annotated[
    str | None,
    typer.Option(
        "--stack", "-s", metavar="NAME", help="The stack. Default: the selected or the only one."
    ),
]
ConfigFileOption = Annotated[
    Path | None,
    typer.Option("--config-file", metavar="FILE", help="Read this file, not Pulumi.NAME.yaml."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_SUFFIXES = (".yaml", ".yml")


def project_file() -> Path | None:
    """The nearest Pulumi.yaml, here or above."""
    folders = (Path.cwd(), *Path.cwd().parents)
    candidates = (folder / f"Pulumi{suffix}" for folder in folders for suffix in _SUFFIXES)
    return next(filter(Path.is_file, candidates), None)


def project_settings(project: Path) -> dict[str, Any]:
    """Empty if the file is missing or broken. Pulumi has the better message for that."""
    try:
        settings = yaml.load(project.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError):
        return {}
    return settings if isinstance(settings, dict) else {}


def stack_name(stack: str | None) -> str:
    """The stack that was named, else the one that Pulumi has selected, else the only one."""
    project = project_file()
    if name := stack or os.environ.get("PULUMI_STACK") or (project and _selected(project)):
        if not re.fullmatch(r"([\w.-]+/){0,2}[\w.-]{1,100}", name, re.ASCII):
            raise UserError(
                f"{quoted(name)} is not a stack name\n"
                "  use letters, digits, dots and hyphens; name a file with --config-file"
            )
        return name
    folder = project.parent if project else Path.cwd()
    files = (file for suffix in _SUFFIXES for file in folder.glob(f"Pulumi.*{suffix}"))
    names = sorted({file.stem.removeprefix("Pulumi.") for file in files})
    if not names:
        raise UserError(
            f"there is no Pulumi.NAME.yaml in {folder}\n"
            "  make one with okd-infra init, or name a file with --config-file"
        )
    if len(names) > 1:
        raise UserError(f"no stack is selected\n  add --stack with one of: {', '.join(names)}")
    return names[0]


def stack_file(stack: str | None, config_file: Path | None) -> Path:
    if config_file:
        return config_file
    project = project_file() or Path("Pulumi.yaml")
    name = stack_name(stack).rpartition("/")[2]
    return Path(os.path.relpath(project.with_name(f"Pulumi.{name}{project.suffix}")))


def opened(stack: str | None, config_file: Path | None) -> "Deployment":
    from okd_infra.cli.deployment import open_deployment

    return open_deployment(stack, config_file)


def pulumi_home() -> Path:
    return Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")


def _selected(project: Path) -> str | None:
    """What `pulumi stack select` left behind. Running Pulumi to ask would need its backend."""
    digest = hashlib.sha1(os.fsencode(project), usedforsecurity=False).hexdigest()
    name = project_settings(project).get("name")
    record = pulumi_home() / "workspaces" / f"{name}-{digest}-workspace.json"
    try:
        return str(json.loads(record.read_bytes())["stack"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
