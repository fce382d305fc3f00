"""Decides what a restore does to each control-plane node, and describes that to the user."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper.protocol import UnfinishedRestore
from okd_infra.operations import losses
from okd_infra.plan import Machine, Plan
from okd_infra.remote.backups import LATEST
from okd_infra.remote.restoring import OLD_DATA
from okd_infra.state.change_list import Change

_DAY = 24 * 3600


@dataclass(frozen=True)
class ObservedNode:
    """The state of one control-plane node, from the hypervisor, the helper and the node itself."""

    node: Machine
    vm: Guest | None  # if the stack's VM still exists
    is_blank: bool  # it has never joined
    answers: bool
    has_run_etcd: bool
    blocking_containers: Collection[str] = ()


@dataclass(frozen=True)
class RestorePlan:
    """Each node's role in a restore. A node that is still being installed is left alone."""

    recovery: ObservedNode  # etcd starts from the backup here
    others: Sequence[ObservedNode]  # their members are stopped, and join again
    lost: Sequence[ObservedNode]  # these are reinstalled

    @property
    def survivors(self) -> list[Machine]:
        return [observed.node for observed in (self.recovery, *self.others)]


def decide(
    nodes: Sequence[ObservedNode], rebuilt: Collection[str], *, is_protected: bool
) -> RestorePlan:
    """Chooses each node's role in the restore.

    Every old member must be stopped or deleted: two that came back later would form a second
    cluster.
    """
    members, lost = [], []
    for observed in nodes:
        name = observed.node.name
        may_run = observed.node.is_existing or bool(observed.vm and observed.vm.is_running)
        if observed.answers and not may_run:
            raise UserError(
                f"{name} has no running VM, yet {observed.node.ip} answers\n"
                "  power that machine off; its host may seem down, but it is still running"
            )
        if name in rebuilt and observed.vm and is_protected:
            raise UserError(f"the VM {observed.vm.name} is protected\n  set protect to false")
        if name in rebuilt or not (observed.vm or observed.node.is_existing):
            lost.append(observed)
        elif observed.has_run_etcd:
            members.append(observed)
        elif not (observed.answers or (observed.is_blank and may_run)):
            raise UserError(
                f"{name} {'has a VM, but ' if observed.vm else ''}does not answer\n"
                f"  start it, or add --rebuild {name} to discard the data on its disk"
            )
    if not members and any(observed.answers for observed in lost):
        raise UserError(
            "a backup can only be restored on a member that stays\n  rebuild fewer nodes"
        )
    if not members:
        raise UserError(
            "no control-plane node is left, and a backup can only be restored on one\n"
            "  restore a control-plane VM from the hypervisor's backup, or run okd-infra reinstall"
        )
    recovery, *others = sorted(members, key=lambda observed: bool(observed.blocking_containers))
    return RestorePlan(recovery, others, lost)


def resumes(
    unfinished: UnfinishedRestore, backup: str, checksum: str, rebuilt: Collection[str], now: float
) -> bool:
    """Whether the command asks for the restore that is unfinished, and not for another.

    `latest` may name a newer backup by now, which was made of the restored cluster.
    """
    is_latest_again = backup == LATEST and unfinished["was_latest"]
    is_same = checksum == unfinished["checksum"] or (
        is_latest_again and now < unfinished["restored_at"] + _DAY
    )
    return is_same and set(rebuilt) <= set(unfinished["rebuilt"])


def changes(
    plan: RestorePlan, lab: Plan, backup: str, *, is_self_healing: bool
) -> list[Change | str]:
    recovery = plan.recovery.node.name
    stopped = ", ".join(node.name for node in plan.survivors)
    lines: list[Change | str] = [
        f"This returns {lab.zone} to {backup}. Every object made or changed since is lost, "
        "and the API is down meanwhile. The data in volumes stays as it is now.",
        *(line for observed in plan.lost for line in _describe_rebuild(observed, lab)),
        f"It stops etcd on {stopped}, and restores it on {recovery}. "
        f"The current data is kept on that node, in {OLD_DATA}.",
    ]
    if names := ", ".join(plan.recovery.blocking_containers):
        lines.append(f"It restarts your own containers named {names} on {recovery}.")
    if not is_self_healing:
        lines.append("It restarts the control plane's other pods, and every node's network.")
    return [*lines, *FINISHING]


FINISHING = (
    "It restarts the kubelets, and replaces the certificates that the restored cluster refuses.",
    "It deletes the backup's Nodes of machines that were replaced or removed since.",
    "It runs pulumi up, with the deployed settings.",
)


def _describe_rebuild(observed: ObservedNode, lab: Plan) -> list[Change | str]:
    if observed.node.is_existing:
        return [f"It powers {observed.node.name} off.", losses.of_install(lab, observed.node)]
    heading = f"{observed.node.name} gets a blank VM."
    return [heading, losses.of_vm(observed.vm, "blank")] if observed.vm else [heading]
