"""The commands for a running cluster: adopt, restart, stop and start."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

from okd_infra.cli.completion import machine_names
from okd_infra.cli.options import (
    ClusterOption,
    ConfigFileOption,
    DryRunOption,
    StackOption,
    YesOption,
)
from okd_infra.hypervisors.power import Power
from okd_infra.operations import adopt as adopt_operation
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment, open_deployment
from okd_infra.operations.guarding import IfInterrupted, adoption, operation
from okd_infra.plan import History


def adopt(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Import an existing cluster into this stack, after Pulumi's state was lost. Runs pulumi up."""
    history = History(is_installed=True)
    opener = partial(
        open_deployment, stack, config_file, cluster, as_edited=True, default_history=history
    )
    with adoption(opener, Consent(yes, dry_run)) as (deployment, consent):
        adopt_operation.adopt(deployment, consent)


def restart(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Default: the machines with pending changes.", autocompletion=machine_names
        ),
    ] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Apply hardware changes, one machine at a time: drain, power-cycle, wait until healthy."""
    with _power("restart", open_deployment(stack, config_file, cluster), dry_run) as power:
        power.restart(names or [])


def stop(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    force: Annotated[bool, typer.Option("--force", help="Also in the first 24 hours.")] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Shut down the workers, the control plane and the helpers, in that order."""
    with _power("stop", open_deployment(stack, config_file, cluster), dry_run) as power:
        power.stop(force=force)


def start(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Start the stopped machines, approve the planned nodes' CSRs, and wait until healthy."""
    with _power("start", open_deployment(stack, config_file, cluster), dry_run) as power:
        power.start()


@contextmanager
def _power(command: str, deployment: Deployment, is_dry_run: bool) -> Iterator[Power]:
    # Starting a lab must work whatever Pulumi's state holds.
    if_interrupted: IfInterrupted = "ignore" if command == "start" else "refuse"
    consent = Consent(is_dry_run=is_dry_run)
    with operation(command, deployment, consent, if_interrupted) as (deployment, consent):
        yield Power(deployment.access, consent, say=print)
