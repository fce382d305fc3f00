"""Prepares an acceptance run, asks, runs its steps, and says how it ended.

Every edit goes to a copy of the stack file, so not even a kill can leave the user's file changed.
"""

import os
import shlex
import shutil
import subprocess
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from okd_infra.acceptance import scenario
from okd_infra.acceptance.datacenter import Datacenter
from okd_infra.acceptance.report import Report, Result, verdict
from okd_infra.acceptance.steps import Step, Steps
from okd_infra.acceptance.terminal import Terminal
from okd_infra.engine.state_file import exported, pulumi
from okd_infra.engine.workspace import stack_name
from okd_infra.errors import UserError
from okd_infra.operations import pulumi_up
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment, open_deployment
from okd_infra.operations.private_files import dated, private_file
from okd_infra.operations.table import table
from okd_infra.plan import Plan

_STEM = "okd-acceptance"


def run(
    stack: str | None,
    config_file: Path | None,
    out: Path | None,
    consent: Consent,
    describe: Callable[[Plan], str],
) -> bool:
    """Returns whether every step has passed. `describe` lists a plan's machines."""
    name, stem = stack_name(stack), dated(_STEM)
    git_pattern, out = None if out else f"{_STEM}-*", out or Path(f"{stem}.md")
    if os.path.lexists(out):
        raise UserError(f"{out} exists\n  move it away, or choose another --out")
    _refuse_unless_empty(name)
    original = open_deployment(stack, config_file, None, as_edited=True)
    scenario.refuse_unless_all_vms(original.access.plan)
    edits = list(scenario.edits_before_install(original.access.plan))
    source = Path(original.document.source)
    # Beside the stack file, so that a relative path in it means the same.
    copy, backup = source.with_stem(stem), Path(f"{stem}-backup")

    with ExitStack() as cleanup:
        _copy(source, copy, cleanup)
        cleanup.callback(shutil.rmtree, backup, ignore_errors=True)
        for edit in edits:
            pulumi(name, *edit.command, "--config-file", str(copy))
        deployment = open_deployment(name, copy, None, as_edited=True)
        plan = deployment.access.plan
        print("Asking Pulumi and Proxmox what this stack can do...")
        scenario.refuse_other_program(plan, pulumi_up.previewed_steps(deployment))
        planned, terminal = scenario.Scenario.of(deployment), Terminal(name, copy)
        datacenter = Datacenter(planned, deployment.access.proxmox_token)
        steps = Steps(planned, terminal, datacenter, backup)
        in_order, report = steps.in_order(), _new_report(deployment, datacenter)

        consent.ask(
            [
                f"\nThis creates these machines at {plan.proxmox.endpoint}:\n\n{describe(plan)}\n",
                table([(step.name, _announced(step)) for step in in_order]),
                f"\n{source} stays as it is. The run edits a copy, {copy}.",
                *(f"  It starts with {edit}." for edit in edits),
                f"The report goes to {out}. If a step fails, the cluster stays for you to examine.",
            ]
        )
        _refuse_unless_empty(name)  # an update may have run during the question
        own_files = cleanup.pop_all()  # from here on, they stay for as long as the cluster does

    def save(advice: str) -> None:
        with private_file(out, git_pattern) as file:
            file.write(report.text(results, advice, steps.secrets).encode())

    advice, results = _advice(terminal, steps, [copy, backup]), list(map(_pending, in_order))
    try:
        _run_steps(in_order, results, terminal, lambda: save(advice))
    finally:
        if not _may_have_resources(name):
            own_files.close()
            advice = ""
        print(f"\n{table([(r.step, r.outcome, r.time) for r in results])}")
        print(f"\nThe acceptance run: {verdict(results)}.\n{advice}".rstrip())
        save(advice)
        print(f"The report is {out}. It holds addresses and names, but no secret.")
    return all(result.outcome in ("passed", "skipped") for result in results)


def _run_steps(
    steps: Sequence[Step], results: Sequence[Result], terminal: Terminal, save: Callable[[], None]
) -> None:
    """Fills in the results, up to the first step that fails."""
    for step, result in zip(steps, results, strict=True):
        if not step.act:
            continue
        print(f"\n== {step.name}: {step.description}")
        result.outcome, started = "unfinished", time.monotonic()
        result.output = terminal.transcript = []
        save()  # for a run that is killed
        try:
            result.detail, result.outcome = step.act(), "passed"
        except UserError as error:
            result.detail, result.outcome = str(error), "FAILED"
        except Exception as error:  # a real cluster may answer in a form that no test has had
            terminal.say(traceback.format_exc())
            result.detail, result.outcome = f"a bug in the run itself: {error!r}", "FAILED"
        finally:
            result.seconds = time.monotonic() - started
        print(f"{result.outcome}: {result.detail}")
        if result.outcome == "FAILED":
            return


def _pending(step: Step) -> Result:
    return Result(step.name, step.description, "not run" if step.act else "skipped")


def _announced(step: Step) -> str:
    return step.description if step.act else f"is skipped: {step.description}"


def _advice(terminal: Terminal, steps: Steps, files: Sequence[Path]) -> str:
    def typed(*commands: Sequence[str]) -> str:
        return "\n".join(f"  {shlex.join(command)}" for command in commands)

    return (
        f"What the run has made is still there. To save its logs for a bug report:\n"
        f"{typed(terminal.okd_infra('gather'))}\n"
        f"To delete it:\n{typed(*steps.commands_to_destroy(), ['rm', '-rf', *map(str, files)])}\n"
        f"If an update was killed, first run:\n{typed(terminal.okd_infra('repair'))}"
    )


def _new_report(deployment: Deployment, datacenter: Datacenter) -> Report:
    engine = subprocess.run(["pulumi", "version"], capture_output=True, text=True).stdout.strip()
    versions = {"Proxmox VE": datacenter.versions(), "Pulumi": engine}
    return Report(deployment, deployment.read_config(), versions)


def _copy(source: Path, copy: Path, cleanup: ExitStack) -> None:
    try:
        with copy.open("xb") as file:
            cleanup.callback(copy.unlink, missing_ok=True)
            file.write(source.read_bytes())
    except OSError as error:
        fix = "run this in a project folder of your own"
        raise UserError(f"{source} cannot be copied: {error.strerror}\n  {fix}") from None


def _has_resources(stack: str) -> bool:
    state = exported(stack)
    return bool(state.get("resources") or state.get("pending_operations"))


def _may_have_resources(stack: str) -> bool:
    with suppress(UserError):
        return _has_resources(stack)
    return True


def _refuse_unless_empty(stack: str) -> None:
    if _has_resources(stack):
        raise UserError(
            f"stack {stack} has resources, and the acceptance run ends by destroying its stack\n"
            "  make a new one: okd-infra init --stack NAME; "
            "if an earlier run has left them, its report says how to delete them"
        )
