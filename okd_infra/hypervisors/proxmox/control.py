"""Proxmox, as the rest of the program sees it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from okd_infra.engine.state_file import Repair, StateFile
from okd_infra.findings import Finding
from okd_infra.hypervisors import control
from okd_infra.hypervisors.marks import Guest, is_image_of, is_iso_of
from okd_infra.hypervisors.proxmox import client, guests, host_rules, storage_access
from okd_infra.hypervisors.proxmox.api import Api, authorities_of, unlock_advice
from okd_infra.hypervisors.proxmox.host_checks import check_hosts
from okd_infra.hypervisors.proxmox.state import Mending, renew_credentials
from okd_infra.live.access import Access
from okd_infra.onhelper.data_loss import OF_A_CLAIM
from okd_infra.plan import Machine, Plan, storage_token

if TYPE_CHECKING:
    from okd_infra.hypervisors.ownership import Claim, Ownership

_IS_OURS = {"iso": is_iso_of, "import": is_image_of}  # by content type


class Vm(control.Vm):
    def __init__(self, proxmox: client.Proxmox, listed: client.Vm) -> None:
        self._proxmox, self.listed = proxmox, listed
        self.host, self.was_running = listed.host, listed.is_running
        self.is_reachable = listed.is_reachable
        self.obstacle = _lock(listed.lock, listed.vm_id)

    def is_running(self) -> bool:
        return self._proxmox.is_running(self.listed)

    def start(self) -> None:
        self._proxmox.start(self.listed)

    def shut_down(self, timeout: int) -> None:
        self._proxmox.shut_down(self.listed, timeout)

    def has_pending(self) -> bool:
        return self._proxmox.has_pending(self.listed)

    def medium(self) -> str | None:
        volume = str(self._proxmox.config(self.listed).get(client.SLOT)).partition(",")[0]
        return None if volume == client.EMPTY_DRIVE else volume

    def insert(self, volume: str | None) -> None:
        self._proxmox.insert(self.listed, client.SLOT, volume or client.EMPTY_DRIVE)


class Control(control.Hypervisor):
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

    def ownership(self) -> Callable[["Claim"], "Ownership"]:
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

    def authorities(self) -> str:
        if self.login["insecure"] or not storage_token.needs(self.plan.settings):
            return ""
        return authorities_of(self.login["endpoint"], self.login["token"])

    def hosts(self) -> list[str]:
        return sorted(name for name, answers in self._proxmox.hosts().items() if answers)

    def unfit_for(self, plan: Plan) -> Iterator[str]:
        vms = self.vms()
        nodes = [vms[node.name] for node in plan.control_plane + plan.workers if node.name in vms]
        for host in sorted({vm.host for vm in nodes}):
            if lack := host_rules.cpu_level(plan.settings.cluster, self._proxmox.host(host)):
                yield lack.message
        if self._settings.cpu_type != plan.hardware.cpu_model or any(map(Vm.has_pending, nodes)):
            yield "the VMs do not have their settings yet: run pulumi up, then okd-infra restart"

    def vms(self) -> dict[str, Vm]:
        own = host_rules.own_vms(self.plan, self._proxmox.vms())
        return {m.name: Vm(self._proxmox, own[m.vm_id]) for m in self.plan.vms if m.vm_id in own}

    def survey(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        api = Api(**self.login)
        found = guests.survey(api, vm_ids, tag)
        return {vm_id: guests.with_current_power(api, guest) for vm_id, guest in found.items()}

    def obstacle(self, guest: Guest) -> str | None:
        if guest.description is not None or not guest.host:
            return _lock(guest.lock, guest.vm_id)
        # While that host has the VM's config, it would start the VM as soon as it is back.
        config = f"/etc/pve/nodes/{guest.host}/qemu-server/{guest.vm_id}.conf"
        return (
            f"is on {guest.host}, which does not answer\n"
            f"  start that host; or be sure that it is powered off, and on the host that is to "
            f"have the new VM, run: mv {config} /etc/pve/qemu-server/\n"
            "  then run this command again"
        )

    def destroy(self, guest: Guest) -> None:
        guests.destroy(Api(**self.login), guest)

    def with_claims(self, nodes: Sequence[Machine]) -> list[str]:
        def has_one(vm: Vm) -> bool:
            config = self._proxmox.config(vm.listed)
            return any(OF_A_CLAIM in str(config[key]) for key in config if key.startswith("scsi"))

        vms = self.vms()
        return [node.name for node in nodes if node.name in vms and has_one(vms[node.name])]

    def snapshot(self, name: str, nodes: Sequence[Machine]) -> list[str]:
        vms = {machine: vm.listed for machine, vm in self.vms().items()}
        unable = [
            node.name
            for node in nodes
            if node.name not in vms or not self._proxmox.can_snapshot(vms[node.name])
        ]
        for node in () if unable else nodes:
            self._proxmox.snapshot(vms[node.name], name, "Taken by okd-infra.")
        return unable

    def iso_volume(self, name: str) -> str:
        return f"{self._settings.image_storage}:iso/{name}"

    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        hosts, storage = sorted({node.host for node in nodes}), self._settings.image_storage
        for host in hosts[:1] if self._is_shared(hosts[0]) else hosts:
            self._proxmox.upload_iso(host, storage, name, file, sha256)

    def delete_isos(self) -> None:
        are_all_seen = all(vm.is_reachable for vm in self.vms().values())
        for host in sorted({node.host for node in self.plan.node_vms}.intersection(self.hosts())):
            if are_all_seen or not self._is_shared(host):  # else a VM may still hold one
                self._delete(host, "iso")

    def delete_images(self, keeping: Collection[str]) -> None:
        for host in {helper.host for helper in self.plan.helpers if not helper.is_existing}:
            self._delete(host, "import", keeping)

    def mend_state(self, state: StateFile) -> Iterator[Repair]:
        return Mending(state, self.plan, self.login).everything()

    def renew_credentials(self, state: StateFile) -> Iterator[Repair]:
        return renew_credentials(state, self.plan.tag, self.login)

    def _is_shared(self, host: str) -> bool:
        return self._proxmox.storages(host)[self._settings.image_storage].is_shared

    def _delete(self, host: str, content: str, keeping: Collection[str] = ()) -> None:
        storage, is_ours = self._settings.image_storage, _IS_OURS[content]
        for volume in self._proxmox.volumes(host, storage, content).difference(keeping):
            if is_ours(self.plan.tag, volume.removeprefix(f"{storage}:{content}/")):
                self._proxmox.delete_volume(host, volume)


def _lock(reason: str | None, vm_id: int) -> str | None:
    return reason and f"is locked ({reason})\n  {unlock_advice(reason, vm_id)}"
