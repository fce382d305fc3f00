"""What the checks, the steps and the verbs may ask of a hypervisor. Each change can run twice."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from okd_infra.findings import Finding
from okd_infra.hypervisors.marks import Guest
from okd_infra.plan import Machine, Plan

if TYPE_CHECKING:
    from okd_infra.engine.state_file import Repair, Resource, StateFile
    from okd_infra.hypervisors.ownership import Claim, Ownership
    from okd_infra.live.access import Access


class Vm(ABC):
    """One of the lab's. Its attributes are as they were when it was listed."""

    host: str
    was_running: bool
    is_reachable = True  # False if its host does not answer; its power is then unknown
    obstacle: str | None = None  # why it cannot be changed now, with the fix on a second line

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def shut_down(self, timeout: int) -> None:
        """Asks the guest to halt, and cuts its power after `timeout` seconds."""

    @abstractmethod
    def has_pending(self) -> bool:
        """Whether some change waits for it to be powered off and on."""

    @abstractmethod
    def medium(self) -> str | None:
        """The volume in its drive."""

    @abstractmethod
    def insert(self, volume: str | None) -> None: ...


class Hypervisor:
    """As it is, this serves a lab that has none, and so no VM to ask about."""

    title = "The lab"

    def __init__(self, access: "Access") -> None:
        self.access, self.plan = access, access.plan

    def ownership(self) -> Callable[["Claim"], "Ownership"]:
        from okd_infra.hypervisors.ownership import Ownership

        return Ownership

    def check(self, *, before_install: bool) -> list[Finding]:
        """Raises UserError if the hypervisor cannot be asked at all."""
        return []

    def check_storage_token(self, plan: Plan) -> list[Finding]:
        """What would stop a new cluster with that plan from getting its storage classes."""
        return []

    def hosts(self) -> list[str]:
        """Those that answer."""
        return []

    def unfit_for(self, plan: Plan) -> Iterator[str]:
        """Why the nodes' CPUs could not run the release of that later plan."""
        return iter(())

    def vms(self) -> Mapping[str, Vm]:
        """The planned ones that exist, by the names of their machines."""
        return {}

    def survey(self, vm_ids: Collection[int], tag: str | None = None) -> dict[int, Guest]:
        """Whatever has one of the ids, or the tag."""
        return {}

    def obstacle(self, guest: Guest) -> str | None:
        """Why it cannot be deleted now, with the fix."""
        return None

    def destroy(self, guest: Guest) -> None:
        raise NotImplementedError

    def authorities(self) -> str:
        """In PEM, the CAs that a storage driver in the cluster needs to trust the hypervisor."""
        return ""

    def with_claims(self, nodes: Sequence[Machine]) -> list[str]:
        """Those to which a storage driver has attached a disk."""
        return []

    def snapshot(self, name: str, nodes: Sequence[Machine]) -> list[str]:
        """Of all of them or of none. Returns those that can have none."""
        return [node.name for node in nodes]

    def iso_volume(self, name: str) -> str:
        raise NotImplementedError

    def store_iso(self, name: str, file: Path, sha256: str, nodes: Sequence[Machine]) -> None:
        """Where these nodes can boot from it, in place of any other of that name."""
        raise NotImplementedError

    def delete_isos(self) -> None:
        """The lab's, once they are ejected."""

    def delete_images(self, keeping: Collection[str]) -> None:
        """The lab's, but for those with the ids of these resources."""

    def mend_state(self, state: "StateFile") -> Iterator["Repair"]:
        """Brings the state in line with the VMs that are really the stack's. It changes no VM."""
        return iter(())

    def renew_credentials(self, state: "StateFile") -> Iterator["Repair"]:
        """Puts today's login where a refresh or a destroy would use an earlier one."""
        return iter(())


def of(access: "Access") -> Hypervisor:
    if not (section := access.plan.hardware.section):
        return Hypervisor(access)
    # A client is slow to import, so each is left until it is needed.
    chosen: type[Hypervisor] = import_module(f"okd_infra.hypervisors.{section}.control").Control
    return chosen(access)


def identity_in_state(vm: "Resource") -> tuple[int, str]:
    """Its id and its UUID. A state can hold the VMs of a hypervisor that the plan has left."""
    from okd_infra.engine.state_file import revealed

    if "stdout" in (outputs := vm["outputs"]):
        made = json.loads(revealed(outputs["stdout"]))
        return made["vm_id"], made["uuid"]
    return int(vm["id"]), (outputs.get("smbios") or {}).get("uuid") or ""
