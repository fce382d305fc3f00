"""A component's title to its VMs: looked up before they are touched, and guarded ever after."""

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
    """What the stack's last outputs say of the lab's VMs."""

    former_names: Sequence[str] = ()
    takes_over: bool = False
    names_images: bool = True  # after their owner, which 0.1.0 did not
    machines: Collection[str] | None = None  # None for parts that stand alone, and keep no record
    nfs_host_key: str | None = None  # of the helper's VM, if it holds volumes
    reinstall_state: ReinstallState | None = None
    record: Record | None = None

    def is_unfinished(self, machine: Machine) -> bool:
        return self.machines is not None and machine.name not in self.machines


@dataclass(frozen=True, eq=False)
class LabContext:
    """What all the components of one lab build on."""

    name: str
    parent: pulumi.Resource | None
    plan: Plan
    public_key: str
    serial_key: str  # the public key that the helpers' serial numbers were made from
    steps: Steps
    preflight: Step
    previous: PreviousState
    # These two only in a Cluster. A part that stands alone keeps no record of what it removes.
    access: Access | None = None
    lifetime: pulumi.Resource | None = None  # is deleted only when the whole lab is


class ComponentVms(NamedTuple):
    lab: LabContext
    name: str
    component: pulumi.Resource
    machines: Sequence[Machine]  # its VMs
    anchor: pulumi.CustomResource


class CreatedVm(NamedTuple):
    vm: pulumi.CustomResource
    instance: pulumi.Output[str]  # new whenever the VM is, even under the same name and address
    token: pulumi.Output[str]


def owner_id_of(anchor: pulumi.CustomResource) -> pulumi.Output[str]:
    """Pulumi keeps a resource's id through a stack's rename and an alias, and gives it no other."""
    return anchor.id.apply(lambda whole: whole[-ID_LENGTH:])


class Ownership(ABC):
    """Declares a component's VMs as Pulumi resources. Each hypervisor has a subclass."""

    def __init__(self, claim: ComponentVms) -> None:
        self.id = owner_id_of(claim.anchor)
        self._lab, self._component, self._machines = claim.lab, claim.name, claim.machines
        self._plan, self._steps = claim.lab.plan, claim.lab.steps
        self._preflight, self._previous = claim.lab.preflight, claim.lab.previous
        self._stack = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        self._at_start = asyncio.ensure_future(self._list_guests(claim.machines))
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
        """The request that gives these machines the sizes that their resources cannot."""

    @abstractmethod
    def locator(self, machine: Machine) -> dict[str, Any]:
        """What a step that takes no plan needs to find the machine's VM."""

    def after_check(self, value: pulumi.Output[str]) -> pulumi.Output[str]:
        """An input that holds its resource back until no planned VM is known to be another's."""
        return held_back(self._checked, value)

    @abstractmethod
    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        """Lists the guests that have these machines' ids, and the lab's other VMs."""

    @abstractmethod
    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        """Comes once nothing speaks against the claim, and before any VM is made."""

    async def _list_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        try:
            return await self._steps.ask(self._find_guests, machines) or {}
        except (UserError, OSError) as error:
            if not pulumi.runtime.is_dry_run():
                raise pulumi.RunError(str(error)) from None
            pulumi.log.warn(f"this preview cannot tell whose the VMs are: {error}")
            return {}

    async def _check_ownership(self) -> dict[int, Guest]:
        """Returns what stood in the planned places when this update began."""
        guests, check = await self._at_start, await self._ownership_check()
        refuse(self._objections(check, self._machines, guests))
        refuse(list(self._moved(check, guests)))
        refuse(await self._data_losses(check, guests))
        try:
            await self._take_ownership(check, guests)
        except (UserError, OSError) as error:
            raise pulumi.RunError(str(error)) from None
        return guests

    async def _data_losses(
        self, check: OwnershipCheck, guests: Mapping[int, Guest]
    ) -> list[Problem]:
        """What the machines that this update removes would take with them, without consent."""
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
        # In a preview the check may be still to run. The update itself then decides.
        has_run_before = bool(await internals.value_of(self._preflight.resource.id))
        return OwnershipCheck(
            Owner(await internals.value_of(self.id), self._stack, self._component),
            self._plan.tag,
            predates_marks=checked.get("predates_marks", True) if checked else has_run_before,
            takes_over=self._previous.takes_over,
            former_names=self._previous.former_names,
        )

    def _objections(
        self, check: OwnershipCheck, machines: Sequence[Machine], guests: Mapping[int, Guest]
    ) -> list[Problem]:
        return check.objections([self._wanted(machine) for machine in machines], guests)

    def _wanted(self, machine: Machine) -> PlannedVm:
        name, place = self._plan.vm_name(machine), self._place(machine)
        return PlannedVm(machine.vm_id, name, place, "cluster.name", is_by_name=True)

    def _moved(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> Iterator[Problem]:
        """A worker whose update did not end is in no record, but its VM says how it was made."""
        made = {
            owner_tag.place: {"ip": owner_tag.ip, "mac": guest.mac, "vmId": guest.vm_id}
            for guest in guests.values()
            if (owner_tag := guest.owner_tag) and owner_tag.owner.id == check.owner.id
        }
        for machine in self._machines if self._previous.machines else ():
            is_new = machine.role == "worker" and self._previous.is_unfinished(machine)
            if is_new and (was := made.get(self._place(machine))):
                yield from edits.moved(machine, was)

    def _owner_tag(self, machine: Machine, owner_id: str, provider_id: str = "") -> OwnerTag:
        owner = Owner(owner_id, self._stack, self._component)
        return OwnerTag(owner, self._place(machine), str(machine.ip), provider_id)

    def _description(self, machine: Machine, owner_id: str, provider_id: str = "") -> str:
        text = f"{machine.fqdn} at {machine.ip}. {MANAGED}"
        return self._owner_tag(machine, owner_id, provider_id).added_to(text)

    def _place(self, machine: Machine) -> str:
        """As the VM's resource is named: a helper by its number, and a node by its name."""
        if machine in self._plan.helpers:
            return f"helper/{self._plan.helpers.index(machine) + 1}"
        return f"node/{machine.name}"


class OwnershipWithoutVms(Ownership):
    """For a lab in which every machine exists already."""

    def helper(self, name: str, machine: Machine, **_: Any) -> CreatedVm:
        raise AssertionError(f"{machine.name} has no VM")

    def node(self, name: str, machine: Machine, **_: Any) -> CreatedVm:
        raise AssertionError(f"{machine.name} has no VM")

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> None:
        return None

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {}

    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        return {}

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        return


def refuse(problems: Sequence[Problem]) -> None:
    if problems:
        raise pulumi.RunError(reported(problems))


def reported(problems: Sequence[Problem]) -> str:
    return report(f"The stack {pulumi.get_stack()}", problems)


def held_back(earlier: Awaitable[object], value: pulumi.Output[str]) -> pulumi.Output[str]:
    async def waited() -> None:
        await earlier

    return pulumi.Output.all(value, waited()).apply(lambda both: str(both[0]))
