"""Reads and writes Proxmox HA's resources and rules. Ours are known by their comment."""

import time
from collections.abc import Collection, Set
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import power_state
from okd_infra.hypervisors.proxmox.api import Api, Method, Refused
from okd_infra.hypervisors.proxmox.client import words_in
from okd_infra.hypervisors.proxmox.ha_plan import FIRST_WITH_RULES
from okd_infra.hypervisors.proxmox.host_rules import version_numbers


class Resource(NamedTuple):
    comment: str
    is_ignored: bool


class Rule(NamedTuple):
    comment: str
    vm_ids: Set[int]
    is_disabled: bool = False


def comment_of(tag: str) -> str:
    """Returns the comment on a lab's entries. Later releases must keep it."""
    return f"Managed by okd-infra for {tag}"


class HaConfig:
    def __init__(self, api: Api) -> None:
        self._api = api

    @cached_property
    def has_rules(self) -> bool:
        return version_numbers(self._api.get("version")["version"]) >= FIRST_WITH_RULES

    def resources(self) -> dict[int, Resource]:
        return {
            _vm_id(entry["sid"]): Resource(_comment(entry), entry.get("state") == "ignored")
            for entry in self._api.get("cluster", "ha", "resources", type="vm")
        }

    def rules(self) -> dict[str, Rule]:
        return {
            entry["rule"]: Rule(
                _comment(entry),
                set(map(_vm_id, words_in(entry.get("resources")))),
                bool(int(entry.get("disable", 0))),
            )
            for entry in (self._api.get("cluster", "ha", "rules") if self.has_rules else ())
        }

    def register(self, vm_id: int, comment: str, *, is_running: bool, exists: bool) -> None:
        """Has HA manage the VM, and leave its power as it is."""
        state = "started" if is_running else "stopped"
        if exists:
            self._send("put", "resources", _sid(vm_id), state=state)
        else:
            self._send("post", "resources", sid=_sid(vm_id), state=state, comment=comment)

    def unregister(self, vm_id: int) -> None:
        """Removes the VM from HA. By default, Proxmox 9.1 would also edit other people's rules."""
        try:
            self._send("delete", "resources", _sid(vm_id), purge=0)
        except Refused as refusal:
            if refusal.status != 400:  # earlier versions do not know the parameter
                raise
            self._send("delete", "resources", _sid(vm_id))

    def await_manager(self, vm_ids: Collection[int]) -> None:
        """Waits until the HA manager has taken the VMs on.

        Until then it drops a request to stop them. A new manager also knows no host, so Proxmox
        would refuse any rule that keeps VMs apart.
        """
        deadline = time.monotonic() + power_state.HA_SECONDS
        while True:
            status = self._api.get("cluster", "ha", "status", "current")
            known = {_vm_id(entry["sid"]) for entry in status if "crm_state" in entry}
            if not (waiting := sorted(set(vm_ids) - known)):
                return
            if time.monotonic() > deadline:
                raise UserError(
                    f"the HA manager has not taken on {', '.join(map(_sid, waiting))}\n"
                    "  check under Datacenter > HA that it is active and armed, then try again"
                )
            time.sleep(power_state.POLL_SECONDS)

    def keep_apart(self, name: str, rule: Rule, former: Rule | None) -> None:
        options = {"type": "resource-affinity", "affinity": "negative", "comment": rule.comment}
        options["resources"] = ",".join(map(_sid, sorted(rule.vm_ids)))
        if former:
            enabling = {"delete": "disable"} if former.is_disabled else {}
            self._send("put", "rules", name, **options, **enabling)
        else:
            self._send("post", "rules", rule=name, **options)

    def delete_rule(self, name: str) -> None:
        self._send("delete", "rules", name)

    def delete_spent_rules(self, tags: Collection[str]) -> None:
        """Deletes a lab's rules that no longer have two VMs, after a VM was deleted.

        Proxmox 9.0 leaves a deleted VM in its rules, and later versions keep a rule with one VM.
        Such a rule has no effect, so it does not matter if it is from a lab with the same tag.
        """
        comments = set(map(comment_of, tags))
        with suppress(Refused):  # a token without HA's privileges can still delete its VMs
            registered = self.resources().keys()
            for name, rule in self.rules().items():
                if rule.comment in comments and len(rule.vm_ids & registered) < 2:
                    self.delete_rule(name)

    def _send(self, method: Method, *path: str, **parameters: Any) -> None:
        self._api.change(
            "change HA", lambda: self._api.send(method, "cluster", "ha", *path, **parameters)
        )


def _comment(entry: dict[str, Any]) -> str:
    return str(entry.get("comment", "")).strip()


def _sid(vm_id: int) -> str:
    return f"vm:{vm_id}"


def _vm_id(sid: str) -> int:
    return int(sid.partition(":")[2])
