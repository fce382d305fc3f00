"""The okd-infra command."""

import io
import sys

from okd_infra.cli.commands import command_line
from okd_infra.errors import UserError
from okd_infra.operations.consent import DryRunEnded


def main() -> None:
    # Typer exits quietly on a closed pipe, but only if the write fails while the command runs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        command_line()(prog_name="okd-infra")
    except DryRunEnded:
        print("This was a dry run: nothing was changed.")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
