"""Runs `pulumi up` for a verb: on one Cluster, and on nothing else of the user's program."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from okd_infra.cli.deployment import Deployment
from okd_infra.engine import handover, targets
from okd_infra.errors import UserError
from okd_infra.state.deployed import Deployed


class UpdateFailed(UserError):
    pass


def preview(
    deployment: Deployment, deployed: Deployed | None, machine: str | None = None
) -> list[str]:
    """Returns the update's targets. Without `deployed` settings, it is one of the stack file."""
    options = ["--json", "--show-sames", *_as_options(targets.PATTERNS)]
    with _environment(deployed) as environment:
        argv = _argv(deployment, "preview", "--non-interactive", *options)
        done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    report = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    if done.returncode:
        errors = (d["message"] for d in report.get("diagnostics", []) if d["severity"] != "warning")
        said = "".join(errors) or done.stderr
        raise UserError(f"pulumi preview failed:\n{said.strip()}\n  fix that, and run this again")
    state, named = deployment.state, deployment.access.plan.machine(machine or "")
    vm = state.vms.get(str(named.ip)) if named else None
    return targets.of_cluster(
        report["steps"],
        state.urn,
        replaced=vm.component if vm else None,
        deletes_nodes=deployed is None,
    )


def run_on(deployment: Deployment, deployed: Deployed | None, urns: Iterable[str]) -> None:
    with _environment(deployed) as environment:
        options = "--yes", "--skip-preview", "--suppress-outputs", *_as_options(urns)
        run(deployment, *options, environment=environment)


def run(deployment: Deployment, *options: str, environment: Mapping[str, str]) -> None:
    argv = _argv(deployment, "up", *options)
    if subprocess.run(argv, env={**os.environ, **environment}).returncode:
        raise UpdateFailed("the update did not finish\n  fix that, and run this command again")


@contextmanager
def _environment(deployed: Deployed | None) -> Iterator[dict[str, str]]:
    if deployed is None:
        yield dict(os.environ)
        return
    with handover.offered(deployed.text()) as added:
        yield os.environ | added


def _argv(deployment: Deployment, command: str, *options: str) -> list[str]:
    file = ["--config-file", str(deployment.config_file)] if deployment.config_file else []
    return ["pulumi", command, "--stack", deployment.name, *file, *options]


def _as_options(urns: Iterable[str]) -> list[str]:
    return [f"--target={urn}" for urn in urns]
