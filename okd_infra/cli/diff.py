"""`okd-infra diff`: the list of changes that the next `pulumi up` would make."""

import json
import sys

from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.config.keys import public_half
from okd_infra.errors import ConfigError
from okd_infra.operations.deployment import open_deployment
from okd_infra.state import edits
from okd_infra.state.changes import changes, format_changes


def diff(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what pulumi up would change, and the effects. Exits with 2 if it would refuse."""
    deployment = open_deployment(stack, config_file, cluster, as_edited=True)
    document, record, plan = deployment.document, deployment.record, deployment.access.plan
    # Only the program knows the current values of the sections that it passes to Cluster.
    from_program = deployment.state.from_program
    listed_changes = [
        change
        for change in changes(record, plan, deployment.secrets, document.encrypted_keys)
        if not record or change.setting.partition(".")[0] not in from_program
    ]
    if as_json:
        print(json.dumps({"changes": [change.as_json() for change in listed_changes]}, indent=2))
    else:
        print(format_changes(listed_changes, is_whole=True))
    if from_program:
        sections = ", ".join(from_program)
        print(f"note: the program sets {sections}; pulumi preview compares those", file=sys.stderr)
    if record:
        problems = edits.review(plan, public_half(deployment.access.private_key), record)
        if refusals := [problem for problem in problems if not problem.is_warning]:
            raise ConfigError(document.source, document.located(refusals))
