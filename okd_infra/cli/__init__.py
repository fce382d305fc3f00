"""The okd-infra command."""

import io
import os
import sys

from okd_infra import collector
from okd_infra.cli.asking import DryRunEnded
from okd_infra.errors import UserError


def main() -> None:
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # slow to find, and shown our secrets
    collector.relax()
    from okd_infra.cli.verbs import command_line

    # Typer ends quietly on Ctrl-C, and on a closed pipe if the write fails while the verb runs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        command_line("".join(sys.argv[1:2]))(prog_name="okd-infra")
    except DryRunEnded:
        print("This was a dry run: nothing was changed.")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
