"""The hypervisor of a lab that has none, because all of its machines already exist."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from okd_infra.engine.state_file import Repair, Resource, StateFile
from okd_infra.findings import Finding, listed
from okd_infra.hypervisors.base import Hypervisor, Request, Steps, Vm, VmDifference
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.plan import Machine, Plan

if TYPE_CHECKING:
    from okd_infra.hypervisors.ownership import ComponentVms, Ownership

_NO_VMS = "a lab without a hypervisor has no VM"


class NoHypervisor(Hypervisor):
    """Lists no VM, so a call that takes one is a bug."""

    title = "The lab"

    def ownership(self) -> Callable[["ComponentVms"], "Ownership"]:
        from okd_infra.hypervisors.ownership import OwnershipWithoutVms

        return OwnershipWithoutVms

    def check(self, *, before_install: bool) -> list[Finding]:
        return []

    def check_storage_token(self, plan: Plan) -> list[Finding]:
        return []

    def why_unsuitable(self, plan: Plan) -> list[str]:
        return []

    def ca_certificates(self) -> str:
        return ""

    def hosts(self) -> list[str]:
        return []

    def datacenter(self) -> None:
        return None

    def vms(self) -> dict[str, Vm]:
        return {}

    def list_guests(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        return {}

    def differences(self, plan: Plan, machine: Machine, guest: Guest) -> list[VmDifference]:
        raise AssertionError(_NO_VMS)

    def has_pending(self, guest: Guest) -> bool:
        raise AssertionError(_NO_VMS)

    def destroy(self, guest: Guest) -> None:
        raise AssertionError(_NO_VMS)

    def snapshot(self, name: str, nodes: Sequence[Machine]) -> str:
        return f"there is no VM for {listed(node.name for node in nodes)}"

    def iso_volume(self, name: str) -> str:
        raise AssertionError(_NO_VMS)

    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        raise AssertionError(_NO_VMS)

    def delete_isos(self) -> None:
        pass

    def delete_images(self, keeping: Collection[str]) -> None:
        pass

    def repair_state(self, state: StateFile) -> list[Repair]:
        return []

    def renew_credentials(self, state: StateFile) -> list[Repair]:
        return []

    @staticmethod
    def steps() -> Steps:
        return {}

    @staticmethod
    def resize(request: Request, done: Request) -> object:
        raise AssertionError(_NO_VMS)

    @staticmethod
    def data_disks(request: Request) -> list[str]:
        return []

    @staticmethod
    def identity(vm: Resource) -> tuple[int, str]:
        raise AssertionError(_NO_VMS)
