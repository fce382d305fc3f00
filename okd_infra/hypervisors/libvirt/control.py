"""The libvirt back end."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from okd_infra.engine.state_file import Repair, Resource, StateFile, request_of, revealed, secret
from okd_infra.findings import Finding
from okd_infra.hypervisors import repairs
from okd_infra.hypervisors.base import Hypervisor, Request, Steps, Vm, VmDifference
from okd_infra.hypervisors.libvirt import checks, domains, hardware, steps, xml
from okd_infra.hypervisors.libvirt.pools import Pool
from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh
from okd_infra.hypervisors.owner_tags import Guest, is_iso_of
from okd_infra.plan import Machine, Plan
from okd_infra.remote.access import Access

if TYPE_CHECKING:
    from okd_infra.hypervisors.ownership import ComponentVms, Ownership


class LibvirtVm(Vm):
    def __init__(self, virsh: Virsh, guest: Guest) -> None:
        self._virsh, self._name = virsh, guest.name
        self.host, self.was_running = guest.host, guest.is_running

    def is_running(self) -> bool:
        return self._name in self._virsh.names("list")

    def start(self) -> None:
        if not self.is_running():
            self._virsh.run("start", "--domain", self._name)

    def shut_down(self, timeout: int) -> None:
        """Repeats the shutdown request, which a booting guest misses. Powers off a paused guest."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and self._state() in ("running", "in shutdown"):
            with suppress(Refused):  # it has just halted
                self._virsh.run("shutdown", "--domain", self._name, "--mode", "acpi")
            time.sleep(1)
        domains.power_off(self._virsh, self._name)

    def has_pending(self) -> bool:
        current = self._virsh.read("dumpxml", self._name)
        at_next_start = self._virsh.read("dumpxml", self._name, "--inactive")
        return xml.hardware_of(current) != xml.hardware_of(at_next_start)

    def cd_volume(self) -> str | None:
        drives = xml.files(self._virsh.read("dumpxml", "--inactive", self._name), "cdrom")
        return drives.get(xml.CD_DRIVE) or None

    def insert(self, volume: str | None) -> None:
        source = ("--source", volume, "--update") if volume else ("--update",)
        live = ["--live"] if self.is_running() else []
        self._virsh.run(
            "change-media", self._name, xml.CD_DRIVE, *source, "--force", "--config", *live
        )

    def _state(self) -> str:
        return self._virsh.run("domstate", "--domain", self._name)


class LibvirtHypervisor(Hypervisor):
    title = "libvirt"

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        assert access.plan.settings.libvirt
        self._virsh = Virsh(access.plan.settings.libvirt.uri)
        self._pool = Pool(self._virsh, access.plan.hardware.storage)

    def ownership(self) -> Callable[["ComponentVms"], "Ownership"]:
        from okd_infra.hypervisors.libvirt.ownership import LibvirtOwnership

        return partial(LibvirtOwnership, login={"uri": self._virsh.uri})

    def check(self, *, before_install: bool) -> list[Finding]:
        return checks.check_host(self.plan, self._virsh, before_install=before_install)

    def check_storage_token(self, plan: Plan) -> list[Finding]:
        return []  # no storage driver talks to libvirt

    def ca_certificates(self) -> str:
        return ""

    def hosts(self) -> list[str]:
        return [domains.HOST]

    def datacenter(self) -> None:
        return None

    def why_unsuitable(self, plan: Plan) -> Iterator[str]:
        if finding := checks.too_old(self._virsh, plan.settings.cluster):
            yield finding.message

    def vms(self) -> dict[str, Vm]:
        own = domains.list_guests(self._virsh, self.plan.tag, {})
        return {
            m.name: LibvirtVm(self._virsh, own[m.vm_id]) for m in self.plan.vms if m.vm_id in own
        }

    def list_guests(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        names = {self.plan.vm_name(m): m.vm_id for m in self.plan.vms if m.vm_id in vm_ids}
        found = domains.list_guests(self._virsh, tag or self.plan.tag, names)
        return {vm_id: guest for vm_id, guest in found.items() if tag or vm_id in vm_ids}

    def differences(self, plan: Plan, machine: Machine, guest: Guest) -> Iterator[VmDifference]:
        return hardware.differences(self._virsh, plan, machine, guest)

    def has_pending(self, guest: Guest) -> bool:
        return LibvirtVm(self._virsh, guest).has_pending()

    def destroy(self, guest: Guest) -> None:
        domains.destroy(self._virsh, guest)

    def snapshot(self, name: str, nodes: Sequence[Machine]) -> str:
        return "okd-infra takes no snapshots on libvirt"

    def iso_volume(self, name: str) -> str:
        return f"{self._pool.folder()}/{name}"

    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        self._pool.store(name, file, "raw")

    def delete_isos(self) -> None:
        for volume in self._pool.volumes():
            if is_iso_of(self.plan.tag, volume):
                self._pool.delete(volume)

    def delete_images(self, keeping: Collection[str]) -> None:
        """Does nothing: the image becomes the helper's disk, so no copy is kept."""

    def repair_state(self, state: StateFile) -> Iterator[Repair]:
        """Adds the domains that a killed update created, because their nodes may have joined."""
        for operation in state.pending:
            resource = operation["resource"]
            if (operation["type"], resource["inputs"].get("create")) != ("creating", "make-vm"):
                continue
            request = request_of(resource)
            guest = domains.find(self._virsh, request["birth"]["name"])
            if not (guest and steps.is_made_by(guest, request)) or state.find(resource["urn"]):
                continue
            if state.find(resource["parent"]):
                result = secret(json.dumps(steps.result_for(guest)))
                outputs = resource["inputs"] | {"stdout": result}
                state.add(resource | {"id": guest.uuid, "outputs": outputs})
                yield repairs.imported(guest, partial(self._finish_creating, guest))
            else:
                yield repairs.left_behind(guest, partial(self._delete_leftover, guest, request))

    def renew_credentials(self, state: StateFile) -> list[Repair]:
        return []  # the state holds only the URI

    @staticmethod
    def steps() -> Steps:
        return {
            "make-vm": steps.create_vm,
            "delete-vm": steps.delete_vm,
            "sweep": steps.sweep,
        }

    @staticmethod
    def resize(request: Request, done: Request) -> object:
        return steps.resize_vms(request, done.get("vms", {}))

    @staticmethod
    def data_disks(request: Request) -> list[str] | None:
        return steps.data_disks(request)

    @staticmethod
    def identity(vm: Resource) -> tuple[int, str]:
        result = json.loads(revealed(vm["outputs"]["stdout"]))
        return result["vm_id"], result["uuid"]

    def _finish_creating(self, guest: Guest) -> None:
        LibvirtVm(self._virsh, guest).start()
        self._virsh.run("autostart", "--domain", guest.name)

    def _delete_leftover(self, guest: Guest, request: Request) -> None:
        self.destroy(guest)
        steps.sweep({**request, "tag": request["birth"]["tag"]})
