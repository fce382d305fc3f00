"""The commands around a host's reboot: drain-host and resume-host."""

from typing import Annotated

import typer

from okd_infra.cli.completion import host_names
from okd_infra.cli.options import (
    ClusterOption,
    ConfigFileOption,
    DryRunOption,
    StackOption,
    YesOption,
)
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import open_deployment
from okd_infra.operations.guarding import operation
from okd_infra.operations.hosts import Drain, Resume

HostArgument = Annotated[
    str, typer.Argument(help="Its name in Proxmox.", autocompletion=host_names)
]


def drain_host(
    host: HostArgument,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Go on despite this cost, as a refusal names it."),
    ] = None,
    copy_disks: Annotated[
        bool, typer.Option("--copy-disks", help="Also migrate VMs whose disks are local.")
    ] = False,
    no_migrate: Annotated[
        bool, typer.Option("--no-migrate", help="Shut down even the VMs that could migrate.")
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Make a host safe to reboot: migrate this cluster's VMs, or drain and shut them down."""
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(yes, dry_run)
    with operation("drain-host", deployment, consent, "refuse") as (deployment, consent):
        drain = Drain(deployment, consent, host)
        drain.run(accepted=accept or (), migrates=not no_migrate, copies_disks=copy_disks)


def resume_host(
    host: HostArgument,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    no_migrate: Annotated[
        bool, typer.Option("--no-migrate", help="Leave the migrated VMs where they are.")
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Undo drain-host: start the VMs or migrate them back, and wait until healthy."""
    deployment, consent = open_deployment(stack, config_file, cluster), Consent(yes, dry_run)
    # Like `start`, this must work whatever Pulumi's state holds.
    with operation("resume-host", deployment, consent, "ignore") as (deployment, consent):
        Resume(deployment, consent, host).run(migrates=not no_migrate)
