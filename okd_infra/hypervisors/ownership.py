"""The base for declaring a component's VMs. It checks who owns each VM before any is changed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pulumi

from okd_infra.engine import internals
from okd_infra.engine.steps import Step, Steps
from okd_infra.errors import Problem, UserError, report
from okd_infra.hypervisors import removal
from okd_infra.hypervisors.owner_tags import (
    ID_LENGTH,
    Guest,
    Owner,
    OwnershipCheck,
    OwnerTag,
    PlannedVm,
)
from okd_infra.plan import Machine, Plan
from okd_infra.remote.access import Access
from okd_infra.state import edits, removals
from okd_infra.state.record import Record, ReinstallState

MANAGED = "Managed by okd-infra."


@dataclass(frozen=True)
class PreviousState:
    """What the stack's last outputs say about the lab's VMs."""

    former_names: Sequence[str] = ()  # of the component, if it was renamed
    is_adopting: bool = False  # okd-infra adopt runs this update
    names_images: bool = True  # image names end in the owner's id, unless 0.1.0 made the stack
    machines: Collection[str] | None = None  # None for standalone components: they keep no record
    nfs_host_key: str | None = None  # of the helper's VM, if it holds volumes
    reinstall_state: ReinstallState | None = None
    record: Record | None = None

    def is_unfinished(self, machine: Machine) -> bool:
        """Whether no completed update has had this machine yet."""
        return self.machines is not None and machine.name not in self.machines


@dataclass(frozen=True, eq=False)
class LabContext:
    """What the Ownership objects of one lab share."""

    name: str
    parent: pulumi.Resource | None
    plan: Plan
    public_key: str
    serial_key: str  # the public key that the helpers' serial numbers were made from
    steps: Steps
    preflight: Step
    previous: PreviousState
    # Set only in a Cluster. A standalone component keeps no record of what it removes.
    access: Access | None = None
    lifetime: pulumi.Resource | None = None  # is deleted only when the whole lab is


class ComponentVms(NamedTuple):
    lab: LabContext
    name: str
    component: pulumi.Resource
    machines: Sequence[Machine]  # its VMs
    id_source: pulumi.CustomResource  # the owner's id is derived from this resource's


class CreatedVm(NamedTuple):
    vm: pulumi.CustomResource
    instance: pulumi.Output[str]  # changes with each new VM, even with the same name and address
    token: pulumi.Output[str]


def owner_id_of(id_source: pulumi.CustomResource) -> pulumi.Output[str]:
    """Derives an owner's id from a resource's, which is unique and survives renames and aliases."""
    return id_source.id.apply(lambda resource_id: resource_id[-ID_LENGTH:])


class Ownership(ABC):
    """Declares a component's VMs as Pulumi resources. Each hypervisor has a subclass."""

    def __init__(self, component_vms: ComponentVms) -> None:
        self.id = owner_id_of(component_vms.id_source)
        self._lab, self._machines = component_vms.lab, component_vms.machines
        self._component, self._parent = component_vms.name, component_vms.component
        self._plan, self._steps = self._lab.plan, self._lab.steps
        self._preflight, self._previous = self._lab.preflight, self._lab.previous
        self._stack = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        self._guests_at_start = asyncio.ensure_future(self._list_guests(component_vms.machines))
        self._checked = asyncio.ensure_future(self._check_ownership())

    @abstractmethod
    def helper(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        holds_volumes: bool,
    ) -> CreatedVm:
        """Declares a helper's VM, which boots a cloud image."""

    @abstractmethod
    def node(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        token: pulumi.Input[str],
        iso: pulumi.Input[str | None],
    ) -> CreatedVm:
        """Declares a node's VM, which keeps the `token` and the `iso` that it was made with."""

    @abstractmethod
    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[Any] | None:
        """Builds the request that resizes these VMs, which their own resources cannot do."""

    @abstractmethod
    def locator(self, machine: Machine) -> dict[str, Any]:
        """Returns what a step needs to find the machine's VM without the plan."""

    @abstractmethod
    def clean_up_after(self, last_phase: Step) -> None:
        """Deletes what has left the plan and what Pulumi would only forget, after that phase."""

    def after_check(self, value: pulumi.Output[str]) -> pulumi.Output[str]:
        """Delays `value`, and so any resource that takes it, until the ownership check passes."""
        return delayed_until(self._checked, value)

    @abstractmethod
    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        """Lists the guests that have these machines' ids, and the lab's other VMs."""

    @abstractmethod
    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        """Writes the owner tags, after the ownership check passes and before any VM is created."""

    async def _list_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        try:
            return await self._steps.ask(self._find_guests, machines) or {}
        except (UserError, OSError) as error:
            if not pulumi.runtime.is_dry_run():
                raise pulumi.RunError(str(error)) from None
            pulumi.log.warn(f"this preview cannot tell who owns the VMs: {error}")
            return {}

    async def _check_ownership(self) -> dict[int, Guest]:
        """Raises unless the update may go on. Returns the guests that existed when it began."""
        guests, check = await self._guests_at_start, await self._ownership_check()
        refuse(self._conflicts(check, self._machines, guests))
        refuse(list(self._moved_workers(check, guests)))
        refuse(await self._data_losses(check, guests))
        try:
            await self._take_ownership(check, guests)
        except (UserError, OSError) as error:
            raise pulumi.RunError(str(error)) from None
        return guests

    async def _data_losses(
        self, check: OwnershipCheck, guests: Mapping[int, Guest]
    ) -> list[Problem]:
        """Finds the data that would be lost, without consent, with the removed machines."""
        plan, record, access = self._plan, self._previous.record, self._lab.access
        if not access:
            return []
        leaving = removal.leaving(plan, record, check.owner.id, guests)
        leaving, volumes = removals.without_consent(plan, record, leaving), None
        if record and (workers := [machine.name for machine in leaving if machine.pool]):
            volumes = await self._steps.ask(
                removal.volumes_of_nodes, access, record.host_key, workers
            )
        return list(removals.problems(plan, leaving, volumes))

    async def _ownership_check(self) -> OwnershipCheck:
        checked = await internals.value_of(self._preflight.result)
        # In a preview, check-hosts may not have run yet. Then the update itself decides.
        has_run_before = bool(await internals.value_of(self._preflight.resource.id))
        return OwnershipCheck(
            Owner(await internals.value_of(self.id), self._stack, self._component),
            self._plan.tag,
            predates_owner_tags=checked.get("predates_marks", True) if checked else has_run_before,
            is_adopting=self._previous.is_adopting,
            former_names=self._previous.former_names,
        )

    def _conflicts(
        self, check: OwnershipCheck, machines: Sequence[Machine], guests: Mapping[int, Guest]
    ) -> list[Problem]:
        return check.conflicts([self._wanted(machine) for machine in machines], guests)

    def _wanted(self, machine: Machine) -> PlannedVm:
        name, key = self._plan.vm_name(machine), self._machine_key(machine)
        return PlannedVm(machine.vm_id, name, key, "cluster.name", is_by_name=True)

    def _moved_workers(
        self, check: OwnershipCheck, guests: Mapping[int, Guest]
    ) -> Iterator[Problem]:
        """Finds the new workers whose address, MAC or VM id has been edited.

        A worker from an unfinished update is not in the record, so its VM is the source of the old
        values.
        """
        if not self._previous.machines:
            return
        made = {
            owner_tag.machine_key: {"ip": owner_tag.ip, "mac": guest.mac, "vmId": guest.vm_id}
            for guest in guests.values()
            if (owner_tag := guest.owner_tag) and owner_tag.owner.id == check.owner.id
        }
        for machine in self._machines:
            is_new = machine.role == "worker" and self._previous.is_unfinished(machine)
            if is_new and (old_values := made.get(self._machine_key(machine))):
                yield from edits.moved(machine, old_values)

    def _owner_tag(self, machine: Machine, owner_id: str, provider_id: str = "") -> OwnerTag:
        owner = Owner(owner_id, self._stack, self._component)
        return OwnerTag(owner, self._machine_key(machine), str(machine.ip), provider_id)

    def _description(self, machine: Machine, owner_id: str, provider_id: str = "") -> str:
        text = f"{machine.fqdn} at {machine.ip}. {MANAGED}"
        return self._owner_tag(machine, owner_id, provider_id).added_to(text)

    def _machine_key(self, machine: Machine) -> str:
        """Identifies a machine as its VM resource does: a helper by number, a node by name."""
        if machine in self._plan.helpers:
            return f"helper/{self._plan.helpers.index(machine) + 1}"
        return f"node/{machine.name}"


class OwnershipWithoutVms(Ownership):
    """The Ownership of a lab in which every machine already exists."""

    def helper(self, name: str, machine: Machine, **_: Any) -> CreatedVm:
        raise AssertionError(f"{machine.name} has no VM")

    def node(self, name: str, machine: Machine, **_: Any) -> CreatedVm:
        raise AssertionError(f"{machine.name} has no VM")

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> None:
        return None

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {}

    def clean_up_after(self, last_phase: Step) -> None:
        return

    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        return {}

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        return


def refuse(problems: Sequence[Problem]) -> None:
    if problems:
        raise pulumi.RunError(reported(problems))


def reported(problems: Sequence[Problem]) -> str:
    return report(f"The stack {pulumi.get_stack()}", problems)


def delayed_until(earlier: Awaitable[object], value: pulumi.Output[str]) -> pulumi.Output[str]:
    """Returns `value` as an Output that resolves only after `earlier` has finished."""

    async def waited() -> None:
        await earlier

    return pulumi.Output.all(value, waited()).apply(lambda both: str(both[0]))
