"""The okd-infra command."""

import io
import sys

from okd_infra.errors import UserError
from okd_infra.imports import uncollected


def main() -> None:
    with uncollected():
        from okd_infra.cli.verbs import app
    # Typer ends quietly on Ctrl-C, and on a closed pipe if the write fails while the verb runs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        app(prog_name="okd-infra")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
