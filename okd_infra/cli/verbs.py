"""The list of verbs. Each imports its heavy parts itself, so that `check` stays quick."""

from collections.abc import Callable
from typing import Annotated

import typer

from okd_infra.cli import diff, entry, init, inspection, offline, recovery, upkeep

_VERBS: dict[str, list[Callable[..., None]]] = {
    "Before pulumi up": [
        init.init,
        offline.check,
        offline.plan,
        offline.render,
        diff.diff,
        inspection.doctor,
    ],
    "Looking in": [
        inspection.status,
        inspection.gather,
        entry.kubeconfig,
        entry.tunnel,
        entry.ssh,
        entry.oc,
    ],
    "Upkeep": [upkeep.restart, upkeep.stop, upkeep.start, recovery.backup, recovery.upgrade],
    "Recovery": [
        inspection.repair,
        recovery.replace,
        recovery.restore,
        recovery.reinstall,
        upkeep.adopt,
    ],
}


def command_line(first_word: str = "") -> typer.Typer:
    """If that is a verb, the others are left out: Typer takes time to build each."""
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    )
    listed = [(panel, verb) for panel, verbs in _VERBS.items() for verb in verbs]
    for panel, verb in [each for each in listed if each[1].__name__ == first_word] or listed:
        app.command(rich_help_panel=panel, cls=entry.PassesOn if verb is entry.oc else None)(verb)
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import distributions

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
