"""The provider takes any VM that has the planned id for its own, so every step is fenced."""

import asyncio
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import pulumi

from okd_infra.engine import internals
from okd_infra.engine.steps import Step
from okd_infra.errors import Problem, UserError
from okd_infra.findings import as_text
from okd_infra.hypervisors.owner_tags import Guest, OwnershipCheck, OwnerTag, PlannedVm
from okd_infra.hypervisors.ownership import (
    MANAGED,
    ComponentVms,
    CreatedVm,
    LabContext,
    Ownership,
    held_back,
    owner_id_of,
    refuse,
    reported,
)
from okd_infra.hypervisors.proxmox import deletion, storage_access, vm_updates, vms
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.guests import list_guests
from okd_infra.plan import Machine, storage_token

# Parts that stand alone share their site's provider and images.
_FACTORIES: WeakKeyDictionary[LabContext, vms.Factory] = WeakKeyDictionary()


class ProxmoxOwnership(Ownership):
    def __init__(self, claim: ComponentVms, login: Mapping[str, Any]) -> None:
        self._login, self._given_provider = login, vms.provider_in_options_of(claim.component)
        self._factory = _FACTORIES.setdefault(claim.lab, vms.Factory(claim.lab, login))
        self._second_looks: dict[frozenset[pulumi.Resource], asyncio.Future[None]] = {}
        self._parent = claim.component
        super().__init__(claim)

    def helper(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        holds_volumes: bool,
    ) -> CreatedVm:
        checked = [self._preflight.resource]
        ending = owner_id_of(checked[0]).apply(lambda owner_id: f"-{owner_id}")
        ending = ending if self._previous.names_images else pulumi.Output.from_input("")
        image = self._factory.image(machine.host, self.after_check(ending), checked, self._provider)
        vm = self._factory.helper(
            f"{name}-vm",
            machine,
            image=image,
            description=self._once_free(machine, [image]),
            parent=parent,
            provider=self._provider,
            after=[*after, *self._sweep],
            holds_volumes=holds_volumes,
        )
        return self._guarded(name, machine, vm, parent)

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
        vm = self._factory.node(
            f"{name}-vm",
            machine,
            token=token,
            iso=iso,
            description=self._once_free(machine, after),
            parent=parent,
            after=[*after, *self._sweep],
            provider=self._provider,
        )
        return self._guarded(name, machine, vm, parent)

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[Any]:
        cache, driver = self._plan.proxmox.disk_cache, self._storage_token
        served = storage_token.nodes(self._plan) if driver else []

        def request(known: list[Any]) -> dict[str, Any]:
            vms = {
                machine.name: {
                    "vm_id": machine.vm_id,
                    "uuid": known[1][machine.name],
                    "disks": [asdict(disk) | {"cache": cache} for disk in machine.disks],
                    **({"driver": driver.partition("=")[0]} if machine in served else {}),
                }
                for machine in self._machines
                if machine.name in uuids
            }
            logins = {"proxmox": self._login} | ({"storage_token": driver} if driver else {})
            return {**logins, "owner": known[0], "tag": self._plan.tag, "vms": vms}

        return pulumi.Output.all(self.id, pulumi.Output.all(**uuids)).apply(request)

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {"proxmox": self._login, "tag": self._plan.tag, "vm_id": machine.vm_id}

    @cached_property
    def _storage_token(self) -> str:
        """Empty unless a storage class is on Proxmox."""
        access = self._lab.access
        return access.storage_token if access and storage_token.needs(self._plan.settings) else ""

    @cached_property
    def _sweep(self) -> list[pulumi.Resource]:
        """A Cluster's step that deletes its VMs in a destroy. It comes first, and so goes last."""
        if not (lifetime := self._lab.lifetime):
            return []
        names = {str(machine.vm_id): self._plan.vm_name(machine) for machine in self._machines}
        disks = {str(machine.vm_id): len(machine.disks) for machine in self._machines}
        request = {"proxmox": self._login, "tag": self._plan.tag, "vms": names, "disks": disks}
        step = self._steps.on_workstation(
            f"{self._component}-sweep",
            self.after_check(self.id).apply(lambda owner_id: request | {"owner": owner_id}),
            create="note-vms",
            delete="delete-vms",
            parent=self._parent,
            after=[lifetime],
            delete_before_replace=True,
        )
        _: pulumi.Output[None] = step.result.apply(self._refuse_unguarded)
        return [step.resource]

    async def _refuse_unguarded(self, noted: Mapping[str, Any]) -> None:
        """A VM whose removal has failed is still in the state, and its guard is not."""
        planned = {machine.vm_id for machine in self._machines}
        if not (former := set(map(int, noted.get("vms", {}))) - planned):
            return
        stack = f"{pulumi.get_organization()}/{self._stack}"
        question = deletion.unguarded_foreign_vms
        given = self._api, stack, await internals.value_of(self.id) or "", self._plan.tag, former
        try:
            found = await self._steps.ask(question, *given) or []
        except UserError as error:
            if pulumi.runtime.is_dry_run():
                return  # the survey has said that Proxmox does not answer
            raise pulumi.RunError(str(error)) from None
        message = "Pulumi would delete VM {0.vm_id}, {0}, which has the id of a VM that was removed"
        refuse(
            [
                Problem("", message.format(guest), f"run: pulumi state delete {shlex.quote(urn)}")
                for guest, urn in found
            ]
        )

    @cached_property
    def _api(self) -> Api:
        return Api(**self._login)

    @cached_property
    def _provider(self) -> vms.Provider:
        """The one from `opts`, unless the VMs were made without it: Pulumi would replace them."""
        if not self._given_provider:
            return None
        if internals.awaited(self._may_use_given_provider()):
            return self._given_provider
        pulumi.log.warn("these VMs were made without the provider in opts, and stay with their own")
        return None

    def _once_free(self, machine: Machine, after: Sequence[pulumi.Resource]) -> pulumi.Output[str]:
        """The description, once, with all in `after` done, the id is seen to be free or ours."""
        if (key := frozenset(after)) not in self._second_looks:
            self._second_looks[key] = asyncio.ensure_future(self._look_again(after))
        ids = pulumi.Output.all(self.id, owner_id_of(self._provider) if self._provider else "")
        marked = ids.apply(lambda known: self._description(machine, *known))
        return held_back(self._second_looks[key], marked)

    def _guarded(
        self, name: str, machine: Machine, vm: vms.Vm, parent: pulumi.Resource
    ) -> CreatedVm:
        """Its instance is known once the guard stands, and it has proved to be the one we made."""
        vms.warn_unless_sized(vm, machine)
        # A replacement of the sweep deletes the VMs too, so it must pass their guards.
        uuid = _after(vms.instance_of(vm), *self._sweep)
        about = self.locator(machine) | {"name": self._plan.vm_name(machine)}
        if machine.role != "worker":  # whose disks go by deleteData
            about["disks"] = len(machine.disks)
        request = pulumi.Output.all(owner=self.id, uuid=uuid).apply(lambda known: known | about)
        guard = self._steps.before_deleting(
            f"{name}-guard", "guard-vm", request, uuid, parent=parent
        )
        confirmed = asyncio.ensure_future(self._confirm(machine, vm.description, guard))
        # All that builds on the VM goes before its guard, which so outlasts their refusals.
        return CreatedVm(vm, held_back(confirmed, _after(uuid, guard.resource)), vms.serial_of(vm))

    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        return list_guests(self._api, [machine.vm_id for machine in machines], self._plan.tag)

    def _wanted(self, machine: Machine) -> PlannedVm:
        name = self._plan.vm_name(machine)
        return PlannedVm(machine.vm_id, name, self._place(machine), _id_setting(machine))

    async def _may_use_given_provider(self) -> bool:
        await asyncio.wait([self._at_start])
        if self._at_start.exception() or self._previous.takes_over:  # a failure holds every VM back
            return True
        return self._providers_in(self._at_start.result()) != {""}

    def _providers_in(self, guests: Mapping[int, Guest]) -> set[str]:
        own = (guests[m.vm_id] for m in self._machines if m.vm_id in guests)
        legible = (guest for guest in own if guest.description is not None)
        return {guest.owner_tag.provider if guest.owner_tag else "" for guest in legible}

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        uses_given = self._given_provider and await self._may_use_given_provider()
        provider = self._given_provider if uses_given else None
        provider_id = await internals.value_of(owner_id_of(provider)) if provider else ""
        refuse(list(self._other_provider(provider_id, guests)))
        await self._refuse_exposed_storage()
        if check.owner.id and not pulumi.runtime.is_dry_run():
            await self._update_vms(check.owner.id, provider_id or "", guests)
        planned = [guests[m.vm_id] for m in self._machines if m.vm_id in guests]
        if warnings := list(vm_updates.unset_pools(self._plan, planned)):
            pulumi.log.warn(reported(warnings))

    async def _refuse_exposed_storage(self) -> None:
        """For the classes that are new. `doctor` judges the others."""
        if not self._storage_token or self._previous.takes_over:
            return
        record = self._previous.record
        applied = record.settings.get("storage", {}) if record and record.settings else {}
        new = [
            name
            for name, given in self._plan.settings.storage.items()
            if given.proxmox not in (None, applied.get(name, {}).get("proxmox"))
        ]
        if not new:
            return
        driver = Api(**{**self._login, "token": self._storage_token})
        if found := await self._steps.ask(storage_access.excess_rights, self._plan, driver, new):
            raise pulumi.RunError(as_text(found))

    async def _look_again(self, after: Sequence[pulumi.Resource]) -> None:
        guests = await self._checked
        absent = [machine for machine in self._machines if machine.vm_id not in guests]
        if absent and not pulumi.runtime.is_dry_run():
            for resource in after:
                await internals.value_of(resource.urn)
            refuse(
                self._objections(
                    await self._ownership_check(), absent, await self._list_guests(absent)
                )
            )

    async def _confirm(
        self, machine: Machine, description: pulumi.Output[str | None], guard: Step
    ) -> None:
        """Between the last look and the create lies a moment, in which another may take the id."""
        if machine.vm_id in await self._checked or pulumi.runtime.is_dry_run():
            return
        await internals.value_of(guard.resource.urn)
        text, owner_id = (
            await internals.value_of(description) or "",
            await internals.value_of(self.id),
        )
        owner_tag = OwnerTag.within(text)
        is_ours = owner_tag.owner.id == owner_id if owner_tag else MANAGED in text
        if (
            await internals.value_of(guard.resource.id) and not is_ours
        ):  # else --target has left it out
            raise pulumi.RunError(
                f"somebody else made a VM with the id {machine.vm_id} just as {machine.name} was "
                "to get it, and the provider has taken that VM into the state; it is not deleted\n"
                f"  run okd-infra repair, and change {_id_setting(machine)}"
            )

    def _other_provider(self, today: str | None, guests: Mapping[int, Guest]) -> Iterator[Problem]:
        is_known = today is not None and not self._previous.takes_over
        if is_known and self._providers_in(guests) - {today, ""}:
            yield Problem(
                "",
                "this lab's VMs were made through a provider that opts no longer gives; "
                "Pulumi would replace them all",
                "give that provider again; if it has a new name, give it an alias with the old one",
            )

    async def _update_vms(
        self, owner_id: str, provider_id: str, guests: Mapping[int, Guest]
    ) -> None:
        changes = [
            (guest, change)
            for machine in self._machines
            if (guest := guests.get(machine.vm_id))
            for change in vm_updates.changes(
                self._plan, machine, guest, self._owner_tag(machine, owner_id, provider_id)
            )
        ]
        if changes:
            failed = await self._steps.ask(vm_updates.apply, self._api, changes) or {}
            if "resize" in failed:
                raise pulumi.RunError(failed["resize"])
            if "config" in failed:
                pulumi.log.warn(f"the next update marks this VM as the stack's: {failed['config']}")


def _after(value: pulumi.Output[str], *resources: pulumi.Resource) -> pulumi.Output[str]:
    """The same value, which makes whatever takes it depend on these resources too."""
    known = pulumi.Output.all(value, *(resource.urn for resource in resources))
    return known.apply(lambda values: str(values[0]))


def _id_setting(machine: Machine) -> str:
    is_counted = machine.role != "helper" and machine.keys["ip"].endswith("firstIp")
    return machine.keys["ip" if is_counted else "vmId"]
