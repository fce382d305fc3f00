"""The questions of `init` about Proxmox, with choices that are read from its API."""

import itertools
import os
from collections.abc import Collection, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import typer

from okd_infra.cli.interviews.questions import Questions, from_file, one_of, parsed, prompt
from okd_infra.config import keys, values
from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import collisions
from okd_infra.hypervisors.proxmox.api import Untrusted
from okd_infra.hypervisors.proxmox.client import TUNNEL_MTU, Bridge, Proxmox
from okd_infra.plan import Plan

_USUAL_MTU = 1500


class ProxmoxInterview:
    is_nat = False
    # These are set as the questions are answered.
    _api: Proxmox
    _online: list[str]
    _guests: list[collisions.OtherGuest]
    _bridges: dict[str, Bridge]  # the chosen bridge, by host

    def __init__(
        self, questions: Questions, endpoint: str, token_file: Path | None, *, insecure: bool
    ) -> None:
        self._user = questions
        self.secrets = {"proxmoxToken": self._token(token_file)}
        proxmox = self._connect(endpoint, self.secrets["proxmoxToken"], insecure)
        hosts = self._hosts()
        proxmox |= {"hosts": hosts, **self._storages(hosts), **self._bridge_and_vlan(hosts)}
        self.settings: dict[str, Any] = {"proxmox": proxmox}
        self.storage_classes = {"proxmox": {"proxmox": proxmox["storage"]}}

    def refuse_existing_lab(self, plan: Plan) -> None:
        if any(plan.tag in guest.vm.tags for guest in self._guests):
            raise UserError(
                f"Proxmox already has the VMs of {plan.zone} on {plan.cidr}\n"
                "  choose another --name, or go on with the stack that made them"
            )

    def address_holders(self) -> dict[IPv4Address, str]:
        """Who has each address on the chosen bridge and VLAN."""
        for finding in collisions.unread_labs(self._guests):
            print(f"warning: {finding.message}")
        bridge, vlan = (self.settings["proxmox"].get(key) for key in ("bridge", "vlan"))
        return collisions.holders(self._guests, self._bridges, bridge, vlan)

    def _token(self, file: Path | None) -> str:
        if file:
            return from_file("--token-file", file, keys.api_token)
        if token := os.environ.get("PROXMOX_VE_API_TOKEN"):
            return parsed("PROXMOX_VE_API_TOKEN", token, keys.api_token)
        if not self._user.can_ask:
            raise UserError("no API token\n  add --token-file, or set PROXMOX_VE_API_TOKEN")
        return prompt("API token (USER@REALM!NAME=VALUE)", keys.api_token, is_secret=True)

    def _connect(self, endpoint: str, token: str, insecure: bool) -> dict[str, Any]:
        self._api = Proxmox(endpoint, token, insecure)
        try:
            self._online = sorted(host for host, answers in self._api.hosts().items() if answers)
        except Untrusted as error:
            if not self._user.can_ask:
                raise UserError(f"{error.message}\n  {error.fix}, or add --insecure") from None
            print(f"{error.message}\n  {error.fix}")
            typer.confirm("Or go on without verifying it?", abort=True)
            return self._connect(endpoint, token, insecure=True)
        self._guests = collisions.guests(self._api, self._api.vms().values())
        return {"endpoint": endpoint, "insecure": True} if insecure else {"endpoint": endpoint}

    def _hosts(self) -> list[str]:
        def host_list(answer: str) -> list[str]:
            names = answer.replace(",", " ").split() or [answer]
            return sorted({one_of(self._online)(name) for name in names})

        return self._user.ask("hosts", "Hosts", host_list, ",".join(self._online))

    def _storages(self, hosts: Sequence[str]) -> dict[str, str]:
        by_host = [self._api.storages(host) for host in hosts]
        active = [
            storage
            for storage in by_host[0].values()
            if all(storage.name in found and found[storage.name].is_active for found in by_host)
        ]
        # etcd needs low latency, and the largest storage is often a slow NAS.
        for_disks = sorted(active, key=lambda s: (s.holds_files, s.is_shared, -s.free_gib))
        for_files = sorted(
            active,
            key=lambda s: (
                "import" not in s.content,
                "iso" not in s.content,
                s.is_shared,
                -s.free_gib,
            ),
        )
        disks = [s.name for s in for_disks if "images" in s.content and s.can_allocate]
        files = [s.name for s in for_files if s.holds_files]
        return {
            "storage": self._choose("storage", "Storage for disks", disks),
            "imageStorage": self._choose("image-storage", "Storage for images", files),
        }

    def _bridge_and_vlan(self, hosts: Sequence[str]) -> dict[str, Any]:
        by_host = {host: self._api.bridges(host) for host in hosts}
        management_first = sorted(
            by_host[hosts[0]].values(),
            key=lambda b: (not b.gateway, not b.address, b.kind == "vnet", not b.ports, b.name),
        )
        common = [b.name for b in management_first if all(b.name in on for on in by_host.values())]
        name = self._choose("bridge", "Bridge", common)
        self._bridges = {host: found[name] for host, found in by_host.items()}
        bridge = self._bridges[hosts[0]]
        if bridge.kind == "vnet" and bridge.vlans is None:
            if self._user.flags["vlan"] and parsed("--vlan", self._user.flags["vlan"], _vlan):
                raise UserError(f"--vlan: {name} is a vnet that takes no VLAN tag\n  leave it out")
            return {"bridge": name}
        vlan = self._user.ask("vlan", f"VLAN tag on {name}", _vlan, "none")
        return {"bridge": name, "vlan": vlan} if vlan else {"bridge": name}

    def network(self) -> dict[str, Any]:
        bridge, vlan = next(iter(self._bridges.values())), self.settings["proxmox"].get("vlan")
        # The host's own address does not tell which network a VLAN has.
        default_cidr = str(bridge.address.network) if bridge.address and not vlan else None
        where = f"VLAN {vlan} of {bridge.name}" if vlan else bridge.name
        cidr = self._user.ask("network", f"Network on {where}", values.network, default_cidr)
        router = bridge.gateway if bridge.gateway and bridge.gateway in cidr else None
        default_gateway = router or next(iter(cidr.hosts()))
        gateway = self._user.ask("gateway", "Its gateway", values.address, str(default_gateway))
        mtu = min(bridge.mtu or (TUNNEL_MTU if bridge.may_be_tunnel else _USUAL_MTU), _USUAL_MTU)
        if mtu != _USUAL_MTU or self._user.flags["mtu"]:
            mtu = self._user.ask("mtu", "Its MTU", values.WholeNumber(1280, 9216), str(mtu))
        network = {"cidr": str(cidr), "gateway": str(gateway)}
        return network if mtu == _USUAL_MTU else {**network, "mtu": mtu}

    def unused_name(self, first: str) -> str:
        used = {guest.zone.partition(".")[0] for guest in self._guests if guest.zone}
        names = itertools.chain([first], (f"{first}{n}" for n in itertools.count(2)))
        return next(name for name in names if name not in used)

    def _choose(self, flag: str, question: str, choices: Collection[str]) -> str:
        if not choices:
            raise UserError(
                f"--{flag}: the API token sees none that every chosen host has\n"
                "  grant the token the role that the README gives, or choose fewer --hosts"
            )
        return self._user.choose(flag, question, choices)


def _vlan(answer: str) -> int | None:
    return None if answer.lower() in ("", "none") else values.WholeNumber(1, 4094)(answer)
