"""Decides what a restore does to each control-plane node, and puts that in words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from okd_infra.errors import UserError
from okd_infra.live.backups import LATEST
from okd_infra.live.restoring import ASIDE
from okd_infra.onhelper.protocol import UnfinishedRestore
from okd_infra.plan import Machine

_DAY = 24 * 3600


@dataclass(frozen=True)
class Seen:
    """What the hypervisor, the helper and the node itself say of one control-plane node."""

    node: Machine
    vm: str | None  # its name, if the stack's VM still exists
    is_running: bool
    is_blank: bool  # it has never joined
    answers: bool
    has_run_etcd: bool
    blocking_containers: Collection[str] = ()
    data_disks: Sequence[str] = ()


@dataclass(frozen=True)
class RestorePlan:
    """A node that is in none of these is still being installed, and is left alone."""

    recovery: Seen  # etcd starts from the backup here
    others: Sequence[Seen]  # their members are stopped, and join again
    lost: Sequence[Seen]  # these are installed anew

    @property
    def survivors(self) -> list[Machine]:
        return [seen.node for seen in (self.recovery, *self.others)]


def decide(nodes: Sequence[Seen], rebuilt: Collection[str], *, is_protected: bool) -> RestorePlan:
    """Two old members that came back later would make a second cluster, so none may be left."""
    members, lost = [], []
    for seen in nodes:
        name, may_run = seen.node.name, seen.node.is_existing or seen.is_running
        if seen.answers and not may_run:
            raise UserError(
                f"{name} has no running VM, yet {seen.node.ip} answers\n"
                "  power that one off; if its host was given up for dead, it is still running"
            )
        if name in rebuilt and seen.vm and is_protected:
            raise UserError(f"protect keeps the VM {seen.vm}\n  set protect to false")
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
        raise UserError("a backup can only be restored on a member that stays\n  rebuild fewer")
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


def changes(plan: RestorePlan, zone: str, backup: str, *, heals_itself: bool) -> list[str]:
    recovery = plan.recovery.node.name
    stopped = ", ".join(node.name for node in plan.survivors)
    lines = [
        f"This returns {zone} to {backup}. Every object made or changed since is lost, "
        "and the API is away meanwhile. The data in volumes stays as it is now.",
        *map(_rebuilding, plan.lost),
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


def _rebuilding(seen: Seen) -> str:
    name = seen.node.name
    if seen.node.is_existing:
        return f"It powers {name} off, and lets its next install erase {seen.node.install_disk}."
    disks = "".join(f", and the disk {disk}" for disk in seen.data_disks)
    deletion = f"It deletes the VM {seen.vm}, with its boot disk{disks}. " if seen.vm else ""
    return f"{deletion}{name} gets a blank VM."
