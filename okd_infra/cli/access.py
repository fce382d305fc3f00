"""The commands that give access to a cluster: kubeconfig, tunnel, ssh and oc."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from okd_infra.cli.options import ClusterOption, ConfigFileOption, StackOption, opened
from okd_infra.errors import UserError, quoted
from okd_infra.operations.kubeconfig import write_kubeconfig
from okd_infra.operations.oc import run_oc
from okd_infra.operations.tunnel import hold_open


class PassesOn(TyperCommand):
    """Passes everything on to oc, from the first word that is not exactly one of our options.

    The usual parser would find our -s inside oc's -ojson.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours = 0
        while ours < len(args):
            option, has_value, _ = args[ours].partition("=")
            if option in ("-s", "--stack", "--config-file", "--cluster"):
                ours += 1 if has_value else 2
            elif option in ("-h", "--help"):
                ours += 1
            else:
                args = [*args[:ours], "--", *args[ours + (option == "--") :]]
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
    """Write the administrator's kubeconfig, readable by you alone."""
    write_kubeconfig(opened(stack, config_file, cluster), out)
    print(f"export KUBECONFIG={shlex.quote(str(out.resolve()))}")


def tunnel(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="On this machine.")] = 1080,
) -> None:
    """Reach the API and the console through the helper and any jump host, until Ctrl-C."""
    _clean_up_when_ended()
    hold_open(opened(stack, config_file, cluster), port)


def ssh(
    name: Annotated[str, typer.Argument(help="A helper or a node.")],
    command: Annotated[list[str] | None, typer.Argument(help="After --. Default: a shell.")] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Log in to a machine, through the helper and any jump host."""
    _clean_up_when_ended()
    access = opened(stack, config_file, cluster).reached()
    by_role = access.plan.helpers[0] if name.lower() == "helper" else None
    if not (machine := access.plan.machine(name.lower()) or by_role):
        names = ", ".join(machine.name for machine in access.plan.machines)
        raise UserError(f"no machine is named {quoted(name)}\n  use one of: {names}")
    is_helper = machine.role == "helper"
    with access.shell(machine if is_helper else None) as shell:
        # Joined as ssh itself joins them, so that a quoted pipeline works.
        argv = shell.argv(" ".join(command or []), node=None if is_helper else machine)
        raise typer.Exit(subprocess.run(argv).returncode)


def oc(
    arguments: Annotated[list[str] | None, typer.Argument(help="As for oc.")] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Run oc on the helper, as administrator. Local files go with it, and new ones come back."""
    _clean_up_when_ended()
    with opened(stack, config_file, cluster).reached().shell() as shell:
        has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        raise typer.Exit(run_oc(shell, arguments or [], has_terminal=has_terminal))


def _clean_up_when_ended() -> None:
    """Exits cleanly when the terminal closes, so that the SSH key's temporary file is deleted."""
    for ending in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(ending) == signal.SIG_DFL:  # under nohup, it stays ignored
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
