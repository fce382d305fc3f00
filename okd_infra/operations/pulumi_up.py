"""Runs Pulumi for our commands: on one Cluster, and on nothing else of the user's program."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from okd_infra.engine import handover, targets
from okd_infra.engine.state_file import pulumi_with_lock
from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.state.deployed import RECEIPT, Deployed, NewRecord

_UNASKED = "--yes", "--skip-preview", "--suppress-outputs"


class UpdateFailed(UserError):
    pass


def preview(
    deployment: Deployment, deployed: Deployed | None, machine: str | None = None
) -> list[str]:
    """Returns the targets for an update with the `deployed` settings, or else the stack file's."""
    report = _preview_report(deployment, deployed, targets.PATTERNS)
    state, named = deployment.state, deployment.access.plan.machine(machine or "")
    vm = state.vms.get(str(named.ip)) if named else None
    return targets.of_cluster(
        report["steps"],
        state.urn,
        replaced=vm.component if vm else None,
        deletes_nodes=deployed is None,
    )


def run_on(deployment: Deployment, deployed: Deployed | None, urns: Iterable[str]) -> None:
    with _handed_over(deployed) as added:
        run(deployment, *_UNASKED, *_as_options(urns), environment=added)


def run(deployment: Deployment, *options: str, environment: Mapping[str, str]) -> None:
    argv = _argv(deployment, "up", *options)
    if subprocess.run(argv, env={**os.environ, **environment}).returncode:
        raise UpdateFailed("the update did not finish\n  fix that, and run this command again")


def save(deployment: Deployment, record: NewRecord) -> None:
    """Saves the record by an update that changes no resource. Fails while another update runs."""
    report = _preview_report(deployment, record, [targets.NOTHING])
    # A program that has no Cluster would succeed, and erase the record with all other outputs.
    if not any(RECEIPT in line["message"] for line in report.get("diagnostics", [])):
        raise targets.cluster_is_missing(record.component)
    # The program stops early, so only --target keeps Pulumi from deleting everything.
    if doomed := [step["urn"] for step in report["steps"] if step["op"] == "delete"]:
        raise UserError(f"Pulumi would delete {doomed[0]} in spite of --target\n  report this bug")
    options = [*_UNASKED, *deployment.config_options, *_as_options([targets.NOTHING])]
    with _handed_over(record) as added:
        pulumi_with_lock(deployment.name, "up", *options, environment=added)


def refresh(deployment: Deployment, urns: Iterable[str]) -> None:
    """Has Pulumi read these resources again, and drop those that no longer exist."""
    options = [*deployment.config_options, *_as_options([targets.NOTHING, *urns])]
    pulumi_with_lock(deployment.name, "refresh", *_UNASKED, *options)


def refuse_if_running(deployment: Deployment) -> None:
    """Raises while an update runs. Only a command that takes Pulumi's lock can find that out."""
    refresh(deployment, [])


def _preview_report(
    deployment: Deployment, given: Deployed | NewRecord | None, patterns: Iterable[str]
) -> dict[str, Any]:
    options = "--non-interactive", "--json", "--show-sames", *_as_options(patterns)
    with _handed_over(given) as added:
        argv = _argv(deployment, "preview", *options)
        done = subprocess.run(argv, env=os.environ | added, capture_output=True, text=True)
    report = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    if done.returncode:
        errors = (d["message"] for d in report.get("diagnostics", []) if d["severity"] != "warning")
        said = "".join(errors) or done.stderr
        raise UserError(f"pulumi preview failed:\n{said.strip()}\n  fix that, and run this again")
    return report


@contextmanager
def _handed_over(given: Deployed | NewRecord | None) -> Iterator[dict[str, str]]:
    """Yields what to add to Pulumi's environment, so that the program finds `given`."""
    if given is None:
        yield {}
        return
    with handover.offered(given.text()) as added:
        yield added


def _argv(deployment: Deployment, command: str, *options: str) -> list[str]:
    return ["pulumi", command, "--stack", deployment.name, *deployment.config_options, *options]


def _as_options(urns: Iterable[str]) -> list[str]:
    return [f"--target={urn}" for urn in urns]
