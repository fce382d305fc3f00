"""Finds the stack, its files and its backend in the same way as Pulumi."""

import hashlib
import json
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from okd_infra.config.project import SUFFIXES, Project
from okd_infra.config.stackfile import Document, read_stack_file
from okd_infra.errors import UserError, quoted


def stack_name(stack: str | None) -> str:
    """Returns the given stack, else the one that Pulumi has selected, else the only one."""
    project = Project.nearest()
    if name := stack or os.environ.get("PULUMI_STACK") or _selected(project):
        if not re.fullmatch(r"([\w.-]+/){0,2}[\w.-]{1,100}", name, re.ASCII):
            raise UserError(
                f"{quoted(name)} is not a stack name\n"
                "  use letters, digits, dots and hyphens; name a file with --config-file"
            )
        return name
    if not (names := stacks_with_files(project)):
        raise UserError(
            f"there is no Pulumi.NAME.yaml in {project.stack_folder.resolve()}\n"
            "  make one with okd-infra init, or name a file with --config-file"
        )
    if len(names) > 1:
        raise UserError(f"no stack is selected\n  add --stack with one of: {', '.join(names)}")
    return names[0]


def stacks_with_files(project: Project) -> list[str]:
    files = (file for suffix in SUFFIXES for file in project.stack_folder.glob(f"Pulumi.*{suffix}"))
    return sorted({file.stem.removeprefix("Pulumi.") for file in files})


def stack_document(stack: str | None, config_file: Path | None) -> Document:
    """Reads the settings from the files alone, without decrypting secrets."""
    project = Project.nearest()
    document = read_stack_file(config_file or project.stack_file(stack_name(stack)), project)
    given = {"--stack": stack, "--config-file": config_file}
    options = (f"{flag} {shlex.quote(str(value))}" for flag, value in given.items() if value)
    return replace(document, pulumi_options=" ".join(options))


def backend_url(project: Project) -> str | None:
    """Returns the URL of Pulumi's state backend, if one is set."""
    if url := os.environ.get("PULUMI_BACKEND_URL") or project.file.get("backend", "url"):
        return str(url)
    if url := _read_pulumi_home("credentials.json").get("current"):
        return str(url)
    return "https://api.pulumi.com" if os.environ.get("PULUMI_ACCESS_TOKEN") else None


def pulumi_home() -> Path:
    return Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")


def _selected(project: Project) -> str | None:
    """Reads the stack that `pulumi stack select` saved. Asking Pulumi would need its backend."""
    path = os.fsencode(os.path.abspath(project.file.path))  # noqa: PTH100 (keeps symlinks)
    digest = hashlib.sha1(path, usedforsecurity=False).hexdigest()
    workspace = _read_pulumi_home(f"workspaces/{project.name}-{digest}-workspace.json")
    # Newer versions remember a stack for each backend.
    name = workspace.get("stacks", {}).get(backend_url(project)) or workspace.get("stack")
    return str(name) if name else None


def _read_pulumi_home(name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((pulumi_home() / name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
