"""Refuses to remove a machine that holds data, unless its pool has `deleteData`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from okd_infra.errors import Problem, set_command
from okd_infra.onhelper import data_loss
from okd_infra.onhelper.protocol import NodeVolumes
from okd_infra.plan import Plan, derive
from okd_infra.state.facts import replaced_helpers
from okd_infra.state.record import Record


class RemovedMachine(NamedTuple):
    """A machine that exists, and that the plan removes or replaces."""

    name: str
    vm_id: int  # 0 for an existing machine
    pool: str | None  # None unless it is known to be a worker's
    disks: Sequence[str]  # all but the boot disk


def recorded(plan: Plan, record: Record | None) -> list[RemovedMachine]:
    """Finds the removed machines by the record, which lacks disks that were attached by hand."""
    if not record:
        return []
    applied = record.applied_plan()
    pools = {node.name: node.pool for node in applied.workers} if applied else {}
    vm_ids = {vm.vm_id for vm in plan.vms}
    if applied:
        vm_ids -= {helper.vm_id for helper in replaced_helpers(applied, plan)}
    return [
        RemovedMachine(
            name,
            made["vmId"],
            pools.get(name) or pool_of(plan, name, made["mac"]),
            [f"extraDisks[{index}] ({size} GiB)" for index, size in enumerate(made["disks"][1:])],
        )
        for name, made in record.machines.items()
        # A VM is matched by its id, since a helper keeps its VM under a new name.
        if (made["vmId"] not in vm_ids if made["vmId"] else not plan.machine(name))
    ]


def pool_of(plan: Plan, name: str, mac: str) -> str | None:
    """Finds a worker's pool by its derived MAC, for a worker whose settings are in no record."""
    pools = plan.settings.workers
    return next((pool for pool in pools if derive.mac(plan.settings, pool, name) == mac), None)


def without_consent(
    plan: Plan, record: Record | None, leaving: Iterable[RemovedMachine]
) -> list[RemovedMachine]:
    """The machines whose pool lacks deleteData. A removed pool keeps its last value."""
    applied = record.applied_plan() if record else None
    pools = (applied.settings.workers if applied else {}) | plan.settings.workers
    consenting = {name for name, pool in pools.items() if pool.delete_data}
    return [machine for machine in leaving if machine.pool not in consenting]


def problems(
    plan: Plan, leaving: Iterable[RemovedMachine], volumes: NodeVolumes | None
) -> Iterator[Problem]:
    """Refuses to remove each machine that holds data. `leaving` is from `without_consent`."""
    for machine in leaving:
        if not (loss := data_loss.describe(machine.name, machine.disks, volumes)):
            continue
        message = f"{loss}, and this update would remove it"
        key = f"workers.{machine.pool}"
        if machine.pool in plan.settings.workers:
            command = set_command("workers", machine.pool, "deleteData")
            yield Problem(key, message, f"keep that node; or, to lose the data: {command} true")
        elif machine.pool:
            fix = f"put the pool back; or, to lose the data, list it as {_emptied(machine.pool)}"
            yield Problem(key, message, fix)
        else:
            fix = (
                "move those disks to another VM first; or, to lose a worker's data, "
                f"list its pool under workers as {_emptied('POOL')}"
            )
            yield Problem("", message, fix)


def _emptied(pool: str) -> str:
    return f"{pool}: {{count: 0, deleteData: true}}"
