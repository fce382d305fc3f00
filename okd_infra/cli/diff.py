"""`okd-infra diff`: the changes that the next `pulumi up` would make, and the lab's drift."""

import json
import sys
from typing import Annotated

import typer

from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.config.keys import public_half
from okd_infra.errors import ConfigError
from okd_infra.operations import drift, placement, waiting_edits
from okd_infra.operations.deployment import open_deployment
from okd_infra.state import edits
from okd_infra.state.changes import format_changes


def diff(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
    no_drift: Annotated[
        bool, typer.Option("--no-drift", help="List only the edits, and do not contact the lab.")
    ] = False,
) -> None:
    """List what pulumi up would change, and any drift. Exits with 2 if pulumi up would refuse."""
    deployment = open_deployment(stack, config_file, cluster)
    if not no_drift:
        deployment = placement.for_host_edits(deployment)
    document, record = deployment.document, deployment.record
    checked = waiting_edits.edited(deployment)
    changes = waiting_edits.next_changes(deployment, checked)
    if not as_json:  # first, because a lab that is off takes a while to time out
        print(format_changes(changes, is_whole=True))
    found = drift.find(deployment) if record and not no_drift else None
    if as_json:
        listed = [change.as_json() for change in changes]
        print(json.dumps({"changes": listed, "drift": found and found.as_json()}, indent=2))
    elif found:
        print(f"\n{found.text() or 'No drift.'}")
    if from_program := deployment.state.from_program:
        sections = ", ".join(from_program)
        print(f"note: the program sets {sections}; pulumi preview compares those", file=sys.stderr)
    if record:
        public_key = public_half(deployment.access.private_key)
        problems = edits.review(checked.plan, public_key, record, deployment.secrets)
        if refusals := [problem for problem in problems if not problem.is_warning]:
            raise ConfigError(document.source, document.located(refusals))
