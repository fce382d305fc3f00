"""The commands that need no secret, no Pulumi and no network: check, plan and render.

They read Pulumi's state if --cluster is given. render also reads the state whenever it can.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.cli.output_folder import replace_output
from okd_infra.config.parsing import UNREADABLE
from okd_infra.config.project import Project
from okd_infra.config.stackfile import Document
from okd_infra.engine.state_file import exported
from okd_infra.engine.workspace import backend_url, stack_document, stack_name
from okd_infra.errors import ConfigError, Problem, UserError, counted, report
from okd_infra.operations.stack_state import ClusterState
from okd_infra.operations.table import table
from okd_infra.plan import History, Machine, Plan
from okd_infra.plan.load import load
from okd_infra.render import everything

STATE_TIMEOUT_SECONDS = 15


def check(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """List every problem in the stack file. Exits with 2 if there are errors."""
    try:
        document, history = read_stack(stack, config_file, cluster)
        warnings = load(document, history, now=datetime.now(UTC)).warnings
    except ConfigError as error:
        if not as_json:
            raise
        print(_problems_as_json(error.problems))
        raise typer.Exit(2) from None
    print(_problems_as_json(warnings) if as_json else report(document.source, warnings))


def _problems_as_json(problems: Sequence[Problem]) -> str:
    listed = [
        {"level": "warning" if each.is_warning else "error", "key": each.key}
        | {"message": each.message, "fix": each.fix, "file": each.file or None, "line": each.line}
        for each in problems
    ]
    return json.dumps({"problems": listed}, indent=2)


def plan(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the machines, with totals for each host."""
    planned = checked_plan(*read_stack(stack, config_file, cluster))
    if as_json:
        print(json.dumps({"machines": [m.summary() for m in planned.machines]}, indent=2))
    else:
        print(plan_as_text(planned))


def render(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Write each helper's files and the installer's inputs, with placeholders for secrets."""
    files = everything(checked_plan(*read_stack(stack, config_file, cluster, tries_state=True)))
    replace_output(out, files)
    print(f"Wrote {counted(len(files), 'file')} to {out}")


def read_stack(
    stack: str | None, config_file: Path | None, cluster: str | None, *, tries_state: bool = False
) -> tuple[Document, History | None]:
    """Reads the stack file, and the cluster's history if Pulumi's state is read too."""
    document = stack_document(stack, config_file)
    names_a_stack = stack or not config_file
    if not (cluster or (tries_state and names_a_stack and backend_url(Project.nearest()))):
        return document, None
    try:
        deployment = exported(stack_name(stack), None if cluster else STATE_TIMEOUT_SECONDS)
    except UserError as error:
        if cluster:
            raise
        if "no stack named" not in str(error):
            note = "note: this is for a new cluster; the files of an installed one may differ"
            print(f"{note}: {error}", file=sys.stderr)
        return document, None
    state = ClusterState.find(deployment, cluster)
    return state.with_program_settings(document), state.record.history if state.record else None


def checked_plan(document: Document, history: History | None) -> Plan:
    loaded = load(document, history)
    if unreadable := [problem for problem in loaded.warnings if problem.message == UNREADABLE]:
        fix = "set it again without --secret: plan and render need its value"
        raise ConfigError(
            document.source, (replace(p, fix=fix, is_warning=False) for p in unreadable)
        )
    if loaded.warnings:
        print(report(document.source, loaded.warnings), end="\n\n", file=sys.stderr)
    return loaded.plan


def plan_as_text(plan: Plan) -> str:
    return _machine_table(plan) + (f"\n\n{_host_table(plan)}" if plan.vms else "")


def _machine_table(plan: Plan) -> str:
    def row(machine: Machine) -> tuple[object, ...]:
        identity = machine.name, machine.role, machine.ip
        if machine.install_disk:
            return *identity, machine.mac, "-", "(existing)", "-", "-", machine.install_disk
        if machine.is_existing:
            return *identity, "(existing)", "-", "-", "-", "-", "-"
        disks = "+".join(str(disk.size_gib) for disk in machine.disks)
        vm_id = "-" if "vmId" in plan.hardware.lacks else machine.vm_id
        placement = machine.mac, vm_id, machine.host
        return *identity, *placement, machine.cores, _gib(machine.memory_mib), f"{disks} GiB"

    headings = "NAME", "ROLE", "IP", "MAC", "VM ID", "HOST", "CORES", "MEMORY", "DISK"
    return table([headings, *map(row, plan.machines)], numbers=3)


def _host_table(plan: Plan) -> str:
    rows: list[Sequence[object]] = [("HOST", "VMS", "CORES", "MEMORY", "DISK")]
    for host in sorted({vm.host for vm in plan.vms}):
        vms = [vm for vm in plan.vms if vm.host == host]
        rows.append((host, *_totals(vms)))
        if len(permanent := [vm for vm in vms if vm.role != "bootstrap"]) < len(vms):
            rows.append(("  without bootstrap", *_totals(permanent)))
    return table(rows, numbers=4)


def _totals(vms: Sequence[Machine]) -> tuple[object, ...]:
    disks = sum(disk.size_gib for vm in vms for disk in vm.disks)
    memory = sum(vm.memory_mib for vm in vms)
    return len(vms), sum(vm.cores for vm in vms), _gib(memory), f"{disks} GiB"


def _gib(mebibytes: int) -> str:
    return f"{round(mebibytes / 1024, 1):g} GiB"
