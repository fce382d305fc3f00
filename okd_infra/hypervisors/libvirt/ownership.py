"""Domains as command resources. Such a resource cannot be refreshed, so every update looks.

Its request is the birth that the domain itself keeps, and changes only once that domain is gone.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pulumi

from okd_infra import distros
from okd_infra.engine.steps import Step
from okd_infra.errors import Problem
from okd_infra.hypervisors.libvirt import domains, networks, xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.hypervisors.owner_tags import Guest, OwnershipCheck
from okd_infra.hypervisors.ownership import ComponentVms, CreatedVm, Ownership, refuse
from okd_infra.plan import Machine, Plan
from okd_infra.state.facts import digest, helper_seed


class LibvirtOwnership(Ownership):
    def __init__(self, claim: ComponentVms, login: Mapping[str, Any]) -> None:
        self._login, self._parent = {"libvirt": login}, claim.component
        super().__init__(claim)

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
        given = plan.settings.helper
        url, sha256 = distros.helper_image(given.os, given.image_url, given.image_sha256)
        image = {"url": url, "sha256": sha256, "seed": _cloud_init(plan, machine, key)}
        seed = digest(plan.tag, helper_seed(plan, machine, self._lab.serial_key))
        create_spec = self._create_spec(machine, seed) | {"firmware": "bios", "image": image}
        return self._make(
            name, machine, pulumi.Output.from_input(create_spec), seed, parent, after, holds_volumes
        )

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
        seed = digest(self._plan.tag, machine.places, self._plan.hardware.firmware)
        create_spec = pulumi.Output.all(token=token, iso=iso).apply(
            lambda known: self._create_spec(machine, seed) | known
        )
        is_protected = self._plan.settings.protect and machine.role == "control-plane"
        return self._make(name, machine, create_spec, seed, parent, after, is_protected)

    def resize(self, uuids: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[Any]:
        def request(known: list[Any]) -> dict[str, Any]:
            vms = {
                m.name: {"vm_id": m.vm_id, "uuid": known[1][m.name], **_shape(self._plan, m)}
                for m in self._machines
                if m.name in uuids
            }
            return {**self._login, "owner": known[0], "tag": self._plan.tag, "vms": vms}

        return pulumi.Output.all(self.id, pulumi.Output.all(**uuids)).apply(request)

    def locator(self, machine: Machine) -> dict[str, Any]:
        return {**self._login, "tag": self._plan.tag, "vm_id": machine.vm_id}

    def _create_spec(self, machine: Machine, seed: str) -> dict[str, Any]:
        plan = self._plan
        create_spec = xml.CreateSpec(
            nonce=secrets.token_hex(4),
            seed=seed,
            tag=plan.tag,
            vm_id=machine.vm_id,
            name=plan.vm_name(machine),
            shape=_shape(plan, machine),
            firmware=plan.hardware.firmware,
            boots_iso=plan.settings.cluster.boot == "iso",
            token="",
            iso=None,
            image=None,
        )
        return dict(create_spec)

    def _make(
        self,
        name: str,
        machine: Machine,
        new: pulumi.Output[dict[str, Any]],
        seed: str,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        is_protected: bool,
    ) -> CreatedVm:
        async def kept() -> Any:
            guest = (await self._checked).get(machine.vm_id)
            return guest.create_spec if guest and guest.create_spec.get("seed") == seed else None

        create_spec = pulumi.Output.from_input(kept()).apply(lambda found: found or new)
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
            triggers=[seed],
            parent=parent,
            after=[self._sweep.resource, *after],
            protect=is_protected or None,
            delete_before_replace=True,
        )
        uuid, token = (step.public(key) for key in ("uuid", "token"))
        return CreatedVm(step.resource, uuid, token)

    @cached_property
    def _sweep(self) -> Step:
        """It comes before every domain, and so goes after the last."""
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
        return domains.list_guests(Virsh(**self._login["libvirt"]), self._plan.tag, names)

    async def _take_ownership(self, check: OwnershipCheck, guests: Mapping[int, Guest]) -> None:
        made = [m for m in self._machines if m.name in (self._previous.machines or ())]
        # One VM that is gone may be the work of okd-infra replace.
        if len(made) > 1 and not guests and not pulumi.runtime.is_dry_run():
            message = "leads to a libvirt that has none of this lab's VMs"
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
            await self._steps.ask(domains.describe, Virsh(**self._login["libvirt"]), descriptions)
        dns = self._plan.settings.dns
        if (network := _network(self._plan)) and not (dns.forwarders or dns.servers):
            await self._steps.ask(networks.ensure_dns, Virsh(**self._login["libvirt"]), network)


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


def _shape(plan: Plan, machine: Machine) -> xml.HardwareSpec:
    is_nat, mtu = plan.hardware.is_nat, plan.settings.network.mtu
    kind, source = ("network", plan.tag) if is_nat else ("bridge", plan.hardware.switch)
    nics = [
        (kind, source, machine.mac, mtu),
        *(("bridge", n.bridge, n.mac, n.mtu) for n in machine.nics),
    ]
    return xml.HardwareSpec(
        cores=machine.cores,
        memory_mib=machine.memory_mib,
        cards=[xml.Nic(kind=k, source=s, mac=mac.lower(), mtu=size) for k, s, mac, size in nics],
        disks=[xml.Disk(storage=disk.storage, size_gib=disk.size_gib) for disk in machine.disks],
    )


def _cloud_init(plan: Plan, helper: Machine, public_key: str) -> dict[str, str]:
    """The files of a NoCloud seed. JSON is YAML too."""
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
