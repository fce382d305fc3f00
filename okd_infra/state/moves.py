"""Notes in the record where the VMs are that were migrated, by hand or by HA."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from okd_infra.plan import Machine, Plan
from okd_infra.state.facts import helper_seed, replaced_helpers
from okd_infra.state.record import Record


class SavedVm(NamedTuple):
    """A VM as Pulumi's state has it."""

    host: str
    serial: str


def noted(
    record: Record, plan: Plan, hosts: Mapping[int, str], saved: Mapping[int, SavedVm] = {}
) -> Record:
    """Returns the record with the current host of each VM that has ever moved.

    `hosts` says where each VM is, by id. `saved` is needed only if the plan `edits_vms`.
    """
    recorded = {made["vmId"]: made["host"] for made in record.machines.values()}

    def has_moved(vm: Machine) -> bool:
        known = {vm.host, hosts[vm.vm_id]}
        if in_state := saved.get(vm.vm_id):
            known.add(in_state.host)
        # An unfinished update may have replaced a helper, to get it onto its new host.
        if not (in_state and in_state.serial == _seed(record, plan, vm)):
            known.add(recorded[vm.vm_id])
        return bool(vm.moved_to) or len(known) > 1

    moved = [vm for vm in plan.vms if vm.vm_id in recorded and vm.vm_id in hosts and has_moved(vm)]
    record = _with_moved(record, moved, hosts)
    before = record.applied_plan()
    leaving = replaced_helpers(before, replace(plan, history=record.history)) if before else []
    staying = [vm for vm in moved if all(vm.vm_id != helper.vm_id for helper in leaving)]
    return _with_moved(record, staying, hosts)


def edits_vms(record: Record, plan: Plan) -> bool:
    """Tells whether the plan may change a VM that exists."""
    if not (before := record.applied_plan()):
        return True
    now = {vm.vm_id: vm for vm in plan.vms}
    is_edited = any(now.get(vm.vm_id, vm) != vm for vm in before.vms)
    return is_edited or before.settings.proxmox != plan.settings.proxmox


def origins_of(
    plan: Plan, serials: Mapping[str, str], serial_key: str, hosts: Iterable[str]
) -> dict[str, str]:
    """Rebuilds `History.origins` from the serial numbers of the helpers' VMs, by their names."""
    return {
        str(helper.vm_id): host
        for host in hosts
        for helper in plan.helpers
        if host != helper.host
        if helper_seed(plan, replace(helper, host=host), serial_key) == serials.get(helper.name)
    }


def _seed(record: Record, plan: Plan, vm: Machine) -> str | None:
    keys = record.keys
    return helper_seed(plan, vm, keys.serial_key) if keys and vm.role == "helper" else None


def _with_moved(record: Record, moved: Iterable[Machine], hosts: Mapping[int, str]) -> Record:
    history = replace(record.history, moved={str(vm.vm_id): hosts[vm.vm_id] for vm in moved})
    return replace(record, history=history)
