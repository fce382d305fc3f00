"""The hosts of a Proxmox cluster, and the migration of our VMs between them."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from okd_infra.engine.state_file import Resource
from okd_infra.errors import UserError
from okd_infra.findings import Finding
from okd_infra.hypervisors.datacenter import Capacity, Datacenter, Mobility, Votes
from okd_infra.hypervisors.proxmox import drain_marks, guests, ha, host_rules, migration_rules
from okd_infra.hypervisors.proxmox.api import Api, Refused
from okd_infra.hypervisors.proxmox.client import ListedVm, Proxmox, path_of
from okd_infra.hypervisors.proxmox.migration_rules import HostFacts, VmFacts
from okd_infra.hypervisors.proxmox.power_state import locations
from okd_infra.hypervisors.proxmox.privileges import ROLE
from okd_infra.hypervisors.proxmox.state_repair import VM
from okd_infra.plan import Machine, Plan
from okd_infra.state.moves import SavedVm

MIGRATION_SECONDS = 4 * 3600  # enough to copy large local disks
HA_REACTION_SECONDS = 60  # HA's cluster manager and each host's manager act every 10 s
_GRANT = f"run on a Proxmox host: pveum role modify {ROLE} --append 1 --privs VM.Migrate"
_TASKS = {"qmigrate", "hamigrate", "qmshutdown", "qmstart", "hastop", "hastart"}
_BUSY_HA_STATES = {"migrate", "relocate", "request_stop"}
_RESERVE_MIB = 1024  # for QEMU itself, and so that the target is not left with nothing
_POLL_SECONDS = 0.5


class ProxmoxDatacenter(Datacenter):
    def __init__(self, plan: Plan, login: Mapping[str, Any]) -> None:
        self._plan, self._login = plan, login
        self._api, self._proxmox = Api(**login), Proxmox(**login)

    def hosts(self) -> dict[str, bool]:
        return self._proxmox.hosts()

    def locations(self) -> dict[int, str]:
        return locations(self._api)

    def saved_vms(self, resources: Sequence[Resource]) -> dict[int, SavedVm]:
        outputs = {int(vm["id"]): vm.get("outputs", {}) for vm in resources if vm["type"] == VM}
        return {
            vm_id: SavedVm(vm["nodeName"], (vm.get("smbios") or {}).get("serial", ""))
            for vm_id, vm in outputs.items()
            if isinstance(vm.get("nodeName"), str)  # another VM of the user's may hold secrets
        }

    def apply_ha(self, *, was_on: bool) -> list[Finding]:
        return ha.Registration(self._plan, self._login).apply(was_on=was_on)

    def votes(self) -> Votes:
        """Without Sys.Audit on /, assumes one vote for each host and no QDevice."""
        by_host = dict.fromkeys(self.hosts(), 1)
        for node in self._if_permitted("cluster", "config", "nodes") or ():
            by_host[node["node"]] = int(node.get("quorum_votes", 1))
        device = self._if_permitted("cluster", "config", "qdevice") or {}
        if device.get("State") != "Connected":
            return Votes(by_host)
        return Votes(by_host, len(by_host) - 1 if device.get("Algorithm") == "LMS" else 1)

    def endpoint_host(self) -> str | None:
        members = self._if_permitted("cluster", "status") or ()
        return next((str(each["name"]) for each in members if each.get("local")), None)

    def other_guests(self, host: str) -> list[str]:
        running = (vm for vm in self._proxmox.vms().values() if vm.host == host and vm.is_running)
        return sorted(vm.name for vm in running if self._plan.tag not in vm.tags)

    def capacities(self) -> dict[str, Capacity]:
        return {
            name: Capacity(
                facts.host.free_mib - _RESERVE_MIB,
                {storage.name: storage.free_gib for storage in facts.storages.values()},
            )
            for name, facts in self._host_facts.items()
        }

    def mobility(self, machine: Machine) -> Mobility:
        vm = self._vm(machine)
        if "VM.Migrate" not in self._proxmox.grants(f"/vms/{vm.vm_id}"):
            return Mobility(obstacle="the token lacks VM.Migrate", fix=_GRANT)
        if vm.host not in self._host_facts:
            return Mobility(obstacle=f"the token lacks Sys.Audit on /nodes/{vm.host}")
        config = self._api.get(*path_of(vm), "config", current=1)
        facts = VmFacts(vm, config, self._api.get(*path_of(vm), "migrate"))
        return migration_rules.mobility(self._plan, machine, facts, self._host_facts)

    def migrate(self, machine: Machine, target: str) -> None:
        vm = self._vm(machine)
        if vm.host == target:
            return
        options = {"target": target, "online": 1, "with-local-disks": 1}
        self._api.change(
            f"migrate {vm.name} to {target}",
            lambda: self._api.send("post", *path_of(vm), "migrate", **options),
            MIGRATION_SECONDS,
        )
        self._await_arrival(machine, target)
        if not self._proxmox.is_running(self._vm(machine)):
            raise UserError(f"{vm.name} is on {target}, but does not run\n  start it in Proxmox")

    def await_tasks(self, say: Callable[[str], None]) -> None:
        deadline, announced = time.monotonic() + MIGRATION_SECONDS, ""
        while busy := ", ".join(self._busy(list(self._own_vms().values()))):
            if time.monotonic() > deadline:
                raise UserError(f"Proxmox still works on {busy}\n  see its list of tasks")
            if busy != announced:
                say(f"waiting for Proxmox to finish its work on {busy}")
            announced = busy
            time.sleep(_POLL_SECONDS)

    def drains(self) -> dict[str, tuple[str, ...]]:
        found = guests.list_guests(self._api, [], self._plan.tag)
        return {
            machine.name: hosts
            for machine in self._plan.vms
            if (guest := found.get(machine.vm_id))
            and (hosts := drain_marks.hosts_in(guest.description or ""))
        }

    def set_drains(self, machine: Machine, hosts: Sequence[str]) -> None:
        vm = self._vm(machine)

        def request() -> None:
            config = self._proxmox.config(vm)
            if drain_marks.hosts_in(old := config.get("description", "")) != tuple(hosts):
                new = drain_marks.with_hosts(old, hosts)
                self._api.send(
                    "put", *path_of(vm), "config", description=new, digest=config["digest"]
                )

        self._api.change(f"change the description of {vm.name}", request, is_repeatable=True)

    def _await_arrival(self, machine: Machine, target: str) -> None:
        """Waits for an HA guest. Its task only queues a request, which HA may drop or undo."""
        began = last_busy = time.monotonic()
        while time.monotonic() - began < MIGRATION_SECONDS:
            vm = self._vm(machine)
            if self._busy([vm]):
                last_busy = time.monotonic()
            elif vm.host == target:
                return
            elif time.monotonic() - last_busy > HA_REACTION_SECONDS:
                break
            time.sleep(_POLL_SECONDS)
        raise UserError(
            f"Proxmox HA did not migrate {vm.name} to {target}\n"
            f"  see the tasks of {vm.host}, and the rules and groups under Datacenter > HA"
        )

    def _busy(self, vms: Sequence[ListedVm]) -> list[str]:
        """Names the VMs that are migrating, starting or shutting down."""
        vms = [vm for vm in vms if vm.is_reachable]
        with_task = {
            task["id"]
            for host in {vm.host for vm in vms}
            for task in self._api.get("nodes", host, "tasks", source="active")
            if task["type"] in _TASKS and "endtime" not in task
        }
        return [vm.name for vm in vms if str(vm.vm_id) in with_task or self._is_busy_in_ha(vm)]

    def _is_busy_in_ha(self, vm: ListedVm) -> bool:
        try:
            status = self._api.get(*path_of(vm), "status", "current")
        except Refused as refusal:
            if "does not exist" in refusal.message:
                return True  # it has just left this host
            raise
        return status.get("ha", {}).get("state") in _BUSY_HA_STATES

    @cached_property
    def _host_facts(self) -> dict[str, HostFacts]:
        proxmox = self._proxmox
        return {
            host: HostFacts(
                proxmox.host(host),
                proxmox.version(host),
                proxmox.storages(host),
                proxmox.bridges(host),
            )
            for host, answers in self.hosts().items()
            if answers and "Sys.Audit" in proxmox.grants(f"/nodes/{host}")
        }

    def _own_vms(self) -> dict[int, ListedVm]:
        return host_rules.own_vms(self._plan, self._proxmox.vms())

    def _vm(self, machine: Machine) -> ListedVm:
        if vm := self._own_vms().get(machine.vm_id):
            return vm
        raise UserError(f"the VM of {machine.name} is gone\n  run okd-infra status")

    def _if_permitted(self, *path: str) -> Any:
        with suppress(Refused):
            return self._api.get(*path)
        return None
