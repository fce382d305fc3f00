"""Declares libvirt domains as command resources.

Pulumi cannot refresh a command resource, so every update lists the domains itself. A domain stores
the create spec that made it, and the program repeats that spec as the request. So Pulumi sees a
change only when the domain is gone.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pulumi

from okd_infra.engine.steps import Step
from okd_infra.errors import Problem
from okd_infra.hypervisors.libvirt import domains, hardware, networks, xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.hypervisors.owner_tags import Guest, OwnershipCheck
from okd_infra.hypervisors.ownership import ComponentVms, CreatedVm, Ownership, refuse
from okd_infra.plan import Machine, Plan
from okd_infra.render.downloads import helper_image
from okd_infra.state.facts import digest, helper_seed


class LibvirtOwnership(Ownership):
    def __init__(self, component_vms: ComponentVms, login: Mapping[str, Any]) -> None:
        self._login, self._virsh = {"libvirt": login}, Virsh(**login)
        super().__init__(component_vms)

    def helper(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        holds_volumes: bool,
    ) -> CreatedVm:
        plan, key = self._plan, self._lab.public_key
        url, sha256 = helper_image(plan)
        image = {"url": url, "sha256": sha256, "seed": _cloud_init(plan, machine, key)}
        settings_hash = digest(plan.tag, helper_seed(plan, machine, self._lab.serial_key))
        spec = self._create_spec(machine, settings_hash) | {"firmware": "bios", "image": image}
        new = pulumi.Output.from_input(spec)
        return self._declare_domain(name, machine, new, settings_hash, parent, after, holds_volumes)

    def node(
        self,
        name: str,
        machine: Machine,
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        token: pulumi.Input[str],
        iso: pulumi.Input[str | None],
    ) -> CreatedVm:
        settings_hash = digest(self._plan.tag, machine.places, self._plan.hardware.firmware)
        new = pulumi.Output.all(token=token, iso=iso).apply(
            lambda known: self._create_spec(machine, settings_hash) | known
        )
        is_protected = self._plan.settings.protect and machine.role == "control-plane"
        return self._declare_domain(name, machine, new, settings_hash, parent, after, is_protected)

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[Any]:
        def request(known: list[Any]) -> dict[str, Any]:
            owner_id, uuid_of = known
            vms = {
                m.name: {"vm_id": m.vm_id, "uuid": uuid_of[m.name], **hardware.spec(self._plan, m)}
                for m in self._machines
                if m.name in uuids
            }
            return {**self._login, "owner": owner_id, "tag": self._plan.tag, "vms": vms}

        return pulumi.Output.all(self.id, pulumi.Output.all(**uuids)).apply(request)

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {**self._login, "tag": self._plan.tag, "vm_id": machine.vm_id}

    def clean_up_after(self, last_phase: Step) -> None:
        return

    def _create_spec(self, machine: Machine, settings_hash: str) -> dict[str, Any]:
        plan = self._plan
        create_spec = xml.CreateSpec(
            nonce=secrets.token_hex(4),
            seed=settings_hash,
            tag=plan.tag,
            vm_id=machine.vm_id,
            name=plan.vm_name(machine),
            shape=hardware.spec(plan, machine),
            firmware=plan.hardware.firmware,
            boots_iso=plan.settings.cluster.boot == "iso",
            token="",
            iso=None,
            image=None,
        )
        return dict(create_spec)

    def _declare_domain(
        self,
        name: str,
        machine: Machine,
        new: pulumi.Output[dict[str, Any]],
        settings_hash: str,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        is_protected: bool,
    ) -> CreatedVm:
        async def stored_spec() -> Any:
            guest = (await self._checked).get(machine.vm_id)
            if guest and guest.create_spec.get("seed") == settings_hash:
                return guest.create_spec
            return None

        create_spec = pulumi.Output.from_input(stored_spec()).apply(lambda found: found or new)
        request = pulumi.Output.all(
            owner=self.id, birth=create_spec, network=_network(self._plan)
        ).apply(
            lambda known: (
                known | self._login | {"description": self._description(machine, known["owner"])}
            )
        )
        step = self._steps.on_workstation(
            f"{name}-vm",
            request,
            create="make-vm",
            delete="delete-vm",
            triggers=[settings_hash],
            parent=parent,
            after=[self._sweep.resource, *after],
            protect=is_protected or None,
            delete_before_replace=True,
        )
        uuid, token = (step.public(key) for key in ("uuid", "token"))
        return CreatedVm(step.resource, uuid, token)

    @cached_property
    def _sweep(self) -> Step:
        """The step that deletes the network and leftover volumes in a destroy.

        It is created before every domain, so Pulumi deletes it after the last one.
        """
        tag = self.after_check(pulumi.Output.from_input(self._plan.tag))
        return self._steps.on_workstation(
            f"{self._component}-sweep",
            tag.apply(lambda known: self._login | {"tag": known}),
            delete="sweep",
            parent=self._parent,
            after=[self._preflight.resource],
            delete_before_replace=True,
        )

    def _find_guests(self, machines: Sequence[Machine]) -> dict[int, Guest]:
        names = {self._plan.vm_name(machine): machine.vm_id for machine in machines}
        return domains.list_guests(self._virsh, self._plan.tag, names)

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        made = [m for m in self._machines if m.name in (self._previous.machines or ())]
        # A single missing VM may have been deleted by okd-infra replace.
        if len(made) > 1 and not guests and not pulumi.runtime.is_dry_run():
            message = "points to a libvirt that has none of this lab's VMs"
            fix = "correct it; if they are really gone, run pulumi destroy and pulumi up"
            refuse([Problem("libvirt.uri", message, fix)])
        if not (owner := check.owner.id) or pulumi.runtime.is_dry_run():
            return
        descriptions = {
            guest.name: owner_tag.added_to(guest.description or "")
            for machine in self._machines
            if (guest := guests.get(machine.vm_id))
            and guest.owner_tag != (owner_tag := self._owner_tag(machine, owner))
        }
        if descriptions:
            await self._steps.ask(domains.set_descriptions, self._virsh, descriptions)
        dns = self._plan.settings.dns
        if (network := _network(self._plan)) and not (dns.forwarders or dns.servers):
            await self._steps.ask(networks.ensure_dns, self._virsh, network)


def _network(plan: Plan) -> xml.Network | None:
    if not plan.hardware.is_nat:
        return None
    return xml.Network(
        name=plan.tag,
        bridge=plan.nat_bridge,
        gateway=str(plan.gateway),
        prefix=plan.cidr.prefixlen,
        mtu=plan.settings.network.mtu,
    )


def _cloud_init(plan: Plan, helper: Machine, public_key: str) -> dict[str, str]:
    """Returns the files of a cloud-init NoCloud seed. They are JSON, which is valid YAML."""
    name = plan.vm_name(helper)
    user_data = {
        "hostname": name,
        "fqdn": f"{name}.{plan.zone}",
        "manage_etc_hosts": True,
        "user": {"name": plan.settings.helper.user},
        "ssh_authorized_keys": [public_key],
    }
    address = {
        "type": "static",
        "address": f"{helper.ip}/{plan.cidr.prefixlen}",
        "gateway": str(plan.gateway),
        "dns_nameservers": [str(server) for server in plan.upstream_dns[:3]],
        "dns_search": [plan.zone],
    }
    nic = {
        "type": "physical",
        "name": "eth0",
        "mac_address": helper.mac.lower(),
        "subnets": [address],
    }
    return {
        "meta-data": json.dumps({"instance-id": name}),
        "user-data": f"#cloud-config\n{json.dumps(user_data)}",
        "network-config": json.dumps({"version": 1, "config": [nic]}),
    }
