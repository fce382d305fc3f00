"""Asks Proxmox itself what it holds of the run's lab, since Pulumi's state could be wrong."""

import re

from okd_infra.acceptance.scenario import Scenario
from okd_infra.hypervisors.proxmox.client import Proxmox


class Datacenter:
    """Lists the lab's VMs and volumes, and changes nothing."""

    def __init__(self, scenario: Scenario, token: str) -> None:
        plan, settings = scenario.plan, scenario.plan.proxmox
        vms = [*plan.vms, *filter(None, [scenario.worker])]
        self._proxmox = Proxmox(settings.endpoint, token, settings.insecure)
        self._tag, self._vm_ids = plan.tag, {vm.vm_id for vm in vms}
        self._storages = {
            settings.image_storage,
            *(disk.storage for vm in vms for disk in vm.disks),
            *(each.proxmox for each in plan.settings.storage.values()),
        }
        owners = "|".join(map(str, [*self._vm_ids, plan.volume_owner_id]))
        self._is_of_lab = re.compile(rf"[:/](vm-({owners})|{re.escape(plan.tag)})-").search

    def versions(self) -> str:
        return ", ".join(f"{self._proxmox.version(host)} on {host}" for host in self._hosts())

    def vms(self) -> set[str]:
        """The lab's VMs, by name."""
        guests = self._proxmox.vms().values()
        return {vm.name for vm in guests if vm.vm_id in self._vm_ids or self._tag in vm.tags}

    def volumes(self) -> set[str]:
        """The lab's disks, PVCs' disks, images and ISOs."""
        return {
            volume if storage.is_shared else f"{volume} on {host}"
            for host in self._hosts()
            for storage in self._proxmox.storages(host).values()
            if storage.name in self._storages and storage.is_active
            for content in storage.content & {"images", "import", "iso"}
            for volume in self._proxmox.volumes(host, storage.name, content)
            if self._is_of_lab(volume)
        }

    def _hosts(self) -> list[str]:
        return sorted(host for host, answers in self._proxmox.hosts().items() if answers)
