"""The questions of `init` about libvirt, with choices that are read from the host."""

from getpass import getuser
from ipaddress import IPv4Address, IPv4Network
from typing import Any
from urllib.parse import urlsplit

from okd_infra.cli.interviews.questions import Questions, parser_of
from okd_infra.config import values
from okd_infra.errors import UserError
from okd_infra.hypervisors.libvirt import domains, networks, pools
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.plan import Plan

_PROXMOX_ONLY = "hosts", "image-storage", "vlan"


class LibvirtInterview:
    def __init__(self, questions: Questions, uri: str) -> None:
        if misplaced := [flag for flag in _PROXMOX_ONLY if questions.flags[flag]]:
            raise UserError(f"--{misplaced[0]} is for Proxmox\n  leave it out")
        self._user, self._virsh = questions, Virsh(uri)
        self.secrets: dict[str, str] = {}
        self.storage_classes: dict[str, dict[str, str]] = {}
        names = [pool.name for pool in pools.every(self._virsh)]
        # If the host has no pool, doctor says how to create the default one.
        choices = sorted(names, key=lambda name: name != "default") or ["default"]
        libvirt = {"uri": uri, "pool": questions.choose("storage", "Pool for disks", choices)}
        question = "A bridge of the host, or nat for a network of the stack's own"
        self._bridge = questions.ask("bridge", question, parser_of(values.LibvirtName), "nat")
        self.settings: dict[str, Any] = {"libvirt": libvirt}
        self.is_nat = self._bridge == "nat"
        if not self.is_nat:
            libvirt["bridge"] = self._bridge
        elif host := (parts := urlsplit(uri)).hostname:
            port = f":{parts.port}" if parts.port else ""
            self.settings["helper"] = {"jumpHost": f"{parts.username or getuser()}@{host}{port}"}

    def network(self) -> dict[str, Any]:
        taken = networks.ranges(self._virsh).values()
        spare = (IPv4Network(f"192.168.{number}.0/24") for number in range(126, 255))
        free = (str(n) for n in spare if not any(n.overlaps(o) for each in taken for o in each))
        default = next(free, None) if self.is_nat else None
        cidr = self._user.ask("network", "The lab's network", values.network, default)
        gateway = self._user.ask(
            "gateway", "Its gateway", values.address, str(next(iter(cidr.hosts())))
        )
        network: dict[str, Any] = {"cidr": str(cidr), "gateway": str(gateway)}
        if self._user.flags["mtu"]:
            network["mtu"] = self._user.ask("mtu", "Its MTU", values.WholeNumber(1280, 9216))
        return network

    def unused_name(self, first: str) -> str:
        used = self._virsh.names("list", "--all")
        names = (f"{first}{number if number > 1 else ''}" for number in range(1, len(used) + 2))
        return next(n for n in names if not any(domain.startswith(f"{n}-") for domain in used))

    def address_holders(self) -> dict[IPv4Address, str]:
        return {}  # libvirt does not know the addresses of guests on a bridge

    def refuse_existing_lab(self, plan: Plan) -> None:
        if domains.list_guests(self._virsh, plan.tag, {}):
            raise UserError(
                f"libvirt already has the VMs of {plan.zone} on {plan.cidr}\n"
                "  choose another --name, or go on with the stack that made them"
            )
