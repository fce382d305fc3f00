"""The list of commands, in the groups in which `--help` shows them."""

from collections.abc import Callable
from importlib.metadata import distributions
from typing import Annotated

import typer

from okd_infra.cli import access, console, diff, init, inspection, maintenance, offline, recovery
from okd_infra.cli.acceptance import acceptance
from okd_infra.cli.hosts import drain_host, resume_host
from okd_infra.cli.mirror import mirror
from okd_infra.cli.releases import releases

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Before pulumi up": [
        releases,
        init.init,
        offline.check,
        offline.plan,
        offline.render,
        mirror,
        diff.diff,
        inspection.doctor,
        acceptance,
    ],
    "Inspection and access": [
        inspection.status,
        inspection.gather,
        console.console,
        access.kubeconfig,
        access.tunnel,
        access.ssh,
        access.oc,
    ],
    "Maintenance": [
        maintenance.restart,
        maintenance.stop,
        maintenance.start,
        drain_host,
        resume_host,
        recovery.backup,
        recovery.upgrade,
    ],
    "Recovery": [
        inspection.repair,
        recovery.replace,
        recovery.restore,
        recovery.reinstall,
        maintenance.adopt,
    ],
}


def command_line() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they would print local variables, including secrets
    )
    for group, commands in _COMMANDS.items():
        for command in commands:
            parser = access.OcCommand if command is access.oc else None
            app.command(rich_help_panel=group, cls=parser)(command)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        versions = (found.version for found in distributions(name="okd-infra"))
        print("okd-infra", next(versions, "(not installed)"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """OKD and OpenShift clusters on Proxmox VE, from one short Pulumi stack file."""
