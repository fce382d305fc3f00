"""Decides which stack owns a VM.

The owner tag is a line in the VM's description, because a datacenter may forbid new Proxmox tags.
The provider adopts any VM that has the id it was given, and later deletes it. So nothing is created
or deleted before these rules have passed, and they cannot be waived.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from okd_infra.errors import Problem, quoted
from okd_infra.state.sharing import LOG_IN_OR_RECOVER

# If Pulumi's state holds the id, Pulumi would delete whichever VM has that id.
REPAIR_FIRST = "if this stack has made a VM with that id, or tried to, run okd-infra repair first"
ID_LENGTH = 8  # an owner's id is the random suffix of a resource's id
_BOOT_SLOTS = "scsi0", "vda"  # on Proxmox, and on libvirt
_LINE = re.compile(
    r'^Owner: the stack (?P<stack>\S+), component (?P<component>".*")\. '
    r"Keep this line: okd-infra:(?P<id>\w+):(?P<machine_key>[^\s:]+):(?P<ip>[0-9.]+)"
    r"(:(?P<provider>\S+))?[ \t\r]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Owner:
    id: str | None  # None in the preview of a new component
    # These two are only for messages. A rename changes them, but not the id.
    stack: str
    component: str


@dataclass(frozen=True)
class OwnerTag:
    owner: Owner
    machine_key: str  # which of the owner's machines: helper/NUMBER or node/NAME
    ip: str
    provider: str = ""  # the id of the provider in the component's `opts`, if it made the VM

    @classmethod
    def within(cls, description: str) -> "OwnerTag | None":
        if not (found := _LINE.search(description)):
            return None
        owner = Owner(found["id"], found["stack"], json.loads(found["component"]))
        return cls(owner, found["machine_key"], found["ip"], found["provider"] or "")

    def added_to(self, description: str) -> str:
        """Returns the description with this owner tag in place of any other. Notes stay."""
        fields = filter(None, (self.owner.id, self.machine_key, self.ip, self.provider))
        line = (
            f"Owner: the stack {self.owner.stack}, component {json.dumps(self.owner.component)}. "
            f"Keep this line: okd-infra:{':'.join(fields)}"
        )
        return f"{_LINE.sub('', description).strip()}\n\n{line}".strip()


@dataclass(frozen=True)
class Guest:
    """A VM or container, ours or foreign. If the token may not see it, only the id is known."""

    vm_id: int
    name: str = ""
    host: str = ""
    tags: Collection[str] = ()
    pool: str | None = None
    is_running: bool = False
    description: str | None = None  # None unless its host answers
    uuid: str = ""
    serial: str = ""
    lock: str | None = None
    is_protected: bool = False  # the hypervisor refuses to delete it
    mac: str = ""
    # By slot, without CD drives. Each begins with its volume or file; Proxmox's options follow.
    disks: Mapping[str, str] = field(default_factory=dict)
    obstacle: str | None = None  # why it cannot be deleted now, with the fix on a second line
    create_spec: Mapping[str, Any] = field(default_factory=dict)  # only on libvirt

    @property
    def owner_tag(self) -> OwnerTag | None:
        return OwnerTag.within(self.description or "")

    def is_of_another_node(self, name: str) -> bool:
        """Whether the VM belongs to another machine. A reinstall can reuse a removed node's id."""
        return self.owner_tag is not None and self.owner_tag.machine_key != f"node/{name}"

    @property
    def data_disks(self) -> list[str]:
        """Every disk except the boot disk, as `SLOT (VOLUME)`."""
        return [
            f"{slot} ({disk.partition(',')[0]})"
            for slot, disk in sorted(self.disks.items())
            if slot not in _BOOT_SLOTS
        ]

    def __str__(self) -> str:
        if not self.host:
            return "a guest that the token cannot see"
        return f"{quoted(self.name)} on {self.host}"


@dataclass(frozen=True)
class PlannedVm:
    """The VM that the plan wants for one machine."""

    vm_id: int
    name: str
    machine_key: str
    setting: str  # the setting that decides its id
    is_by_name: bool = False  # the name must be unique, not the id

    @property
    def assignment(self) -> str:
        if self.is_by_name:
            return f"names a VM {self.name}"
        return f"gives {self.name} the VM id {self.vm_id}"


@dataclass(frozen=True)
class OwnershipCheck:
    """Decides whether a component may create or keep the VMs that it plans."""

    owner: Owner
    tag: str  # any stack with the same name, domain and network has the same tag
    predates_owner_tags: bool = False  # 0.1.0 made this component
    is_adopting: bool = False  # okd-infra adopt runs this update
    # Components that this stack has a record of, and that this program lacks.
    former_names: Sequence[str] = field(default_factory=list)

    def conflicts(self, wanted: Sequence[PlannedVm], guests: Mapping[int, Guest]) -> list[Problem]:
        """Lists the wanted VMs whose id or name is taken by a VM that is not ours."""
        found = [self._conflict(vm, guests[vm.vm_id]) for vm in wanted if vm.vm_id in guests]
        return list(dict.fromkeys(filter(None, found)))

    def _conflict(self, vm: PlannedVm, guest: Guest) -> Problem | None:
        owner_tag, has_lab_tag = guest.owner_tag, self.tag in guest.tags
        if owner_tag and owner_tag.owner.id == self.owner.id:
            return None if owner_tag.machine_key == vm.machine_key else _still_in_use(vm, guest)
        if not has_lab_tag:
            return _taken(vm, guest)
        if guest.description is None and self.owner.id:
            return None  # nothing can be done to it while its host is down
        if self.is_adopting or (self.predates_owner_tags and not owner_tag):
            # Only the helper keeps its VM when it is renamed.
            is_same = guest.name == vm.name or vm.machine_key.partition("/")[0] == "helper"
            return None if is_same else _still_in_use(vm, guest)
        return self._owned_by_another(owner_tag.owner if owner_tag else None)

    def _owned_by_another(self, other: Owner | None) -> Problem:
        is_same_stack = other and other.stack == self.owner.stack
        names = [other.component] if other and is_same_stack else self.former_names
        if names and names[0] != self.owner.component:
            return renamed(names[0], self.owner.component)
        if is_same_stack:
            return Problem(
                "",
                f"this lab's VMs belong to another stack named {self.owner.stack}, or to this "
                "component under another parent",
                f"{LOG_IN_OR_RECOVER}; "
                "if you moved the component, give it an alias with its old parent",
            )
        whose = f"the stack {other.stack}" if other else "a stack that they do not name"
        return Problem(
            "",
            f"this lab's VMs exist, and belong to {whose}",
            f"{LOG_IN_OR_RECOVER}; for a second lab, change cluster.name and the addresses",
        )


def renamed(old_name: str, new_name: str) -> Problem:
    """Explains how to rename a component.

    Pulumi ignores an alias while its state has both names, so an update must come first.
    """
    old, new = json.dumps(old_name), json.dumps(new_name)
    return Problem(
        "",
        f"this lab's VMs belong to the component {old}, which the program now calls {new}; "
        "Pulumi would delete them with the old name",
        f"call it {old} again and run pulumi up; to rename it after that, give it "
        f"opts=pulumi.ResourceOptions(aliases=[pulumi.Alias(name={old})])",
    )


def _taken(vm: PlannedVm, guest: Guest) -> Problem:
    owner = f", of the stack {guest.owner_tag.owner.stack}" if guest.owner_tag else ""
    return Problem(
        vm.setting,
        f"{vm.assignment}, which is taken by {guest}{owner}",
        "choose another" if vm.is_by_name else f"choose another; {REPAIR_FIRST}",
    )


def _still_in_use(vm: PlannedVm, guest: Guest) -> Problem:
    return Problem(
        vm.setting,
        f"{vm.assignment}, which {guest} still has",
        "remove that machine from the stack file and run pulumi up first, or choose another",
    )


def is_owned(guest: Guest, owner_id: str, tag: str, uuid: str) -> bool:
    """Tells whether the stack owns a VM. If it has no owner tag, its UUID must be the saved one."""
    if owner_tag := guest.owner_tag:
        return owner_tag.owner.id == owner_id
    return tag in guest.tags and guest.uuid == uuid != ""


def is_iso_of(tag: str, name: str) -> bool:
    """Tells whether an ISO is the lab's. The whole name must match, so a user's copy does not."""
    return bool(re.fullmatch(rf"{re.escape(tag)}-(agent|join-[a-z0-9-]+)\.iso", name))


def is_image_of(tag: str, name: str) -> bool:
    """Tells whether a helper image is the lab's. The name has the tag, host, version and owner."""
    return bool(re.fullmatch(rf"{re.escape(tag)}-[\w.-]+-[0-9a-f]{{8}}\.qcow2", name))
