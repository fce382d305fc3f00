"""The commands that back up or rebuild a cluster: backup, restore, replace, upgrade, reinstall."""

from pathlib import Path
from typing import Annotated

import typer

from okd_infra.cli.completion import machine_names
from okd_infra.cli.options import (
    ClusterOption,
    ConfigFileOption,
    DryRunOption,
    JsonOption,
    StackOption,
    YesOption,
)
from okd_infra.errors import UserError
from okd_infra.operations import reinstall as reinstall_operation
from okd_infra.operations import replace as replace_operation
from okd_infra.operations import restore as restore_operation
from okd_infra.operations import upgrade as upgrade_operation
from okd_infra.operations.backup import back_up, download_scheduled, list_scheduled
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import open_deployment
from okd_infra.operations.guarding import operation


def backup(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder.")] = None,
    volumes: Annotated[
        bool, typer.Option("--volumes", help="Also back up the volumes of finish.nfs.")
    ] = False,
    scheduled: Annotated[
        bool, typer.Option("--scheduled", help="Download the helper's scheduled backups instead.")
    ] = False,
    only_list: Annotated[
        bool, typer.Option("--list", help="Only list the scheduled backups.")
    ] = False,
    as_json: JsonOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Download an etcd backup and the cluster's credentials, readable by you alone."""
    if sum((only_list, scheduled, volumes)) > 1:
        raise UserError("--list, --scheduled and --volumes exclude each other\n  give one of them")
    if as_json and not only_list:
        raise UserError("--json prints the list of backups\n  add --list")
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(is_dry_run=dry_run)
    if only_list:
        deployment.print_notes()
        list_scheduled(deployment, as_json=as_json)
        return
    with operation("backup", deployment, consent, if_interrupted="ignore") as (deployment, consent):
        folder = out or "a new folder here"
        if scheduled:
            note = "It marks them as downloaded on the helper."
            consent.announce([f"This downloads the helper's backups to {folder}. {note}"])
            download_scheduled(deployment, out)
        else:
            data = ", the volumes of finish.nfs" if volumes else ""
            consent.announce([f"This writes etcd{data} and the cluster's credentials to {folder}."])
            back_up(deployment, out, volumes=volumes)


def restore(
    backup: Annotated[str, typer.Argument(help="A folder, a scheduled backup, or latest.")],
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    rebuild: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE",
            help="Give this control-plane node a blank VM.",
            autocompletion=machine_names,
        ),
    ] = None,
    again: Annotated[
        bool,
        typer.Option("--again", help="Restore etcd again, rather than finish an earlier restore."),
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Restore the cluster from a backup, even if etcd has lost its quorum. Runs pulumi up."""
    rebuilt = [name.lower() for name in rebuild or ()]
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(yes, dry_run)
    with operation("restore", deployment, consent) as (deployment, consent):
        restore_operation.restore(deployment, backup, rebuilt, consent, again=again)


def replace(
    node: Annotated[str, typer.Argument(help="A node, or a helper.", autocompletion=machine_names)],
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="The new VM's host.")] = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Give a node a blank VM under the same name, address and MAC. Runs pulumi up."""
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(yes, dry_run)
    with operation("replace", deployment, consent) as (deployment, consent):
        replace_operation.replace(deployment, node, host, consent)


def upgrade(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="The cluster checks no signature and no precondition.")
    ] = False,
    allow_not_recommended: Annotated[
        bool, typer.Option("--allow-not-recommended", help="Accept the release's known risks.")
    ] = False,
    ignore_obstacles: Annotated[
        bool, typer.Option("--ignore-obstacles", help="Go on despite the obstacles listed.")
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Check the cluster, back it up, and upgrade it to cluster.version. Runs pulumi up."""
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(yes, dry_run)
    with operation("upgrade", deployment, consent) as (deployment, consent):
        upgrade_operation.upgrade(
            deployment,
            consent,
            is_forced=force,
            accepts_risks=allow_not_recommended,
            ignores_obstacles=ignore_obstacles,
        )


def reinstall(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    confirm: Annotated[
        str | None, typer.Option(metavar="NAME", help="The cluster's name, to skip the question.")
    ] = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Delete the cluster, and install a new one on the same helper. Runs pulumi up."""
    deployment = open_deployment(stack, config_file, cluster)
    # The name also answers the question about a repair, so that a killed run can be repeated.
    is_confirmed = (confirm or "").lower() == deployment.access.plan.settings.cluster.name
    consent = Consent(yes or is_confirmed, dry_run)
    with operation("reinstall", deployment, consent) as (deployment, consent):
        reinstall_operation.reinstall(deployment, confirm, consent)
