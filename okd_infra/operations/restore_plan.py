"""Decides what a restore does to each control-plane node, and describes it for the question."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper.protocol import UnfinishedRestore
from okd_infra.operations import losses
from okd_infra.plan import Machine, Plan
from okd_infra.remote.backups import LATEST
from okd_infra.remote.restoring import ASIDE
from okd_infra.state.change_list import Change

_DAY = 24 * 3600


@dataclass(frozen=True)
class ObservedNode:
    """What the hypervisor, the helper and the node itself say of one control-plane node."""

    node: Machine
    vm: Guest | None  # if the stack's VM still exists
    is_blank: bool  # it has never joined
    answers: bool
    has_run_etcd: bool
    blocking_containers: Collection[str] = ()


@dataclass(frozen=True)
class RestorePlan:
    """Each node's part in a restore. A node that is still being installed is left alone."""

    recovery: ObservedNode  # etcd starts from the backup here
    others: Sequence[ObservedNode]  # their members are stopped, and join again
    lost: Sequence[ObservedNode]  # these are reinstalled

    @property
    def survivors(self) -> list[Machine]:
        return [seen.node for seen in (self.recovery, *self.others)]


def decide(
    nodes: Sequence[ObservedNode], rebuilt: Collection[str], *, is_protected: bool
) -> RestorePlan:
    """Gives each node its part.

    Every old member must be stopped or deleted: two that came back later would form a second
    cluster.
    """
    members, lost = [], []
    for seen in nodes:
        name = seen.node.name
        may_run = seen.node.is_existing or bool(seen.vm and seen.vm.is_running)
        if seen.answers and not may_run:
            raise UserError(
                f"{name} has no running VM, yet {seen.node.ip} answers\n"
                "  power that machine off; if you took its host for dead, it is still running"
            )
        if name in rebuilt and seen.vm and is_protected:
            raise UserError(f"the VM {seen.vm.name} is protected\n  set protect to false")
        if name in rebuilt or not (seen.vm or seen.node.is_existing):
            lost.append(seen)
        elif seen.has_run_etcd:
            members.append(seen)
        elif not (seen.answers or (seen.is_blank and may_run)):
            raise UserError(
                f"{name} {'has a VM, but ' if seen.vm else ''}does not answer\n"
                f"  start it, or add --rebuild {name} to give up what is on its disk"
            )
    if not members and any(seen.answers for seen in lost):
        raise UserError(
            "a backup can only be restored on a member that stays\n  rebuild fewer nodes"
        )
    if not members:
        raise UserError(
            "no control-plane node is left, and a backup can only be restored on one\n"
            "  restore one's VM from the hypervisor's own backup, or run okd-infra reinstall"
        )
    recovery, *others = sorted(members, key=lambda seen: bool(seen.blocking_containers))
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


def changes(plan: RestorePlan, lab: Plan, backup: str, *, heals_itself: bool) -> list[Change | str]:
    recovery = plan.recovery.node.name
    stopped = ", ".join(node.name for node in plan.survivors)
    lines: list[Change | str] = [
        f"This returns {lab.zone} to {backup}. Every object made or changed since is lost, "
        "and the API is down meanwhile. The data in volumes stays as it is now.",
        *(line for seen in plan.lost for line in _rebuilding(seen, lab)),
        f"It stops etcd on {stopped}, and restores it on {recovery}. "
        f"Today's data is kept there, in {ASIDE}.",
    ]
    if names := ", ".join(plan.recovery.blocking_containers):
        lines.append(f"It restarts your own containers named {names} on {recovery}.")
    if not heals_itself:
        lines.append("It restarts the control plane's other pods, and every node's network.")
    return [*lines, *FINISHING]


FINISHING = (
    "It restarts the kubelets, and replaces the certificates that the restored cluster refuses.",
    "It deletes the backup's Nodes of machines that were replaced or removed since.",
    "It runs pulumi up, with the deployed settings.",
)


def _rebuilding(seen: ObservedNode, lab: Plan) -> list[Change | str]:
    if seen.node.is_existing:
        return [f"It powers {seen.node.name} off.", losses.of_install(lab, seen.node)]
    heading = f"{seen.node.name} gets a blank VM."
    return [heading, losses.of_vm(seen.vm, "blank")] if seen.vm else [heading]
