"""The tasks of CONVERGE that make the second helper able to stand in for the first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from okd_infra.engine.last_result import last_result
from okd_infra.findings import Finding
from okd_infra.onhelper import protocol
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.remote.access import Access
from okd_infra.render import downloads, facts

_COPY_STATE = "updating the second helper"


def added_to(
    tasks: Sequence[Task], access: Access, instance: str, cluster: object, warnings: list[Finding]
) -> list[Task]:
    """Returns `tasks` and then the second helper's. `instance` changes with each of its VMs."""
    request = downloads.request(access.plan)
    download = partial(_download_oc, access, request)
    download_oc = Task("downloading oc to the second helper", download, [instance, request])
    if access.absent:  # the second helper runs this update itself
        return [download_oc, *tasks]
    copy_state = Task(_COPY_STATE, partial(_copy_state, access, warnings), [instance, cluster])
    # A task with inputs runs only if something has changed, which the copy must then follow.
    reopening = [
        task if task.inputs is None else replace(task, reopens=[*task.reopens, _COPY_STATE])
        for task in tasks
    ]
    return [*reopening, copy_state, download_oc]


def journal(access: Access) -> Journal | None:
    """The journal while the second helper stands in. One of its own would be outdated next time."""
    if access.plan.helpers[0].name not in access.absent:
        return None
    return Journal(last_result().get("journal", {}))


def _copy_state(access: Access, warnings: list[Finding]) -> None:
    plan, (first, second) = access.plan, access.plan.helpers
    lab, backup = facts.lab(plan), facts.backup(plan)
    with access.shell(first) as shell:
        files = shell.call(protocol.EXPORT_STATE, protocol.LabRequest(lab=lab))
    with access.shell(second) as shell:
        state = protocol.StandbyState(lab=lab, files=files, backup=backup)
        readiness = shell.follow(protocol.IMPORT_STATE, state)
    if error := readiness["copy_error"]:
        message = f"{second.name} cannot copy its backups to backup.to: {error}"
        warnings.append(Finding("backup", "warning", message, f"export that to {second.ip} too"))


def _download_oc(access: Access, request: protocol.Download) -> None:
    with access.shell(access.plan.helpers[1]) as shell:
        shell.follow(protocol.DOWNLOAD, request)
