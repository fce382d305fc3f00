"""The `acceptance` command, which tries a new stack's whole life on real hosts."""

from pathlib import Path
from typing import Annotated

import typer

from okd_infra.acceptance.run import run
from okd_infra.cli.offline import plan_as_text
from okd_infra.cli.options import ConfigFileOption, DryRunOption, StackOption, YesOption
from okd_infra.operations.consent import Consent


def acceptance(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The report to write.")] = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Install a new stack, test it, destroy it, and write a report. Exits with 1 on a failure."""
    if not run(stack, config_file, out, Consent(yes, dry_run), describe=plan_as_text):
        raise typer.Exit(1)
