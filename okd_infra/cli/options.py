"""The options that the commands share."""

from pathlib import Path
from typing import Annotated

import typer

from okd_infra.cli.completion import stack_names

StackOption = Annotated[
    str | None,
    typer.Option(
        "--stack",
        "-s",
        metavar="NAME",
        help="The stack. Default: the selected or the only one.",
        autocompletion=stack_names,
    ),
]
ConfigFileOption = Annotated[
    Path | None,
    typer.Option("--config-file", metavar="FILE", help="Read this file, not Pulumi.NAME.yaml."),
]
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", metavar="NAME", help="Which Cluster, if the program has several."),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
