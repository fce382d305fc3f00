"""The steps that replace, restore, upgrade and reinstall have in common."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from okd_infra.engine.state_file import is_vm
from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest, is_owned
from okd_infra.onhelper import protocol
from okd_infra.operations import pulumi_up
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.stack_state import StoredVm
from okd_infra.plan import Machine, Plan
from okd_infra.remote import ssh
from okd_infra.render import facts
from okd_infra.state.deployed import NewRecord
from okd_infra.state.record import Record, ReinstallState

# The targets from a preview that ran before a VM was deleted, by Cluster, version and machine.
_previewed: dict[tuple[str, str | None, str | None], list[str]] = {}


def require_record(deployment: Deployment) -> Record:
    if not deployment.record:
        raise UserError(
            f"stack {deployment.name} has not finished an install\n"
            "  run pulumi up, or start over with okd-infra reinstall"
        )
    return deployment.record


def next_plan(deployment: Deployment, machine: str | None = None) -> Plan:
    """Returns the deployed plan with the stack file's cluster.version and placement of `machine`.

    Raises if Pulumi's preview fails, so that nothing is deleted for an update that cannot run.
    """
    key = deployment.state.urn, None, machine
    if key not in _previewed:
        _previewed[key] = pulumi_up.preview(
            deployment, deployment.as_deployed(machine=machine), machine
        )
    deployed = deployment.as_deployed(version=deployment.wanted_version, machine=machine)
    return deployed.plan(require_record(deployment).history)


def own_guests(deployment: Deployment, vms: Collection[StoredVm]) -> dict[str, Guest]:
    """Finds the VMs that still exist, by address. Raises for one that must not be deleted."""
    tag, owner = deployment.access.plan.tag, deployment.state.owner_id
    hypervisor = deployment.access.hypervisor
    found = hypervisor.list_guests([vm.vm_id for vm in vms])
    own = {}
    for vm in (vm for vm in vms if vm.vm_id in found):
        guest = own[vm.address] = found[vm.vm_id]
        if guest.obstacle:
            raise UserError(f"{guest.name} {guest.obstacle}")
        if not is_owned(guest, owner, tag, vm.uuid):
            fix = "run okd-infra doctor, and okd-infra repair"
            raise UserError(f"VM {vm.vm_id} is {guest}, and not this stack's\n  {fix}")
    return own


def delete_vms(deployment: Deployment, to_delete: Iterable[Guest]) -> None:
    for guest in to_delete:
        print(f"deleting the VM {guest.name}")
        deployment.access.hypervisor.destroy(guest)


def node_vms(deployment: Deployment) -> dict[str, str]:
    """Returns the UUID of each node's VM, or "" if it has none. An own machine has its install."""
    plan, vms = deployment.access.plan, deployment.state.vms
    uuids = {m.name: vms[str(m.ip)].uuid if str(m.ip) in vms else "" for m in plan.nodes}
    return uuids | {node.name: plan.install_of(node) for node in plan.existing_nodes}


def membership(deployment: Deployment, shell: ssh.Shell) -> protocol.Membership:
    """Asks the helper which nodes are blank or still joining, and whether the API answers."""
    lab = facts.lab(deployment.access.plan)
    return shell.call(protocol.MEMBERSHIP, protocol.NodeVms(lab=lab, vms=node_vms(deployment)))


def with_new_install(record: Record, existing_node: Machine) -> Record:
    return record.with_install(existing_node.name, f"existing since {datetime.now(UTC):%FT%T}")


def with_new_attempt(record: Record) -> Record:
    """Gives the record a new `attempt`, so that the next update checks the cluster again."""
    return replace(record, attempt=datetime.now(UTC).isoformat())


def save(deployment: Deployment, record: Record | ReinstallState) -> None:
    """Saves what a later update must know, even if this command is killed before it runs one."""
    pulumi_up.save(deployment, NewRecord(deployment.state.component, record.text()))


def forget_deleted(deployment: Deployment, addresses: Iterable[str]) -> None:
    """Drops these machines' deleted VMs from the state, so that the next update creates them.

    Their pre-delete hooks stay in the state. That update points the hooks at the new VMs, and does
    not run them.
    """
    vms = deployment.state.vms
    machines = {vms[address].component for address in addresses if address in vms}
    resources = deployment.exported_state["resources"]
    if urns := [r["urn"] for r in resources if is_vm(r) and r["parent"] in machines]:
        pulumi_up.refresh(deployment, urns)


def update_as_deployed(
    deployment: Deployment, version: str | None = None, machine: str | None = None
) -> None:
    """Applies the deployed settings, with no edit but `version` and the placement of `machine`."""
    deployed = deployment.as_deployed(version=version, machine=machine)
    urns = _previewed.pop((deployment.state.urn, version, machine), None)
    urns = urns or pulumi_up.preview(deployment, deployed, machine)
    pulumi_up.run_targeted(deployment, deployed, urns)


def update_as_edited(deployment: Deployment) -> None:
    """Applies the stack file, for a reinstall. Refuses an update that would delete a helper."""
    pulumi_up.run_targeted(deployment, None, pulumi_up.preview(deployment, None))
