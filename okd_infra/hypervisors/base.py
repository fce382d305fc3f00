"""What every hypervisor must provide. A method that changes something is safe to call twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from okd_infra.engine.state_file import Repair, Resource, StateFile
from okd_infra.findings import Finding
from okd_infra.hypervisors.datacenter import Datacenter
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.plan import Machine, Plan
from okd_infra.remote.access import Access

if TYPE_CHECKING:
    from okd_infra.hypervisors.ownership import ComponentVms, Ownership

Request = Mapping[str, Any]  # the input of a workstation step, as Pulumi's state keeps it
Steps = Mapping[str, Callable[[Request], object]]


@dataclass(frozen=True)
class VmDifference:
    """One way in which a VM differs from the plan."""

    aspect: str
    message: str
    put_back: Callable[[], Any] | None = None
    fix: str = ""  # what the user must do, if there is no `put_back`
    interrupts: bool = False  # putting it back interrupts the running guest


def missing_disk(machine: Machine, index: int) -> VmDifference:
    """A repair adds no blank disk, because that would hide the loss of the data."""
    name = f"extraDisks[{index - 1}]" if index else "the boot disk"
    fix = f"attach it again, or run okd-infra replace {machine.name}"
    return VmDifference(name, f"{name} is not attached", fix=fix)


class Vm(ABC):
    """Controls one VM of the lab. The attributes are from the time when it was listed."""

    host: str
    was_running: bool
    is_reachable = True  # False if its host does not answer; its power state is then unknown
    obstacle: str | None = None  # why it cannot be changed now, with the fix on a second line

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def shut_down(self, timeout: int) -> None:
        """Asks the guest to shut down, and powers it off after `timeout` seconds."""

    @abstractmethod
    def has_pending(self) -> bool:
        """Tells whether a change waits for the VM to be powered off and on."""

    @abstractmethod
    def cd_volume(self) -> str | None:
        """Returns the volume in the CD drive."""

    @abstractmethod
    def insert(self, volume: str | None) -> None:
        """Puts a volume in the CD drive. None ejects it."""


class Hypervisor(ABC):
    """The hypervisor of one lab. A new subclass also needs an entry in `registry`."""

    def __init__(self, access: Access) -> None:
        self.access, self.plan = access, access.plan

    @property
    @abstractmethod
    def title(self) -> str:
        """The hypervisor's name in messages."""

    @abstractmethod
    def ownership(self) -> Callable[["ComponentVms"], "Ownership"]:
        """Returns what declares the VMs as Pulumi resources. Only this may import Pulumi."""

    @abstractmethod
    def check(self, *, before_install: bool) -> list[Finding]:
        """Runs the preflight checks. Raises UserError if the hypervisor cannot be asked at all."""

    @abstractmethod
    def check_storage_token(self, plan: Plan) -> list[Finding]:
        """Finds what would stop a new cluster with this plan from getting its storage classes."""

    @abstractmethod
    def why_unsuitable(self, plan: Plan) -> Iterable[str]:
        """Gives the reasons why the nodes' CPUs could not run the release of this later plan."""

    @abstractmethod
    def ca_certificates(self) -> str:
        """Returns the CAs, in PEM, that the storage driver needs to trust the hypervisor."""

    @abstractmethod
    def hosts(self) -> list[str]:
        """Lists the hosts that answer."""

    @abstractmethod
    def datacenter(self) -> Datacenter | None:
        """Returns the hosts as a whole. None if this hypervisor never has more than one."""

    @abstractmethod
    def vms(self) -> Mapping[str, Vm]:
        """Returns the planned VMs that exist, by machine name."""

    @abstractmethod
    def list_guests(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        """Lists the guests that have one of the ids or the tag, whoever owns them."""

    @abstractmethod
    def differences(self, plan: Plan, machine: Machine, guest: Guest) -> Iterable[VmDifference]:
        """Compares a VM, as it will next start, with its machine in `plan`. Changes nothing."""

    @abstractmethod
    def has_pending(self, guest: Guest) -> bool:
        """Tells whether a change waits for this VM to be powered off and on."""

    @abstractmethod
    def destroy(self, guest: Guest) -> None:
        """Deletes a VM and its disks. The caller has checked that the stack owns it."""

    @abstractmethod
    def snapshot(self, name: str, nodes: Sequence[Machine]) -> str | None:
        """Takes a snapshot of all of the nodes, or takes none and returns the reason."""

    @abstractmethod
    def iso_volume(self, name: str) -> str:
        """Returns the volume that `Vm.insert` takes for the ISO with this file name."""

    @abstractmethod
    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        """Uploads an ISO to where the nodes can boot from it, replacing any of the same name."""

    @abstractmethod
    def delete_isos(self) -> None:
        """Deletes the lab's ISOs. Eject them first."""

    @abstractmethod
    def delete_images(self, keeping: Collection[str]) -> None:
        """Deletes the lab's helper images, except those with these resource ids."""

    @abstractmethod
    def repair_state(self, state: StateFile) -> Iterable[Repair]:
        """Makes `state` match the VMs that the stack really owns. This changes no VM."""

    @abstractmethod
    def renew_credentials(self, state: StateFile) -> Iterable[Repair]:
        """Puts the current login into `state`, so that a refresh or a destroy uses it."""

    # The methods below need no plan, because they work from what Pulumi's state has saved.

    @staticmethod
    @abstractmethod
    def steps() -> Steps:
        """Returns the workstation steps that this hypervisor's resources run, by name."""

    @staticmethod
    @abstractmethod
    def resize(request: Request, done: Request) -> object:
        """Gives VMs the sizes in `request`. `done` is what this returned last time."""

    @staticmethod
    @abstractmethod
    def data_disks(request: Request) -> list[str] | None:
        """Lists the data disks of a retire-node request's node. None if its VM is gone."""

    @staticmethod
    @abstractmethod
    def identity(vm: Resource) -> tuple[int, str]:
        """Returns the id and the UUID of a VM resource."""
