"""Runs Pulumi for our commands: on one Cluster, and on nothing else of the user's program."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any

from okd_infra.engine import handover, targets
from okd_infra.engine.state_file import pulumi_with_lock
from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.state.deployed import RECEIPT, Deployed, NewRecord

_NO_PROMPT = "--yes", "--skip-preview", "--suppress-outputs"
# The steps that log in to the first helper and to the second. CONVERGE can use either.
_STEPS_ON_HELPERS = (
    ("helper-check", "helper-configure", "prepare"),
    ("helper-2-check", "helper-2-configure"),
)


class UpdateFailed(UserError):
    pass


def preview(
    deployment: Deployment, deployed: Deployed | None, machine: str | None = None
) -> list[str]:
    """Previews an update with `deployed`, or else the stack file. Returns its --target URNs."""
    report = _preview_report(deployment, deployed, targets.PATTERNS)
    state, planned = deployment.state, deployment.access.plan.machine(machine or "")
    vm = state.vms.get(str(planned.ip)) if planned else None
    urns = targets.of_cluster(
        report["steps"],
        state.urn,
        replaced=vm.component if vm else None,
        deletes_nodes=deployed is None,
    )
    absent = [h.name in deployment.access.absent for h in deployment.access.plan.helpers]
    return targets.without_steps(urns, state.urn, [*chain(*compress(_STEPS_ON_HELPERS, absent))])


def previewed_steps(deployment: Deployment) -> list[targets.Step]:
    """Returns what a plain `pulumi up` would do, with the whole program."""
    return list(_preview_report(deployment, None, [])["steps"])


def run_targeted(deployment: Deployment, deployed: Deployed | None, urns: Iterable[str]) -> None:
    with _environment_with(deployed) as environment:
        run(deployment, *_NO_PROMPT, *_target_options(urns), environment=environment)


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
    if urns := [step["urn"] for step in report["steps"] if step["op"] == "delete"]:
        raise UserError(f"Pulumi would delete {urns[0]} in spite of --target\n  report this bug")
    options = [*_NO_PROMPT, *deployment.config_options, *_target_options([targets.NOTHING])]
    with _environment_with(record) as environment:
        pulumi_with_lock(deployment.name, "up", *options, environment=environment)


def refresh(deployment: Deployment, urns: Iterable[str]) -> None:
    """Refreshes these resources, so that Pulumi drops those that no longer exist."""
    options = [*_NO_PROMPT, *deployment.config_options]
    if deployment.exported_state.get("resources"):  # Pulumi 3.125 refuses a target in a new stack
        options += _target_options([targets.NOTHING, *urns])
    pulumi_with_lock(deployment.name, "refresh", *options)


def refuse_if_running(deployment: Deployment) -> None:
    """Raises while an update runs. An empty refresh finds that out, also on Pulumi Cloud.

    It needs a valid state, so `repair` has `refuse_if_locked` instead.
    """
    refresh(deployment, [])


def _preview_report(
    deployment: Deployment, payload: Deployed | NewRecord | None, patterns: Iterable[str]
) -> dict[str, Any]:
    options = "--non-interactive", "--json", "--show-sames", *_target_options(patterns)
    with _environment_with(payload) as environment:
        argv = _argv(deployment, "preview", *options)
        done = subprocess.run(argv, env=os.environ | environment, capture_output=True, text=True)
    report = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    if done.returncode:
        errors = (d["message"] for d in report.get("diagnostics", []) if d["severity"] != "warning")
        output = "".join(errors) or done.stderr
        raise UserError(f"pulumi preview failed:\n{output.strip()}\n  fix that, and run this again")
    return report


@contextmanager
def _environment_with(payload: Deployed | NewRecord | None) -> Iterator[dict[str, str]]:
    """Yields what to add to Pulumi's environment, so that the program receives `payload`."""
    if payload is None:
        yield {}
        return
    with handover.offered(payload.text()) as environment:
        yield environment


def _argv(deployment: Deployment, command: str, *options: str) -> list[str]:
    return ["pulumi", command, "--stack", deployment.name, *deployment.config_options, *options]


def _target_options(urns: Iterable[str]) -> list[str]:
    return [f"--target={urn}" for urn in urns]
