"""Repairs Pulumi's state on Proxmox, so that it lists exactly this stack's VMs."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from okd_infra.engine.state_file import (
    Repair,
    Resource,
    StateFile,
    is_secret,
    name_of,
    renew,
    request_of,
    revealed,
    secret,
)
from okd_infra.hypervisors import repairs
from okd_infra.hypervisors.owner_tags import Guest, OwnerTag, is_owned
from okd_infra.hypervisors.proxmox import guests
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.plan import Plan

VM = "proxmoxve:index/vmLegacy:VmLegacy"
_PROVIDER = "pulumi:providers:proxmoxve"


class StateRepair:
    def __init__(self, state: StateFile, plan: Plan, login: Mapping[str, Any]) -> None:
        self._state, self._plan, self._api = state, plan, Api(**login)

    def all_repairs(self) -> Iterator[Repair]:
        yield from self._check_pending_creates()
        yield from self._check_failed_creates()
        yield from self._check_guards()

    def _check_pending_creates(self) -> Iterator[Repair]:
        """Adds the VMs that a killed update created, since their nodes may have joined.

        `pulumi refresh --import-pending-creates` would drop them. Other operations can run again.
        """
        for operation in self._state.pending:
            resource = operation["resource"]
            if (operation["type"], resource["type"]) != ("creating", VM):
                continue
            inputs = resource["inputs"]
            guest = self._guest(int(inputs["vmId"]))
            if (
                not guest
                or not _was_created_from(guest, inputs)
                or self._state.find(resource["urn"])
            ):
                continue
            if self._state.find(resource["parent"]):
                # Without the UUID, an update before the next refresh could give the VM a new one.
                outputs = inputs | {"smbios": inputs.get("smbios", {}) | {"uuid": guest.uuid}}
                self._state.add(resource | {"id": str(guest.vm_id), "outputs": outputs})
                yield repairs.imported(guest)
            else:
                yield repairs.left_behind(guest, partial(guests.destroy, self._api, guest))

    def _check_failed_creates(self) -> Iterator[Repair]:
        """Forgets a VM whose create failed because somebody else had just taken its id."""
        for vm in [r for r in self._state.resources if r["type"] == VM and r.get("initErrors")]:
            guest = self._guest(int(vm["id"]))
            owner_tag = OwnerTag.within(vm["inputs"]["description"])
            if not (guest and owner_tag) or guest.description is None:
                continue
            if not guest.owner_tag or guest.owner_tag.owner.id != owner_tag.owner.id:
                self._state.forget_vm(vm["parent"])
                yield repairs.dropped_from_state(guest)

    def _check_guards(self) -> Iterator[Repair]:
        """Compares each VM with its pre-delete hook, which outlasts a refresh that drops the VM."""
        for guard in self._state.steps("guard-vm"):
            request = request_of(guard)
            guest, vm = self._guest(request["vm_id"]), self._state.vm_of(guard["parent"])
            if not (guest and guest.host):
                continue
            if self._plan.tag in guest.tags and guest.description is None:
                continue
            if not is_owned(guest, request["owner"], request["tag"], request["uuid"]):
                self._state.forget_vm(guard["parent"])
                yield repairs.dropped_from_state(guest)
            elif not vm and (guest.uuid == request["uuid"] or guest.name == request["name"]):
                # Otherwise a reinstall has given the id to another of our nodes.
                yield from self._return_to_state(guest, guard)

    def _return_to_state(self, guest: Guest, guard: Resource) -> Iterator[Repair]:
        providers = (r for r in self._state.resources if r["type"] == _PROVIDER)
        name = guard["urn"].rpartition("::")[2].removesuffix("-guard")
        if not (provider := next((p for p in providers if _has_created(p, guest, guard)), None)):
            yield Repair(
                f"leave {guest.name} out of the state, which lacks its provider",
                f"{guest.name} is missing from the state, and only pulumi up takes it back",
            )
            return
        known: Resource = {
            "nodeName": guest.host,
            "vmId": guest.vm_id,
            "stopOnDestroy": True,
            "deleteUnreferencedDisksOnDestroy": False,
            # Without this, a refresh waits for the guest agent to report an address.
            "agent": {"enabled": True, "waitForIp": {"disabled": True}},
        }
        vm = {
            "urn": f"{guard['parent'].rpartition('::')[0]}${VM}::{name}-vm",
            "custom": True,
            "id": str(guest.vm_id),
            "type": VM,
            "inputs": known,
            "outputs": known,
            "parent": guard["parent"],
            "provider": f"{provider['urn']}::{provider['id']}",
            "retainOnDelete": request_of(guard).get("deletes", False),
            **self._destroy_options(guard),
        }
        self._state.resources.insert(self._state.resources.index(guard), vm)
        guard["dependencies"] = [*guard.get("dependencies", []), vm["urn"]]
        yield Repair(f"return {guest.name} to the state", f"took {guest.name} back into the state")

    def _destroy_options(self, guard: Resource) -> Resource:
        """Returns the options that make `delete-vms` delete the VM in a destroy.

        The provider would fail on a VM that is already gone.
        """
        for sweep in self._state.steps("delete-vms"):
            if sweep["urn"] in guard.get("dependencies", ()):
                [lifetime] = (urn for urn in sweep["dependencies"] if urn.endswith("-lifetime"))
                return {"dependencies": [sweep["urn"]], "deletedWith": lifetime}
        return {}

    def _guest(self, vm_id: int) -> Guest | None:
        return guests.list_guests(self._api, [vm_id]).get(vm_id)


def renew_credentials(state: StateFile, tag: str, login: Mapping[str, Any]) -> Iterator[Repair]:
    """Saves the current login for a refresh or a destroy, which do not run the program."""
    token = login["token"]
    hooks = [
        step
        for step in state.steps("guard-vm", "retire-node", "delete-vms")
        if request_of(step).get("tag") == tag and "proxmox" in request_of(step)
    ]
    earlier = [request_of(hook)["proxmox"] for hook in hooks]
    tokens = {each["token"] for each in earlier}
    for hook in hooks:
        yield from renew(hook, {"proxmox": login})
    for step in state.steps("remove-isos"):
        if (access := request_of(step)["access"])["proxmox_token"] in tokens:
            yield from renew(step, {"access": access | {"proxmox_token": token}})
    for provider in (r for r in state.resources if r["type"] == _PROVIDER):
        saved = provider.get("inputs", {})
        if not (is_secret(saved.get("apiToken")) and revealed(saved["apiToken"]) in tokens):
            continue
        renewed: Resource = {"apiToken": secret(token)}
        # A provider of the user's may share the token, and have an endpoint of its own.
        if any(_connection(each).items() <= saved.items() for each in earlier):
            renewed |= _connection(login)
        if saved | renewed != saved:
            for side in (saved, provider.get("outputs", {})):
                side.update(renewed)
            name = name_of(provider)
            yield Repair(f"renew the login of {name}", f"gave {name} the current credentials")


def _connection(login: Mapping[str, Any]) -> dict[str, str]:
    """Returns the connection settings as the provider's inputs, which are all strings."""
    return {"endpoint": login["endpoint"], "insecure": json.dumps(login["insecure"])}


def _was_created_from(guest: Guest, inputs: Resource) -> bool:
    """Whether these inputs created the VM. A VM from 0.1.0 has Proxmox tags, but no owner tag."""
    has_same_owner = guest.owner_tag == OwnerTag.within(inputs["description"])
    return has_same_owner and set(inputs["tags"]) <= set(guest.tags)


def _has_created(provider: Resource, guest: Guest, guard: Resource) -> bool:
    """Whether this provider created the VM: the one in its owner tag, its Cluster or a Site."""
    if guest.owner_tag and guest.owner_tag.provider:
        return bool(provider["id"].endswith(guest.owner_tag.provider))
    prefix, is_ours, _ = provider["urn"].rpartition("::")[2].rpartition("proxmox")
    is_in_scope = "$" not in provider["urn"] or guard["urn"].rpartition("::")[2].startswith(prefix)
    return bool(is_ours and is_in_scope)
