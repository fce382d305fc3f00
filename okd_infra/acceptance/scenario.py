"""Decides what an acceptance run sets, and which of its steps a stack's settings allow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from okd_infra.engine import targets
from okd_infra.engine.state_file import name_of
from okd_infra.errors import NAMESPACE, ConfigError, UserError
from okd_infra.findings import listed
from okd_infra.onhelper.paths import NFS_CLASS
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import History, Machine, Plan
from okd_infra.plan.load import load
from okd_infra.plan.range_layout import FIRST_POOL

NAME = "acceptance"  # of the run's administrator, namespace and worker pool


class Edit(NamedTuple):
    key: str
    value: str | None  # None removes the setting
    reason: str = ""

    @property
    def command(self) -> list[str]:
        """The arguments of `pulumi` that make this edit."""
        path = "--path", f"{NAMESPACE}:{self.key}"
        return ["config", "set", *path, self.value] if self.value else ["config", "rm", *path]

    def __str__(self) -> str:
        return f"{self.key}: {self.value or 'unset'}, {self.reason}"


@dataclass(frozen=True)
class Scenario:
    plan: Plan  # of the install
    worker: Machine | None  # that the run adds
    why_no_worker: str = ""

    @classmethod
    def of(cls, deployment: Deployment) -> "Scenario":
        try:
            return cls(deployment.access.plan, _new_worker(deployment))
        except _CannotGrow as reason:
            return cls(deployment.access.plan, None, str(reason))

    @property
    def storage_classes(self) -> list[str]:
        settings = self.plan.settings
        return [*settings.storage, *([NFS_CLASS] if settings.finish.nfs else [])]

    @property
    def replaced(self) -> Machine | None:
        """The node to replace: an etcd member, which is the harder case, or else a worker."""
        if len(self.plan.control_plane) > 1:
            return self.plan.control_plane[-1]
        return self.worker or next(iter(self.plan.workers), None)


def edits_before_install(plan: Plan) -> Iterator[Edit]:
    settings = plan.settings
    if not (settings.bootstrap or plan.is_agent):
        yield Edit("bootstrap", "true", "because the install needs that node")
    if settings.protect:
        yield Edit("protect", "false", "because the run replaces a node and destroys the cluster")
    if not (settings.storage or settings.finish.nfs):
        yield Edit("finish.nfs", "true", "because the stack has no storage class")
    if settings.storage and settings.finish.registry == "claim":
        yield Edit("finish.registry", "emptyDir", "because a destroy keeps the registry's volume")
    if settings.backup and settings.backup.to:
        yield Edit("backup.to", None, "because a destroy keeps the copies there")


def refuse_unless_all_vms(plan: Plan) -> None:
    if not plan.settings.proxmox:
        raise UserError("the acceptance run needs a Proxmox host\n  use a stack that has proxmox")
    if existing := [machine.name for machine in plan.machines if machine.is_existing]:
        raise UserError(
            f"the acceptance run would change machines that it did not make: {listed(existing)}\n"
            "  use a stack that has no existing machine"
        )


def refuse_other_program(plan: Plan, previewed: Sequence[Mapping[str, Any]]) -> None:
    """Raises unless the program makes this plan and no more. It could import what a user owns."""
    fix = "use a project whose program has only Cluster(NAME), as okd-infra init makes it"
    nodes = []
    for step in previewed:
        name, kind = name_of(dict(step)), step["urn"].split("::")[2]
        is_ours = any(fnmatchcase(step["urn"], pattern) for pattern in targets.PATTERNS)
        if not (is_ours or kind.startswith("pulumi:")):
            raise UserError(f"the program also has {name}, which the run would destroy\n  {fix}")
        if kind.endswith(":OkdNode"):
            nodes.append(name.partition("-node-")[2])
    if sorted(nodes) != sorted(node.name for node in plan.nodes):
        raise UserError(f"the program's nodes are not the stack file's: {listed(nodes)}\n  {fix}")


class _CannotGrow(Exception):
    pass


def _new_worker(deployment: Deployment) -> Machine:
    """Plans one more worker. It gets a new pool, since the user's may need a GPU or more disks."""
    access, document = deployment.access, deployment.document
    settings = access.plan.settings
    if settings.dns.mode == "external":
        raise _CannotGrow("a new worker would need records on your own DNS servers")
    if not (pool := next((p for p in (FIRST_POOL, NAME) if p not in settings.workers), None)):
        raise _CannotGrow(f"the stack has a pool named {NAME} already")
    workers = {**(document.values.get("workers") or {}), pool: {"count": 1}}
    installed = History(is_installed=True, bootstrap_retired=True)
    try:
        grown = load(replace(document, values={**document.values, "workers": workers}), installed)
    except ConfigError as error:
        problem = next(problem for problem in error.problems if not problem.is_warning)
        raise _CannotGrow(f"with one more worker, {problem.key}: {problem.message}") from None

    def errors(plan: Plan) -> dict[str, str]:
        findings = replace(access, plan=plan).hypervisor.check(before_install=True)
        return {found.check: found.message for found in findings if found.level == "error"}

    with_worker, without = errors(grown.plan), errors(access.plan)  # doctor reports the latter
    if obstacles := [message for check, message in with_worker.items() if check not in without]:
        raise _CannotGrow(f"with one more worker, {obstacles[0]}")
    return next(worker for worker in grown.plan.workers if worker.pool == pool)
