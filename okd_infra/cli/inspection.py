"""The commands that inspect a lab (doctor, status and gather), and repair."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from okd_infra.cli.options import (
    ClusterOption,
    ConfigFileOption,
    DryRunOption,
    JsonOption,
    StackOption,
    YesOption,
)
from okd_infra.errors import UserError
from okd_infra.findings import Finding, as_text
from okd_infra.hypervisors.power import why_no_api
from okd_infra.operations import drift, hosts_report, owner, status_report, waiting_edits
from okd_infra.operations import gather as gather_operation
from okd_infra.operations import repair as repair_operation
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment, open_deployment
from okd_infra.operations.guarding import locked
from okd_infra.preflight import engine
from okd_infra.preflight.checks import every_check
from okd_infra.preflight.mirror_check import check_mirrors
from okd_infra.preflight.release_check import check_release

_WATCH_SECONDS = 2
_DRIFT_SECONDS = 60  # comparing every object is too much work for each refresh


def doctor(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the hosts, the network and the helper, and change nothing. Exits with 2 on errors."""
    findings = _findings(open_deployment(stack, config_file, cluster, as_edited=True))
    if as_json:
        print(json.dumps({"findings": list(map(_finding_as_json, findings))}, indent=2))
    else:
        _show(as_text(findings), green="^ok", yellow="^warning", red="^error")
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(2)


def _finding_as_json(finding: Finding) -> dict[str, object]:
    fields = asdict(finding)
    del fields["is_waivable"]
    fields["isWaivable"] = finding.can_be_skipped
    return fields


def _show(text: str, *, clear: bool = False, **patterns: str) -> None:
    """Prints the text. In a terminal, each keyword's style is applied to its pattern's matches."""
    console, coloured = Console(soft_wrap=True), Text(text)
    for colour, pattern in patterns.items():
        coloured.highlight_regex(f"(?m){pattern}", colour)
    if clear:
        console.clear()
    console.print(coloured)


def _findings(deployment: Deployment) -> list[Finding]:
    findings = every_check(deployment.access)
    findings += hosts_report.check_host_loss(deployment.access)
    running = deployment.record.version if deployment.record else None
    findings += check_release(deployment.access.plan, running)
    findings += check_mirrors(deployment.access.plan, deployment.secrets.pull_secret, running)
    findings += filter(None, [engine.outdated(), repair_operation.stale_token(deployment)])
    findings += filter(None, [owner.missing_state(deployment)])
    if deployment.is_interrupted:
        message = "an update is running, or was killed while it changed something"
        findings.append(Finding("state", "warning", message, "if it was killed: okd-infra repair"))
    return findings


def repair(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Put back what has drifted since the last update, and make Pulumi's state match the VMs."""
    deployment = open_deployment(stack, config_file, cluster)
    with locked("repair", deployment, Consent(yes, dry_run)) as consent:
        repair_operation.repair(open_deployment(stack, config_file, cluster), consent)


def status(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until Ctrl-C.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="List what needs a person, and exit with 1 if any.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the phase, each machine, any drift, and what the cluster is waiting for."""
    if watch and check:
        raise UserError("--watch and --check exclude each other\n  give one of them")
    deployment = open_deployment(stack, config_file, cluster)
    stale, edits = repair_operation.stale_token(deployment), waiting_edits.keys(deployment)
    found, compare_at = drift.Drift(), time.monotonic()
    while True:
        report = status_report.report(deployment.access)
        if report["phase"] == "API down":
            report["notes"].append(_why_no_api(deployment))
        if deployment.record and time.monotonic() >= compare_at:
            found, compare_at = drift.find(deployment), time.monotonic() + _DRIFT_SECONDS
        report = status_report.with_differences(report, found, edits, deployment.document.source)
        if not deployment.record:
            report["notes"] += deployment.notes
        if missing := owner.missing_state(deployment):
            report["notes"].append(f"{missing.message}\n  {missing.fix}")
        if stale:
            report["notes"].append(f"warning: {stale.message}\n  {stale.fix}")
        if as_json:
            print(json.dumps(report, indent=None if watch else 2))
        elif check:
            print(status_report.problems_text(report))
        else:
            screen = "\n\n".join(filter(None, [status_report.text(report), found.text()]))
            _show(
                screen, clear=watch, bold=r"\A.*", dim="^expected now.*", red=r"  (off|absent|no$)"
            )
        if check and report["problems"]:
            raise typer.Exit(1)
        if not watch:
            return
        time.sleep(_WATCH_SECONDS)
        if not deployment.access.host_keys:
            deployment = open_deployment(stack, config_file, cluster)
        elif deployment.record and time.monotonic() >= compare_at:  # an update may have ended
            deployment = deployment.reopened()
            edits = waiting_edits.keys(deployment)


def _why_no_api(deployment: Deployment) -> str:
    try:
        return str(why_no_api(deployment.access))
    except UserError as error:
        return f"etcd was not asked: {error}"


def gather(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The archive to write.")] = None,
) -> None:
    """Save a support archive of logs and state. It holds addresses and names, but no secret."""
    deployment = open_deployment(stack, config_file, cluster)
    gather_operation.gather(deployment, out, as_text(_findings(deployment)))
