"""The names that the shell completes. They come from the project's files, with no secret."""

import re
from pathlib import Path

import typer

from okd_infra.config.project import Project
from okd_infra.engine.workspace import stack_document, stacks_with_files
from okd_infra.errors import UserError
from okd_infra.plan import Machine
from okd_infra.plan.load import load


def stack_names() -> list[str]:
    try:
        names = stacks_with_files(Project.nearest())
    except UserError:  # an error would land in the middle of the user's command line
        return []
    return [name for name in names if re.fullmatch(r"[\w.-]+", name)]


def machine_names(context: typer.Context) -> list[str]:
    return [machine.name for machine in _machines(context)]


def host_names(context: typer.Context) -> list[str]:
    return sorted({machine.host for machine in _machines(context) if not machine.is_existing})


def _machines(context: typer.Context) -> tuple[Machine, ...]:
    stack, file = context.params.get("stack"), context.params.get("config_file")
    try:
        return load(stack_document(stack, Path(file) if file else None)).plan.machines
    except UserError:
        return ()
