"""Finds where a VM's host is not the one that the stack file or its Node's zone label names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from okd_infra.errors import UserError
from okd_infra.hypervisors.base import VmDifference
from okd_infra.operations import waiting_edits
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Machine, Plan
from okd_infra.render import nodes
from okd_infra.state import moves


def differences(plan: Plan, machine: Machine, host: str) -> Iterator[VmDifference]:
    """Compares a machine with the `host` that it is on. A repair moves no VM."""
    if "host" not in machine.derived and host != machine.host:
        key = machine.keys["host"]
        fix = f"set {key} to {host} and run pulumi up, or migrate the VM back"
        yield VmDifference("host", f"it is on {host}, but {key} is {machine.host}", fix=fix)
    if nodes.has_zone(plan, machine) and host != machine.current_host:
        message = f"it has moved to {host}, but its zone label is {machine.current_host}"
        yield VmDifference("zone", message, fix="run pulumi up")


def for_host_edits(deployment: Deployment) -> Deployment:
    """Notes where the VMs are, if a host was edited. The edit may only follow a migration."""
    if not (record := deployment.record):
        return deployment
    plan = waiting_edits.edited(deployment).plan
    recorded = {name: made["host"] for name, made in record.machines.items()}
    is_edited = any(recorded.get(vm.name, vm.host) != vm.host for vm in plan.vms)
    if is_edited and (datacenter := deployment.access.hypervisor.datacenter()):
        with suppress(UserError):  # the search for drift says that the hypervisor does not answer
            record = moves.noted(record, plan, datacenter.locations())
    return replace(deployment, state=replace(deployment.state, record=record))
