"""Declares Proxmox VMs, with ownership checks before each create and delete.

The provider adopts any VM that has the planned id. So the id is checked when the update begins,
again just before the create, and once more after it. A pre-delete hook, the guard, checks the
delete.
"""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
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
    delayed_until,
    owner_id_of,
    refuse,
    reported,
)
from okd_infra.hypervisors.proxmox import (
    deletion,
    departures,
    moved_vms,
    storage_access,
    vm_updates,
    vms,
)
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.client import Proxmox
from okd_infra.hypervisors.proxmox.guests import list_guests
from okd_infra.plan import Machine, storage_token
from okd_infra.state.facts import replaced_helpers

# Standalone components share their site's provider and images.
_FACTORIES: WeakKeyDictionary[LabContext, vms.Factory] = WeakKeyDictionary()


class ProxmoxOwnership(Ownership):
    def __init__(self, component_vms: ComponentVms, login: Mapping[str, Any]) -> None:
        self._login, self._given_provider = (
            login,
            vms.provider_in_options_of(component_vms.component),
        )
        self._factory = _FACTORIES.setdefault(
            component_vms.lab, vms.Factory(component_vms.lab, login)
        )
        self._rechecks: dict[str, asyncio.Future[None]] = {}
        super().__init__(component_vms)

    def helper(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        holds_volumes: bool,
    ) -> CreatedVm:
        preflight = self._preflight.resource
        if self._previous.names_images:
            suffix = owner_id_of(preflight).apply(lambda owner_id: f"-{owner_id}")
        else:
            suffix = pulumi.Output.from_input("")
        suffix = self.after_check(suffix)
        image, earlier = None, [preflight, *self._sweep]
        if host := self._image_hosts.get(machine.name):
            image = self._factory.image(host, suffix, earlier, self._provider)
        vm = self._factory.helper(
            f"{name}-vm",
            replace(machine, host=host or machine.host),
            image=image,
            description=self._description_after_recheck(machine, [image] if image else []),
            parent=parent,
            provider=self._provider,
            after=[*after, *self._sweep],
            holds_volumes=holds_volumes,
        )
        return self._add_guard(name, machine, vm, parent)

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
            replace(machine, host=machine.current_host),
            token=token,
            iso=iso,
            description=self._description_after_recheck(machine, after),
            parent=parent,
            after=[*after, *self._sweep],
            provider=self._provider,
        )
        return self._add_guard(name, machine, vm, parent)

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[Any]:
        cache, driver = self._plan.proxmox.disk_cache, self._storage_token
        driver_nodes = storage_token.nodes(self._plan) if driver else []

        def request(known: list[Any]) -> dict[str, Any]:
            owner_id, uuid_of = known
            vms = {
                machine.name: {
                    "vm_id": machine.vm_id,
                    "uuid": uuid_of[machine.name],
                    "disks": [asdict(disk) | {"cache": cache} for disk in machine.disks],
                    **({"driver": driver.partition("=")[0]} if machine in driver_nodes else {}),
                    **moved_vms.request(self._plan, machine),
                }
                for machine in self._machines
                if machine.name in uuids
            }
            logins = {"proxmox": self._login} | ({"storage_token": driver} if driver else {})
            return {**logins, "owner": owner_id, "tag": self._plan.tag, "vms": vms}

        return pulumi.Output.all(self.id, pulumi.Output.all(**uuids)).apply(request)

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {"proxmox": self._login, "tag": self._plan.tag, "vm_id": machine.vm_id}

    def clean_up_after(self, last_phase: Step) -> None:
        if self._machines and self._sweep_step and not pulumi.runtime.is_dry_run():
            swept = self._sweep_step.result
            known = pulumi.Output.all(last_phase.is_done, self.id, swept, self._left_behind)
            _: pulumi.Output[None] = known.apply(self._clean_up)

    @cached_property
    def _storage_token(self) -> str:
        """The storage driver's token. Empty unless a storage class uses Proxmox."""
        access = self._lab.access
        return access.storage_token if access and storage_token.needs(self._plan.settings) else ""

    @cached_property
    def _sweep(self) -> list[pulumi.Resource]:
        return [self._sweep_step.resource] if self._sweep_step else []

    @cached_property
    def _sweep_step(self) -> Step | None:
        """The step that deletes a Cluster's VMs in a destroy. Created first, it is deleted last."""
        if not (lifetime := self._lab.lifetime):
            return None
        names = {str(machine.vm_id): self._plan.vm_name(machine) for machine in self._machines}
        disks = {str(machine.vm_id): len(machine.disks) for machine in self._machines}
        request = {"proxmox": self._login, "tag": self._plan.tag, "vms": names, "disks": disks}
        step = self._steps.on_workstation(
            f"{self._component}-sweep",
            self.after_check(self.id).apply(
                lambda owner_id: request | {"owner": owner_id, "images": self._images(owner_id)}
            ),
            create="note-vms",
            delete="delete-vms",
            parent=self._parent,
            after=[lifetime],
            delete_before_replace=True,
        )
        self._left_behind: pulumi.Output[list[Guest]] = step.result.apply(self._check_removed)
        return step

    @cached_property
    def _image_hosts(self) -> dict[str, str]:
        """The host of each helper's image. A helper that has left a dead host needs none for now.

        A refresh forgets an image on that host, and no update could download it there again.
        """
        helpers = [machine for machine in self._machines if machine.role == "helper"]
        if self._previous.is_adopting:  # the provider must be given the host that the VM is on
            return {helper.name: helper.current_host for helper in helpers}
        away = {helper.name for helper in helpers if helper.host != helper.current_host}
        answers = None
        if away and self._factory.deletes_images:
            with suppress(UserError):  # the ownership check reports that
                answers = internals.awaited(self._steps.ask(Proxmox(**self._login).hosts))
        dead = {helper.host for helper in helpers if answers and not answers.get(helper.host)}
        return {h.name: h.host for h in helpers if not (h.name in away and h.host in dead)}

    def _images(self, owner_id: str) -> dict[str, str]:
        """Returns the host of each planned image that the provider does not delete, by volume."""
        folder = f"{self._plan.proxmox.image_storage}:import"
        return {
            f"{folder}/{self._factory.image_file(host, f'-{owner_id}')}": host
            for host in self._image_hosts.values()
            if self._factory.deletes_images
        }

    async def _check_removed(self, swept: Mapping[str, Any]) -> list[Guest]:
        """Checks the VMs that were once planned. Returns those that Pulumi would leave behind."""
        planned = {machine.vm_id for machine in self._machines}
        found = await self._checked_departures(set(map(int, swept.get("vms", {}))) - planned)
        return [each.guest for each in found if each.is_left_behind]

    async def _checked_departures(self, vm_ids: Collection[int]) -> list[departures.Departure]:
        """Raises if the provider would delete a foreign VM, or would not find one of ours."""
        if not vm_ids:
            return []
        owner_id = await internals.value_of(self.id) or ""
        arguments = self._api, internals.stack_name(), owner_id, self._plan.tag, vm_ids
        try:
            found = await self._steps.ask(departures.of_ids, *arguments) or []
        except UserError as error:
            if pulumi.runtime.is_dry_run():
                return []  # _list_guests has already warned that Proxmox does not answer
            raise pulumi.RunError(str(error)) from None
        refuse([problem for each in found for problem in each.problems()])
        return found

    async def _clean_up(self, known: Sequence[Any]) -> None:
        is_done, owner_id, swept, left_behind = known
        if not is_done:
            return
        planned = self._images(owner_id)
        images = {key: host for key, host in swept.get("images", {}).items() if key not in planned}
        try:
            if left_behind:
                await self._steps.ask(deletion.delete_all, {"proxmox": self._login}, left_behind)
            if images:
                await self._steps.ask(deletion.delete_images, self._login, images)
        except UserError as error:
            raise pulumi.RunError(str(error)) from None

    @cached_property
    def _api(self) -> Api:
        return Api(**self._login)

    @cached_property
    def _provider(self) -> vms.Provider:
        """The provider from `opts`, unless the VMs were made without it and would be replaced."""
        if not self._given_provider:
            return None
        if internals.awaited(self._may_use_given_provider()):
            return self._given_provider
        pulumi.log.warn("these VMs were made without the provider in opts, and stay with their own")
        return None

    def _description_after_recheck(
        self, machine: Machine, after: Sequence[pulumi.Resource]
    ) -> pulumi.Output[str]:
        """Returns the VM's description, delayed until its id has been checked again.

        That check runs when everything in `after` is done, just before the VM is created. The
        nodes are created together and share one check. Each helper has its own, because a VM that
        is still being created has no owner tag yet, and would count as foreign.
        """
        if machine.name not in self._rechecks:
            nodes = [each for each in self._machines if each.role != "helper"]
            group = nodes if machine.role != "helper" else [machine]
            recheck = asyncio.ensure_future(self._recheck_ids(group, after))
            self._rechecks |= {each.name: recheck for each in group}
        ids = pulumi.Output.all(self.id, owner_id_of(self._provider) if self._provider else "")
        description = ids.apply(lambda known: self._description(machine, *known))
        return delayed_until(self._rechecks[machine.name], description)

    def _add_guard(
        self, name: str, machine: Machine, vm: vms.Vm, parent: pulumi.Resource
    ) -> CreatedVm:
        """Adds the VM's pre-delete hook.

        The returned `instance` resolves once the hook exists and the VM is confirmed to be ours.
        """
        vms.warn_unless_sized(vm, machine)
        # A replacement of the sweep deletes the VMs too, so it must pass their guards.
        uuid = _after(vms.instance_of(vm), *self._sweep)
        about = self.locator(machine) | {"name": self._plan.vm_name(machine)}
        if machine.role != "worker":  # a worker's disks are protected by deleteData instead
            about["disks"] = len(machine.disks)
        if deletes := self._factory.is_deleted_by_guard(machine):
            about["deletes"] = True
        request = pulumi.Output.all(owner=self.id, uuid=uuid).apply(lambda known: known | about)
        guard = self._steps.before_deleting(
            f"{name}-guard",
            "guard-vm",
            request,
            uuid,
            parent=parent,
            # A replacement of such a guard deletes the VM, so it must pass the other hooks.
            delete_before_replace=deletes or None,
            # A destroy skips the hooks that protect data, so there only the sweep may delete.
            deleted_with=self._lab.lifetime if deletes else None,
        )
        confirmed = asyncio.ensure_future(self._confirm_created(machine, vm.description, guard))
        # Whatever uses the VM is deleted before the guard, so the guard stays if one of them
        # refuses.
        return CreatedVm(
            vm, delayed_until(confirmed, _after(uuid, guard.resource)), vms.serial_of(vm)
        )

    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        return list_guests(self._api, [machine.vm_id for machine in machines], self._plan.tag)

    def _wanted(self, machine: Machine) -> PlannedVm:
        name = self._plan.vm_name(machine)
        return PlannedVm(machine.vm_id, name, self._machine_key(machine), _id_setting(machine))

    async def _may_use_given_provider(self) -> bool:
        await asyncio.wait([self._guests_at_start])
        # If the listing failed, no VM is created, so either answer is safe.
        if self._guests_at_start.exception() or self._previous.is_adopting:
            return True
        return self._providers_in(self._guests_at_start.result()) != {""}

    def _providers_in(self, guests: Mapping[int, Guest]) -> set[str]:
        own = (guests[m.vm_id] for m in self._machines if m.vm_id in guests)
        readable = (guest for guest in own if guest.description is not None)
        return {guest.owner_tag.provider if guest.owner_tag else "" for guest in readable}

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        uses_given = self._given_provider and await self._may_use_given_provider()
        provider = self._given_provider if uses_given else None
        provider_id = await internals.value_of(owner_id_of(provider)) if provider else ""
        refuse(list(self._other_provider(provider_id, guests)))
        await self._refuse_exposed_storage()
        if before := self._previous.record and self._previous.record.applied_plan():
            await self._checked_departures([h.vm_id for h in replaced_helpers(before, self._plan)])
        if check.owner.id and not pulumi.runtime.is_dry_run():
            await self._update_vms(check.owner.id, provider_id or "", guests)
        planned = [guests[m.vm_id] for m in self._machines if m.vm_id in guests]
        if warnings := list(vm_updates.unset_pools(self._plan, planned)):
            pulumi.log.warn(reported(warnings))

    async def _refuse_exposed_storage(self) -> None:
        """Refuses a new storage class that exposes foreign data. `doctor` checks the others."""
        if not self._storage_token or self._previous.is_adopting:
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

    async def _recheck_ids(
        self, machines: Sequence[Machine], after: Sequence[pulumi.Resource]
    ) -> None:
        guests = await self._checked
        absent = [machine for machine in machines if machine.vm_id not in guests]
        if absent and not pulumi.runtime.is_dry_run():
            for resource in after:
                await internals.value_of(resource.urn)
            check = await self._ownership_check()
            refuse(self._conflicts(check, absent, await self._list_guests(absent)))

    async def _confirm_created(
        self, machine: Machine, description: pulumi.Output[str | None], guard: Step
    ) -> None:
        """Raises if somebody else took the VM's id between the last check and the create."""
        if machine.vm_id in await self._checked or pulumi.runtime.is_dry_run():
            return
        await internals.value_of(guard.resource.urn)
        text = await internals.value_of(description) or ""
        owner_id = await internals.value_of(self.id)
        owner_tag = OwnerTag.within(text)
        is_ours = owner_tag.owner.id == owner_id if owner_tag else MANAGED in text
        has_guard = await internals.value_of(guard.resource.id)  # not if --target skipped it
        if has_guard and not is_ours:
            raise pulumi.RunError(
                f"somebody else made a VM with the id {machine.vm_id} just as {machine.name} was "
                "to get it, and the provider has taken that VM into the state; it is not deleted\n"
                f"  run okd-infra repair, and change {_id_setting(machine)}"
            )

    def _other_provider(
        self, provider_id: str | None, guests: Mapping[int, Guest]
    ) -> Iterator[Problem]:
        is_known = provider_id is not None and not self._previous.is_adopting
        if is_known and self._providers_in(guests) - {provider_id, ""}:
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
                pulumi.log.warn(f"the next update writes this VM's owner tag: {failed['config']}")


def _after(value: pulumi.Output[str], *resources: pulumi.Resource) -> pulumi.Output[str]:
    """The same value, which makes whatever takes it depend on these resources too."""
    known = pulumi.Output.all(value, *(resource.urn for resource in resources))
    return known.apply(lambda values: str(values[0]))


def _id_setting(machine: Machine) -> str:
    is_counted = machine.role != "helper" and machine.keys["ip"].endswith("firstIp")
    return machine.keys["ip" if is_counted else "vmId"]
