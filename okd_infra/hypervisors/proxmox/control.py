"""The Proxmox VE back end."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from okd_infra.engine.state_file import Repair, Resource, StateFile
from okd_infra.findings import Finding, listed
from okd_infra.hypervisors.base import Hypervisor, Request, Steps, Vm, VmDifference
from okd_infra.hypervisors.owner_tags import Guest, is_image_of, is_iso_of
from okd_infra.hypervisors.proxmox import (
    client,
    deletion,
    drift,
    guards,
    guest_agent,
    guests,
    ha,
    host_rules,
    storage_access,
)
from okd_infra.hypervisors.proxmox.api import Api, ca_certificates_of
from okd_infra.hypervisors.proxmox.datacenter import ProxmoxDatacenter
from okd_infra.hypervisors.proxmox.host_checks import check_hosts
from okd_infra.hypervisors.proxmox.state_repair import StateRepair, renew_credentials
from okd_infra.onhelper.data_loss import OF_A_PVC
from okd_infra.plan import Machine, Plan, storage_token
from okd_infra.remote.access import Access

if TYPE_CHECKING:
    from okd_infra.hypervisors.ownership import ComponentVms, Ownership

_IS_OURS = {"iso": is_iso_of, "import": is_image_of}  # by content type


class ProxmoxVm(Vm):
    def __init__(self, proxmox: client.Proxmox, listed: client.ListedVm, machine: Machine) -> None:
        self._proxmox, self.listed = proxmox, listed
        self._is_node = machine.role != "helper"
        self.host, self.was_running = listed.host, listed.is_running
        self.is_reachable = listed.is_reachable
        self.obstacle = guests.lock_obstacle(listed.lock, listed.vm_id)

    def is_running(self) -> bool:
        return self._proxmox.is_running(self.listed)

    def start(self) -> None:
        vm = self._proxmox.located(self.listed)
        may_change = self._is_node and not vm.is_running
        if may_change and (option := guest_agent.option_to_write(self._proxmox.config(vm))):
            self._proxmox.set_agent(vm, option)
        self._proxmox.start(vm)

    def shut_down(self, timeout: int) -> None:
        self._proxmox.shut_down(self.listed, timeout)

    def has_pending(self) -> bool:
        return self._proxmox.has_pending(self.listed) or self._lacks_agent()

    def _lacks_agent(self) -> bool:
        if not (self._is_node and self.was_running):
            return False
        return not guest_agent.is_enabled(self._proxmox.config(self.listed))

    def cd_volume(self) -> str | None:
        drive = self._proxmox.config(self.listed).get(client.SLOT, client.EMPTY_DRIVE)
        volume = str(drive).partition(",")[0]
        return None if volume == client.EMPTY_DRIVE else volume

    def insert(self, volume: str | None) -> None:
        self._proxmox.insert(self.listed, client.SLOT, volume or client.EMPTY_DRIVE)


class ProxmoxHypervisor(Hypervisor):
    title = "Proxmox"

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        self._settings = settings = access.plan.proxmox
        self.login: dict[str, Any] = {
            "endpoint": settings.endpoint,
            "token": access.proxmox_token,
            "insecure": settings.insecure,
        }

    @cached_property
    def _proxmox(self) -> client.Proxmox:
        return client.Proxmox(**self.login)

    def ownership(self) -> Callable[["ComponentVms"], "Ownership"]:
        from okd_infra.hypervisors.proxmox.ownership import ProxmoxOwnership

        return partial(ProxmoxOwnership, login=self.login)

    def check(self, *, before_install: bool) -> list[Finding]:
        token = self.access.storage_token if storage_token.needs(self.plan.settings) else ""
        return check_hosts(
            self.plan, self._proxmox, before_install=before_install, storage_token=token
        )

    def check_storage_token(self, plan: Plan) -> list[Finding]:
        if not (self.access.storage_token and storage_token.needs(plan.settings)):
            return []
        driver = Api(self.login["endpoint"], self.access.storage_token, self.login["insecure"])
        return storage_access.excess_rights(plan, driver, plan.settings.storage)

    def ca_certificates(self) -> str:
        if self.login["insecure"] or not storage_token.needs(self.plan.settings):
            return ""
        return ca_certificates_of(self.login["endpoint"], self.login["token"])

    def hosts(self) -> list[str]:
        return sorted(name for name, answers in self._proxmox.hosts().items() if answers)

    def datacenter(self) -> ProxmoxDatacenter:
        return ProxmoxDatacenter(self.plan, self.login)

    def why_unsuitable(self, plan: Plan) -> Iterator[str]:
        vms = self.vms()
        nodes = [vms[node.name] for node in plan.control_plane + plan.workers if node.name in vms]
        for host in sorted({vm.host for vm in nodes}):
            if finding := host_rules.cpu_level(plan.settings.cluster, self._proxmox.host(host)):
                yield finding.message
        has_new_cpu_type = self._settings.cpu_type != plan.hardware.cpu_model
        if has_new_cpu_type or any(self._proxmox.has_pending(vm.listed) for vm in nodes):
            yield "the VMs do not have their settings yet: run pulumi up, then okd-infra restart"

    def vms(self) -> dict[str, ProxmoxVm]:
        own = host_rules.own_vms(self.plan, self._proxmox.vms())
        return {
            m.name: ProxmoxVm(self._proxmox, own[m.vm_id], m)
            for m in self.plan.vms
            if m.vm_id in own
        }

    def list_guests(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        api = Api(**self.login)
        found = guests.list_guests(api, vm_ids, tag)
        return {vm_id: guests.with_current_power(api, guest) for vm_id, guest in found.items()}

    def differences(self, plan: Plan, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
        yield from drift.differences(Api(**self.login), plan, machine, guest)
        if plan.proxmox.ha:
            yield from ha.Registration(plan, self.login).differences(machine, guest)

    def has_pending(self, guest: Guest) -> bool:
        return client.has_pending(Api(**self.login), guest.host, guest.vm_id)

    def destroy(self, guest: Guest) -> None:
        guests.destroy(Api(**self.login), guest)

    def snapshot(self, name: str, nodes: Sequence[Machine]) -> str | None:
        existing = self.vms()
        vms = {node.name: existing[node.name].listed for node in nodes if node.name in existing}
        # Proxmox leaves no disk out of a snapshot, so a rollback would also roll back a PVC's data.
        if with_pvcs := [node for node, vm in vms.items() if self._has_pvc_disk(vm)]:
            return f"it would include the PVCs' disks on {listed(with_pvcs)}"
        able = {node for node, vm in vms.items() if self._proxmox.can_snapshot(vm)}
        if unable := {node.name for node in nodes} - able:
            return f"the storage of {listed(unable)} has no snapshots"
        for vm in vms.values():
            self._proxmox.snapshot(vm, name, "Taken by okd-infra.")
        return None

    def iso_volume(self, name: str) -> str:
        return f"{self._settings.image_storage}:iso/{name}"

    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        hosts, storage = sorted({node.host for node in nodes}), self._settings.image_storage
        for host in hosts[:1] if self._is_shared(hosts[0]) else hosts:
            self._proxmox.upload_iso(host, storage, name, file, sha256)

    def delete_isos(self) -> None:
        all_hosts_answer = all(vm.is_reachable for vm in self.vms().values())
        for host in sorted({node.host for node in self.plan.node_vms}.intersection(self.hosts())):
            if all_hosts_answer or not self._is_shared(host):  # or a VM may still use it
                self._delete(host, "iso")

    def delete_images(self, keeping: Collection[str]) -> None:
        """Looks on all of the stack's hosts, because a helper may have been migrated."""
        for host in set(self._settings.hosts).intersection(self.hosts()):
            storage = self._proxmox.storages(host).get(self._settings.image_storage)
            if storage and storage.is_active:
                self._delete(host, "import", keeping)

    def repair_state(self, state: StateFile) -> Iterator[Repair]:
        return StateRepair(state, self.plan, self.login).all_repairs()

    def renew_credentials(self, state: StateFile) -> Iterator[Repair]:
        return renew_credentials(state, self.plan.tag, self.login)

    @staticmethod
    def steps() -> Steps:
        return {
            "note-vms": deletion.note_vms,
            "delete-vms": deletion.delete_vms,
            "guard-vm": guards.guard_vm,
        }

    @staticmethod
    def resize(request: Request, done: Request) -> object:
        return guards.resize_disks(request, done.get("vms", {}))

    @staticmethod
    def data_disks(request: Request) -> list[str] | None:
        return guards.data_disks(request)

    @staticmethod
    def identity(vm: Resource) -> tuple[int, str]:
        return int(vm["id"]), (vm["outputs"].get("smbios") or {}).get("uuid") or ""

    def _has_pvc_disk(self, vm: client.ListedVm) -> bool:
        config = self._proxmox.config(vm)
        return any(OF_A_PVC in str(config[key]) for key in config if key.startswith("scsi"))

    def _is_shared(self, host: str) -> bool:
        return self._proxmox.storages(host)[self._settings.image_storage].is_shared

    def _delete(self, host: str, content: str, keeping: Collection[str] = ()) -> None:
        storage, is_ours = self._settings.image_storage, _IS_OURS[content]
        for volume in self._proxmox.volumes(host, storage, content).difference(keeping):
            if is_ours(self.plan.tag, volume.removeprefix(f"{storage}:{content}/")):
                self._proxmox.delete_volume(host, volume)
