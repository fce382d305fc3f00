"""The options that the commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from okd_infra.operations.deployment import Deployment, open_deployment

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
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", metavar="NAME", help="Which Cluster, if the program has several."),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def opened(
    stack: str | None, config_file: Path | None, cluster: str | None, *, as_edited: bool = False
) -> Deployment:
    return open_deployment(stack, config_file, cluster, as_edited=as_edited)


def opened_with_notes(
    stack: str | None, config_file: Path | None, cluster: str | None
) -> Deployment:
    """Opens the deployment, and prints the edits that wait for `pulumi up`."""
    deployment = opened(stack, config_file, cluster)
    for note in deployment.notes:
        print(note, file=sys.stderr)
    return deployment
