"""Makes Proxmox HA match `proxmox.ha`, and finds where it does not. Others' entries stay."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from okd_infra.errors import UserError
from okd_infra.findings import Finding, as_text
from okd_infra.hypervisors.base import VmDifference
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.proxmox import guests, ha_plan, host_rules
from okd_infra.hypervisors.proxmox.api import Api, Refused
from okd_infra.hypervisors.proxmox.client import Proxmox
from okd_infra.hypervisors.proxmox.ha_checks import CHECK, granting
from okd_infra.hypervisors.proxmox.ha_config import HaConfig, Resource, Rule, comment_of
from okd_infra.plan import Machine, Plan

_RETRY = "then run okd-infra repair"


class Registration:
    def __init__(self, plan: Plan, login: Mapping[str, Any]) -> None:
        self._plan, self._comment = plan, comment_of(plan.tag)
        self._planned = {vm.vm_id for vm in plan.vms}
        self._api, self._proxmox = Api(**login), Proxmox(**login)
        self._ha, self._storages = HaConfig(self._api), cache(self._proxmox.storages)

    def apply(self, *, was_on: bool) -> list[Finding]:
        """Returns warnings. `was_on` says that entries of ours may exist, even if unseen."""
        try:
            resources = self._ha.resources()
        except Refused as refusal:
            if refusal.status == 403 and not (was_on or self._plan.proxmox.ha):
                return []  # a lab without HA needs no privilege for it
            raise self._explained(refusal) from None
        try:
            return list(self._apply(resources))
        except Refused as refusal:
            raise self._explained(refusal) from None

    def differences(self, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
        if machine not in ha_plan.candidates(self._plan):
            return
        resources, config = self._ha.resources(), guests.config(self._api, guest)
        tie = ha_plan.tie_to_host(self._plan, machine, config, self._storages(guest.host))
        found = resources.get(guest.vm_id)
        if tie and found and self._is_ours(found):
            yield VmDifference("HA", f"Proxmox HA manages it, but it uses {tie}", self._repair)
        elif not tie and self._needs_registering(found):
            yield VmDifference("HA", "Proxmox HA does not manage it", self._repair)
        for name, rule in self._wanted_rules(resources).items():
            # One line for a rule is enough, so its first VM reports it.
            if guest.vm_id == min(rule.vm_ids) and self._ha.rules().get(name) != rule:
                message = f"its HA rule {name} is missing, disabled or changed"
                yield VmDifference("HA rule", message, self._repair)

    def _repair(self) -> None:
        if warnings := self.apply(was_on=True):
            raise UserError(as_text(warnings))

    def _apply(self, resources: Mapping[int, Resource]) -> Iterator[Finding]:
        wanted = set()
        machines = ha_plan.candidates(self._plan)
        vms = host_rules.own_vms(self._plan, self._proxmox.vms()) if machines else {}
        for machine in (each for each in machines if each.vm_id in vms):
            vm, found = vms[machine.vm_id], resources.get(machine.vm_id)
            if not vm.is_reachable and found:
                wanted.add(vm.vm_id)
            elif not vm.is_reachable:
                message = f"{machine.name} is not registered, because {vm.host} does not answer"
                yield Finding(CHECK, "warning", message, f"start that host, {_RETRY}")
            elif not ha_plan.tie_to_host(  # the host checks warn of such a VM
                self._plan, machine, self._proxmox.config(vm), self._storages(vm.host)
            ):
                wanted.add(vm.vm_id)
                if self._needs_registering(found):
                    is_on = self._proxmox.is_running(vm)
                    self._ha.register(vm.vm_id, self._comment, is_running=is_on, exists=bool(found))
        ours = {vm_id for vm_id, each in resources.items() if self._is_ours(each)}
        ours &= self._planned  # a VM that was removed takes its resource with it
        by_others = resources.keys() - ours
        if awaited := wanted - by_others:
            self._ha.await_manager(awaited)
        yield from self._apply_rules(wanted | by_others)
        for vm_id in sorted(ours - wanted):
            self._ha.unregister(vm_id)

    def _apply_rules(self, registered: Collection[int]) -> Iterator[Finding]:
        found, wanted = self._ha.rules(), self._wanted_rules(registered)
        for name in sorted(found.keys() - wanted.keys()):
            if self._is_our_rule(found[name]):
                self._ha.delete_rule(name)
        for name, rule in wanted.items():
            if found.get(name) != rule:
                yield from self._write_rule(name, rule, found.get(name))

    def _write_rule(self, name: str, rule: Rule, former: Rule | None) -> list[Finding]:
        """Writes a rule, or warns. Proxmox refuses one that conflicts with the user's own."""
        try:
            self._ha.keep_apart(name, rule, former if self._is_our_rule(former) else None)
        except Refused as refusal:
            if refusal.status == 403:
                raise
            message = f"the rule {name} is not in force: {refusal.message}"
            fix = f"remove what conflicts with it under Datacenter > HA, {_RETRY}"
            return [Finding(CHECK, "warning", message, fix)]
        return []

    def _wanted_rules(self, registered: Collection[int]) -> dict[str, Rule]:
        groups = ha_plan.groups(self._plan, registered)
        if not (groups and self._ha.has_rules):
            return {}
        hosts = self._proxmox.hosts()
        return {
            f"{self._plan.tag}-{name}": Rule(self._comment, {vm.vm_id for vm in group})
            for name, group in groups.items()
            if ha_plan.can_keep_apart(self._plan, group, hosts)
        }

    def _is_ours(self, entry: Resource | Rule) -> bool:
        return entry.comment == self._comment

    def _is_our_rule(self, rule: Rule | None) -> bool:
        """Also looks at its VMs, because a lab on another VLAN may have the same tag."""
        return bool(rule and self._is_ours(rule) and rule.vm_ids & self._planned)

    def _needs_registering(self, found: Resource | None) -> bool:
        return not found or (self._is_ours(found) and found.is_ignored)

    def _explained(self, refusal: Refused) -> UserError:
        """Adds the grant to a refusal. `doctor` does not name it once the setting is off."""
        if refusal.status != 403:
            return refusal
        return UserError(f"{refusal.message}\n  {granting(self._api.token_id)}")
