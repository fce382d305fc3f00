"""The `releases` command."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from okd_infra.cli.interviews.questions import one_of, parsed
from okd_infra.cli.interviews.release import DISTRIBUTIONS
from okd_infra.cli.offline import STATE_TIMEOUT_SECONDS
from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.config.parsing import parse_settings
from okd_infra.config.project import Project
from okd_infra.engine.state_file import exported
from okd_infra.engine.workspace import backend_url, stack_document, stack_name
from okd_infra.errors import UserError, set_command
from okd_infra.operations.deployment import open_deployment
from okd_infra.operations.releases import Listing, installable, upgrades_of
from okd_infra.operations.stack_state import ClusterState
from okd_infra.operations.table import table
from okd_infra.upstream import catalog


def releases(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    distribution: Annotated[
        str | None, typer.Option(help="okd or openshift: what can be installed, for any stack.")
    ] = None,
    shows_all: Annotated[
        bool, typer.Option("--all", help="Also older releases, and pre-releases.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the releases that can be installed, or that this cluster can be upgraded to."""
    has_stack = stack or config_file or any(Project.nearest().stack_folder.glob("Pulumi.*.*"))
    if distribution or not has_stack:
        name = parsed("--distribution", distribution or "okd", one_of(DISTRIBUTIONS))
        listing = installable(name, catalog.read(name), None, shows_all=shows_all)
    else:
        listing = _for_stack(stack, config_file, cluster, shows_all)
    for note in listing.notes:
        print(f"note: {note}", file=sys.stderr)
    print(_as_json(listing) if as_json else _as_text(listing))


def _for_stack(
    stack: str | None, config_file: Path | None, cluster: str | None, shows_all: bool
) -> Listing:
    document = stack_document(stack, config_file)
    if (stack or not config_file) and backend_url(Project.nearest()):
        state = ClusterState.find(_exported(stack_name(stack)), cluster)
        if state.record:
            return upgrades_of(open_deployment(stack, config_file, cluster), shows_all=shows_all)
        document = state.with_program_settings(document)
    settings, _, unusable = parse_settings(document.values)
    chosen = None if unusable & {"cluster", "cluster.version"} else settings.cluster.version
    known = catalog.for_cluster(settings.cluster)
    return installable(settings.cluster.distribution, known, chosen, shows_all=shows_all)


def _exported(stack: str) -> dict[str, object]:
    try:
        return exported(stack, STATE_TIMEOUT_SECONDS)
    except UserError as error:
        if "no stack named" in str(error):
            return {}
        fix = "to list what can be installed without Pulumi, add --distribution okd or openshift"
        raise UserError(f"{error}\n  {fix}") from None


def _as_json(listing: Listing) -> str:
    report = {
        "distribution": listing.distribution,
        "running": listing.running,
        "newestGood": listing.newest_good,
        "releases": [asdict(row) for row in listing.rows],
        "notes": listing.notes,
    }
    return json.dumps(report, indent=2)


def _as_text(listing: Listing) -> str:
    running, newest = listing.running, listing.newest_good
    lines = [f"The cluster runs {running}."] if running else []
    if not listing.rows:
        return "\n".join([*lines, f"Upstream lists no {'later ' if running else ''}release."])
    rows = [(row.version, row.status, " ".join(row.reasons)) for row in listing.rows]
    lines.append(table([("RELEASE", "STATUS", ""), *rows]))
    if newest:
        lines += ["", f"The newest good release is {newest}."]
    if newest and running:
        lines.append(f"  {set_command('cluster', 'version')} {newest} && okd-infra upgrade")
    return "\n".join(lines)
