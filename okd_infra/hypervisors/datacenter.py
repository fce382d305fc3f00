"""What a hypervisor with several hosts must provide, so that VMs can move between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from okd_infra.engine.state_file import Resource
from okd_infra.findings import Finding
from okd_infra.plan import Machine
from okd_infra.state.moves import SavedVm


class Votes(NamedTuple):
    """The votes in the hosts' own quorum."""

    by_host: Mapping[str, int]
    tie_breaker: int = 0  # of a device outside the hosts

    def have_quorum(self, hosts: set[str]) -> bool:
        present = sum(self.by_host.get(host, 0) for host in hosts) + self.tie_breaker
        return 2 * present > sum(self.by_host.values()) + self.tie_breaker


@dataclass(frozen=True)
class Capacity:
    """What a host has free, or what a VM would take from it."""

    memory_mib: int = 0
    local_gib: Mapping[str, int] = field(default_factory=dict)  # by storage


@dataclass(frozen=True)
class Mobility:
    """Whether a VM can migrate while it runs."""

    needs: Capacity = Capacity()
    obstacle: str | None = None  # why it cannot go to any host
    fix: str = ""
    barred: Mapping[str, str] = field(default_factory=dict)  # why not, by host
    older_hosts: frozenset[str] = frozenset()  # whose QEMU may not know the VM's machine type


class Datacenter(ABC):
    """The hosts of one lab. It acts only on the lab's own VMs, and every change can be repeated."""

    @abstractmethod
    def hosts(self) -> dict[str, bool]:
        """Tells whether each host answers."""

    @abstractmethod
    def locations(self) -> dict[int, str]:
        """Returns the host of every VM, by id, from one request."""

    @abstractmethod
    def saved_vms(self, resources: Sequence[Resource]) -> dict[int, SavedVm]:
        """Returns what Pulumi's state has for the VMs, by id."""

    @abstractmethod
    def apply_ha(self, *, was_on: bool) -> list[Finding]:
        """Makes the hypervisor's HA manager match the settings, and returns warnings."""

    @abstractmethod
    def votes(self) -> Votes: ...

    @abstractmethod
    def endpoint_host(self) -> str | None:
        """Names the host that answers our requests, if that is known."""

    @abstractmethod
    def other_guests(self, host: str) -> list[str]:
        """Names the guests that run on the host and are not the lab's, as far as we may see."""

    @abstractmethod
    def capacities(self) -> dict[str, Capacity]:
        """Returns what is free on each host that answers and that we may audit."""

    @abstractmethod
    def mobility(self, machine: Machine) -> Mobility: ...

    @abstractmethod
    def migrate(self, machine: Machine, target: str) -> None:
        """Migrates a VM with its local disks, and returns once it runs on `target`."""

    @abstractmethod
    def await_tasks(self, say: Callable[[str], None]) -> None:
        """Waits for the migrations and shutdowns of our VMs, which outlive a killed command."""

    @abstractmethod
    def drains(self) -> dict[str, tuple[str, ...]]:
        """Returns, by machine, the hosts whose drains have moved or stopped it, the last one last.

        A VM on a host that does not answer is left out.
        """

    @abstractmethod
    def set_drains(self, machine: Machine, hosts: Sequence[str]) -> None:
        """Saves a machine's entry of `drains` on its VM, where every workstation finds it."""
