"""Declares Proxmox VMs and the helper's image. No other module imports the provider."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pulumi
import pulumi_proxmoxve as proxmox

from okd_infra.hypervisors.ownership import LabContext
from okd_infra.hypervisors.proxmox import moved_vms
from okd_infra.hypervisors.proxmox.client import EMPTY_DRIVE, SLOT
from okd_infra.hypervisors.proxmox.state_repair import VM
from okd_infra.plan import Machine
from okd_infra.plan.machine import Nic
from okd_infra.render.downloads import helper_image
from okd_infra.state.facts import helper_seed

Vm = proxmox.VmLegacy
Provider = pulumi.ProviderResource | None  # None for our own
# These change without the provider: an ISO is ejected, a VM is migrated or gets a new owner tag,
# and disks are resized.
_CHANGED_WITHOUT_PROVIDER = ["cdrom", "nodeName", "description", "disks", "efiDisk"]
# A VM from an earlier release lacks this input, and the provider starts any VM that it updates.
_ONLY_FOR_NEW_VMS = ["deleteUnreferencedDisksOnDestroy"]
# The provider reports new values for the last three whenever the power state has changed.
_POWER = ["started", "ipv4Addresses", "ipv6Addresses", "networkInterfaceNames"]
_MOST_CLOUD_INIT_SERVERS = 3


def provider_in_options_of(component: pulumi.Resource) -> Provider:
    return component.get_provider(VM)


def instance_of(vm: Vm) -> pulumi.Output[str]:
    """Returns the VM's UUID, which changes with each new VM, even with the same id and address."""
    return vm.smbios.apply(lambda smbios: (smbios and smbios.uuid) or "")


def serial_of(vm: Vm) -> pulumi.Output[str]:
    return vm.smbios.apply(lambda smbios: (smbios and smbios.serial) or "")


def warn_unless_sized(vm: Vm, machine: Machine) -> None:
    """Warns if a VM lacks its planned cores or memory.

    The provider records a failed update as done, and only the next update notices.
    """

    def compare(found: list[Any]) -> None:
        cpu, memory = found
        if (cpu["cores"], memory["dedicated"]) != (machine.cores, machine.memory_mib):
            pulumi.log.warn(f"{machine.name} lacks its new size; run pulumi up once more", vm)

    if not (pulumi.runtime.is_dry_run() or machine.moved_to):
        pulumi.Output.all(vm.cpu, vm.memory).apply(compare)


class Factory:
    def __init__(self, lab: LabContext, login: Mapping[str, Any]) -> None:
        self._name, self._parent = lab.name, lab.parent
        self._plan, self._settings = lab.plan, lab.plan.proxmox
        self._token, self._public_key = login["token"], lab.public_key
        self._serial_key = lab.serial_key
        self._unfinished = lab.previous.is_unfinished
        self._lifetime = lab.lifetime
        # `deletion` leaves an image on a host that is down, where the provider would fail.
        self.deletes_images = bool(lab.lifetime) and lab.previous.names_images
        self._images: dict[str, proxmox.download.File] = {}

    @cached_property
    def _provider(self) -> proxmox.Provider:
        return proxmox.Provider(
            f"{self._name}-proxmox",
            endpoint=self._settings.endpoint,
            api_token=pulumi.Output.secret(self._token),
            insecure=self._settings.insecure,
            opts=pulumi.ResourceOptions(parent=self._parent),
        )

    def is_deleted_by_guard(self, machine: Machine) -> bool:
        """Whether an edit can remove this VM. The provider would not find it after a migration."""
        is_removable = machine.role != "control-plane" and machine.ip != self._plan.helpers[0].ip
        return is_removable and bool(self._lifetime)

    def image_file(self, host: str, owner_suffix: str) -> str:
        # Pulumi creates a replacement before it deletes the old file, so the names must differ.
        # On shared storage, each host needs its own name too.
        url, sha256 = helper_image(self._plan)
        version = hashlib.sha256(f"{url} {sha256}".encode()).hexdigest()[:8]
        return f"{self._plan.tag}-{host}-{version}{owner_suffix}.qcow2"

    def image(
        self,
        host: str,
        owner_suffix: pulumi.Output[str],
        after: Sequence[pulumi.Resource],
        provider: Provider,
    ) -> proxmox.download.File:
        if host not in self._images:
            url, sha256 = helper_image(self._plan)
            self._images[host] = proxmox.download.File(
                f"{self._name}-image-{host}",
                node_name=host,
                datastore_id=self._settings.image_storage,
                content_type="import",
                url=url,
                file_name=owner_suffix.apply(lambda suffix: self.image_file(host, suffix)),
                checksum=sha256,
                checksum_algorithm="sha256" if sha256 else None,
                overwrite=False,  # the image behind a "latest" URL changes
                overwrite_unmanaged=True,  # an interrupted update may have left this file
                upload_timeout=1800,
                opts=self._options(
                    provider,
                    parent=self._parent,
                    depends_on=list(after),
                    retain_on_delete=self.deletes_images or None,
                ),
            )
        return self._images[host]

    def helper(
        self,
        name: str,
        machine: Machine,
        *,
        image: proxmox.download.File | None,
        description: pulumi.Input[str],
        parent: pulumi.Resource,
        provider: Provider,
        holds_volumes: bool,
        after: Sequence[pulumi.Resource],
    ) -> Vm:
        plan = self._plan
        address: proxmox.VmLegacyInitializationIpConfigIpv4ArgsDict = {
            "address": f"{machine.ip}/{plan.cidr.prefixlen}",
            "gateway": str(plan.gateway),
        }
        servers = [str(server) for server in plan.upstream_dns[:_MOST_CLOUD_INIT_SERVERS]]
        [disk] = self._disks(machine)
        if image:
            disk["import_from"] = image.id
        return proxmox.VmLegacy(
            name,
            **self._common(machine),
            description=description,
            boot_orders=["scsi0"],
            cdrom={"file_id": EMPTY_DRIVE, "interface": SLOT},
            disks=[disk],
            initialization={
                "datastore_id": machine.disks[0].storage,
                "interface": "scsi1",  # Debian's cloud kernel can miss an IDE drive on q35
                "dns": {"domain": plan.zone, "servers": servers},
                "ip_configs": [{"ipv4": address}],
                "upgrade": False,
                "user_account": {"username": plan.settings.helper.user, "keys": [self._public_key]},
            },
            smbios={"serial": helper_seed(plan, machine, self._serial_key)},
            startup={"order": 1, "up_delay": 30} if self._settings.start_order else None,
            opts=self._options(
                provider,
                parent=parent,
                depends_on=list(after),
                deleted_with=self._lifetime,  # a destroy leaves the VMs to `deletion`
                # cloud-init runs once. So its settings are hashed into the serial number, and a
                # change replaces the VM.
                ignore_changes=[*self._ignored(machine), "initialization"],
                replace_on_changes=["smbios.serial"],
                delete_before_replace=True,
                protect=holds_volumes or None,
                retain_on_delete=self.is_deleted_by_guard(machine) or None,
            ),
        )

    def node(
        self,
        name: str,
        machine: Machine,
        *,
        token: pulumi.Input[str],
        iso: pulumi.Input[str | None],
        description: pulumi.Input[str],
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        provider: Provider,
    ) -> Vm:
        settings = self._plan.settings
        is_uefi = self._settings.firmware == "uefi"
        # OKD's shim and iPXE are not signed by Microsoft, so no keys are enrolled.
        efi_disk = proxmox.VmLegacyEfiDiskArgs(
            datastore_id=machine.disks[0].storage, type="4m", pre_enrolled_keys=False
        )
        devices = [
            proxmox.VmLegacyHostpciArgs(device=f"hostpci{index}", mapping=mapping, pcie=True)
            for index, mapping in enumerate(machine.pci)
        ]
        order = 3 if machine.role == "worker" else 2
        volume: pulumi.Output[str | None] = pulumi.Output.from_input(iso)
        return proxmox.VmLegacy(
            name,
            **self._common(machine),
            description=description,
            bios="ovmf" if is_uefi else "seabios",
            # The disk boots first. Only while it is blank does the firmware try the installer.
            boot_orders=["scsi0", SLOT if settings.cluster.boot == "iso" else "net0"],
            cdrom={"file_id": volume.apply(lambda v: v or EMPTY_DRIVE), "interface": SLOT},
            disks=self._disks(machine),
            efi_disk=efi_disk if is_uefi else None,
            hostpcis=devices or None,
            rngs=[{"source": "/dev/urandom"}] if is_uefi else None,  # UEFI's network boot needs it
            smbios={"serial": token},
            startup={"order": order} if self._settings.start_order else None,
            opts=self._options(
                provider,
                parent=parent,
                depends_on=list(after),
                deleted_with=self._lifetime,  # a destroy leaves the VMs to `deletion`
                # A node of an earlier release gets its agent when okd-infra next starts it.
                ignore_changes=[*self._ignored(machine), "smbios", "agent"],
                delete_before_replace=True,  # or the provider would adopt the old VM
                protect=(settings.protect and machine.role == "control-plane") or None,
                retain_on_delete=self.is_deleted_by_guard(machine) or None,
            ),
        )

    def _ignored(self, machine: Machine) -> list[str]:
        """Lists the inputs whose changes Pulumi must ignore.

        A refresh must not start a VM that was switched off, but must start one whose first start
        failed.
        """
        power = [] if self._unfinished(machine) else _POWER
        hardware = moved_vms.INPUTS if machine.moved_to else []
        return _CHANGED_WITHOUT_PROVIDER + _ONLY_FOR_NEW_VMS + power + hardware

    def _common(self, machine: Machine) -> dict[str, Any]:
        plan, settings = self._plan, self._settings
        first = Nic(settings.bridge, settings.vlan, plan.settings.network.mtu, machine.mac, None)
        nics = [
            {
                "bridge": nic.bridge,
                "mac_address": nic.mac,
                "model": "virtio",
                "mtu": nic.mtu,
                "vlan_id": nic.vlan,
            }
            for nic in (first, *machine.nics)
        ]
        return {
            "name": plan.vm_name(machine),
            "node_name": machine.host,
            "vm_id": machine.vm_id,
            "pool_id": settings.pool,
            "tags": sorted(["okd-infra", plan.tag, machine.role]),
            "machine": "q35",
            "operating_system": {"type": "l26"},
            "cpu": {"cores": machine.cores, "type": settings.cpu_type},
            "memory": {"dedicated": machine.memory_mib, "floating": 0},
            "scsi_hardware": "virtio-scsi-single",
            "network_devices": nics,
            # The agent starts late: on a helper we install it, and on a node the OS comes first.
            "agent": {"enabled": True, "wait_for_ip": {"disabled": True}},
            "serial_devices": [{"device": "socket"}],
            "on_boot": True,
            "started": True,
            "reboot_after_update": False,
            "stop_on_destroy": True,  # a dead guest must not hold up a destroy
            "delete_unreferenced_disks_on_destroy": False,  # we did not make those
        }

    def _disks(self, machine: Machine) -> list[proxmox.VmLegacyDiskArgsDict]:
        return [
            {
                "interface": f"scsi{index}",
                "datastore_id": disk.storage,
                "size": disk.size_gib,
                "cache": self._settings.disk_cache,
                "discard": "on",
                "iothread": True,
                "ssd": True,
            }
            for index, disk in enumerate(machine.disks)
        ]

    def _options(self, provider: Provider, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(provider=provider or self._provider, **options)
