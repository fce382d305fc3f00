"""The commands that give access to a cluster: kubeconfig, tunnel, ssh and oc."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from okd_infra.cli.completion import machine_names
from okd_infra.cli.options import ClusterOption, ConfigFileOption, StackOption
from okd_infra.errors import UserError, quoted
from okd_infra.operations.deployment import open_deployment
from okd_infra.operations.kubeconfig import write_kubeconfig
from okd_infra.operations.oc import run_oc
from okd_infra.operations.tunnel import run_tunnel


class OcCommand(TyperCommand):
    """Parses `okd-infra oc`. From the first argument that is not our option, all go to oc.

    Typer's own parser would find our -s inside oc's -ojson.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        index = 0
        while index < len(args):
            option, has_value, _ = args[index].partition("=")
            if option in ("-s", "--stack", "--config-file", "--cluster"):
                index += 1 if has_value else 2
            elif option in ("-h", "--help"):
                index += 1
            else:
                args = [*args[:index], "--", *args[index + (option == "--") :]]
                break
        return super().parse_args(ctx, args)


def kubeconfig(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path(
        "kubeconfig"
    ),
) -> None:
    """Write or renew the administrator's kubeconfig, readable by you alone."""
    write_kubeconfig(open_deployment(stack, config_file, cluster), out)
    print(f"export KUBECONFIG={shlex.quote(str(out.resolve()))}")


def tunnel(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The local port.")] = 1080,
) -> None:
    """Open a proxy to the API and console through the helper and any jump host, until Ctrl-C."""
    _exit_cleanly_on_signals()
    run_tunnel(open_deployment(stack, config_file, cluster), port)


def ssh(
    name: Annotated[str, typer.Argument(help="A helper or a node.", autocompletion=machine_names)],
    command: Annotated[list[str] | None, typer.Argument(help="After --. Default: a shell.")] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Log in to a machine, through the helper and any jump host."""
    _exit_cleanly_on_signals()
    access = open_deployment(stack, config_file, cluster).require_helper()
    first_helper = access.plan.helpers[0] if name.lower() == "helper" else None
    if not (machine := access.plan.machine(name.lower()) or first_helper):
        names = ", ".join(machine.name for machine in access.plan.machines)
        raise UserError(f"no machine is named {quoted(name)}\n  use one of: {names}")
    is_helper = machine.role == "helper"
    with access.shell(machine if is_helper else None) as shell:
        # Joined as ssh itself joins them, so that a quoted pipeline works.
        argv = shell.argv(" ".join(command or []), node=None if is_helper else machine)
        raise typer.Exit(subprocess.run(argv).returncode)


def oc(
    arguments: Annotated[list[str] | None, typer.Argument(help="The arguments of oc.")] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Run oc on the helper, as administrator. Its input and output files are local."""
    _exit_cleanly_on_signals()
    with open_deployment(stack, config_file, cluster).require_helper().shell() as shell:
        has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        raise typer.Exit(run_oc(shell, arguments or [], has_terminal=has_terminal))


def _exit_cleanly_on_signals() -> None:
    """Exits cleanly when the terminal closes, so that the SSH key's temporary file is deleted."""
    for signal_number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # under nohup, it stays ignored
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
