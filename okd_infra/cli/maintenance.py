"""The commands for a running cluster: adopt, restart, stop and start."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

from okd_infra.cli.options import (
    ClusterOption,
    ConfigFileOption,
    DryRunOption,
    StackOption,
    YesOption,
    opened,
)
from okd_infra.hypervisors.power import Power
from okd_infra.operations import adopt as adopt_operation
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment, open_deployment
from okd_infra.operations.guarding import When, adoption, operation
from okd_infra.plan import History


def adopt(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Take this lab's cluster into the stack, after Pulumi's state was lost. Runs pulumi up."""
    assumed = History(is_installed=True)
    opener = partial(open_deployment, stack, config_file, cluster, as_edited=True, assumed=assumed)
    with adoption(opener, Consent(yes, dry_run)) as (deployment, consent):
        adopt_operation.adopt(deployment, consent)


def restart(
    names: Annotated[
        list[str] | None, typer.Argument(help="Default: those with changes waiting.")
    ] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Apply new cores and memory: drain, power off and on, and await health, one at a time."""
    with _power("restart", opened(stack, config_file, cluster), dry_run) as power:
        power.restart(names or [])


def stop(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    force: Annotated[bool, typer.Option("--force", help="Also in the first 24 hours.")] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Shut down the workers, the control plane and the helpers, in that order."""
    with _power("stop", opened(stack, config_file, cluster), dry_run) as power:
        power.stop(force=force)


def start(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Start what is off, approve the planned nodes' certificate renewals, and await health."""
    with _power("start", opened(stack, config_file, cluster), dry_run) as power:
        power.start()


@contextmanager
def _power(verb: str, deployment: Deployment, is_dry_run: bool) -> Iterator[Power]:
    # Nothing in Pulumi's state may keep a lab from being started.
    settles: When = "never" if verb == "start" else "if interrupted"
    consent = Consent(is_dry_run=is_dry_run)
    with operation(verb, deployment, consent, settles=settles) as (deployment, consent):
        yield Power(deployment.access, consent, say=print)
