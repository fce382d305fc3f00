"""The plan of a lab: its machines, and the names and addresses that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from typing import Any, Literal, NamedTuple

from okd_infra.config.addon_files import Folder
from okd_infra.config.models import ProxmoxSettings, Settings
from okd_infra.plan import derive, hardware
from okd_infra.plan.derive import History
from okd_infra.plan.machine import Machine, Role
from okd_infra.plan.range_layout import RangeLayout

EntryMode = Literal["helper", "dns", "cluster", "external"]


class DnsRecord(NamedTuple):
    name: str
    type: Literal["A", "PTR"]
    value: str


@dataclass(frozen=True)
class Plan:
    settings: Settings
    manifests: Mapping[str, str] = field(default_factory=dict)
    history: History = field(default_factory=History)
    latecomers: tuple[Machine, ...] = ()  # created by an update that did not finish
    addon_folders: Mapping[str, Folder] = field(default_factory=dict)
    # The values from the stack file, or the text of a values file.
    addon_values: Mapping[str, dict[str, Any] | str] = field(default_factory=dict)
    proxmox_cas: str = ""  # the CAs by which the workstation trusts Proxmox, once they are known

    @cached_property
    def hardware(self) -> hardware.Hardware:
        return hardware.of(self.settings)

    @property
    def proxmox(self) -> ProxmoxSettings:
        """The Proxmox settings, for code that runs only where the VMs are on Proxmox."""
        assert self.settings.proxmox
        return self.settings.proxmox

    @property
    def zone(self) -> str:
        return derive.zone(self.settings)

    @property
    def cidr(self) -> IPv4Network:
        return self.settings.network.cidr

    @property
    def gateway(self) -> IPv4Address:
        return derive.gateway(self.settings)

    @cached_property
    def range_layout(self) -> RangeLayout | None:
        return RangeLayout.of(self.settings, self.gateway)

    @property
    def lab_id(self) -> str:
        """The id that tells this stack's VMs and files from others on the same hypervisor."""
        return derive.lab_id(self.settings)

    @property
    def tag(self) -> str:
        return f"okd-{self.lab_id}"

    @property
    def nat_bridge(self) -> str:
        """The name of libvirt's NAT bridge. Linux allows 15 characters."""
        return f"okd-{self.lab_id[-6:]}"

    @property
    def is_agent(self) -> bool:
        return self.settings.cluster.installer == "agent"

    @cached_property
    def machines(self) -> tuple[Machine, ...]:
        return derive.machines(self.settings, self.history) + self.latecomers

    def machine(self, name: str) -> Machine | None:
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str, Machine]:
        return {machine.name: machine for machine in self.machines}

    def _with_roles(self, *roles: Role) -> tuple[Machine, ...]:
        return tuple(machine for machine in self.machines if machine.role in roles)

    @cached_property
    def helpers(self) -> tuple[Machine, ...]:
        """The helpers. The first serves the boot files and runs the installer."""
        return self._with_roles("helper")

    @property
    def bootstrap(self) -> Machine | None:
        return next(iter(self._with_roles("bootstrap")), None)

    @cached_property
    def control_plane(self) -> tuple[Machine, ...]:
        return self._with_roles("control-plane")

    @cached_property
    def workers(self) -> tuple[Machine, ...]:
        return self._with_roles("worker")

    @cached_property
    def nodes(self) -> tuple[Machine, ...]:
        """Every machine that runs CoreOS."""
        return self._with_roles("bootstrap", "control-plane", "worker")

    @cached_property
    def vms(self) -> tuple[Machine, ...]:
        return tuple(machine for machine in self.machines if not machine.is_existing)

    @cached_property
    def node_vms(self) -> tuple[Machine, ...]:
        return tuple(node for node in self.nodes if not node.is_existing)

    @cached_property
    def existing_nodes(self) -> tuple[Machine, ...]:
        return tuple(node for node in self.nodes if node.is_existing)

    def install_of(self, existing_node: Machine) -> str:
        """The id of an existing node's install, which serves the purpose of a VM's UUID."""
        return self.history.installs.get(existing_node.name) or "existing"

    @cached_property
    def api_servers(self) -> tuple[Machine, ...]:
        return self._with_roles("bootstrap", "control-plane")

    @property
    def masters_schedulable(self) -> bool:
        # Two routers need two nodes. Masters that have run workloads may still hold them.
        return (
            len(self._untainted_workers) < 2
            or self._is_router_pinned
            or self.history.masters_schedulable
        )

    @cached_property
    def _untainted_workers(self) -> tuple[Machine, ...]:
        return tuple(worker for worker in self.workers if not worker.repels_pods)

    @cached_property
    def _infra(self) -> tuple[Machine, ...]:
        return tuple(worker for worker in self.workers if worker.is_infra)

    @property
    def _is_router_pinned(self) -> bool:
        """Whether the installer has tied the router to the only control-plane node."""
        return len(self.control_plane) == 1 and not self._infra

    @cached_property
    def routers(self) -> tuple[Machine, ...]:
        """Every node that can host a router."""
        masters = self.control_plane if self.masters_schedulable else ()
        return (
            masters if self._is_router_pinned else self._infra or masters + self._untainted_workers
        )

    @cached_property
    def ingress_backends(self) -> tuple[Machine, ...]:
        """The nodes that can host a router, or once could: routers stay until new nodes join."""
        if self.entry_mode == "external":  # never reconfigured, so it health-checks every node
            return self.control_plane + self.workers
        names = {*self.history.routers, *(node.name for node in self.routers)}
        return tuple(node for node in self.nodes if node.name in names)

    @property
    def entry_mode(self) -> EntryMode:
        balancer = self.settings.load_balancer
        is_alone = len(self.control_plane) == 1 and not self.workers and not balancer.vip
        return balancer.mode or ("dns" if is_alone else "helper")

    @cached_property
    def vips(self) -> dict[str, IPv4Address | None]:
        """The load balancer's addresses, given or derived, by their settings' names."""
        return self._given_vips | self.derived_vips

    @property
    def _given_vips(self) -> dict[str, IPv4Address | None]:
        given = self.settings.load_balancer
        return {"vip": given.vip, "apiVip": given.api_vip, "ingressVip": given.ingress_vip}

    @cached_property
    def derived_vips(self) -> dict[str, IPv4Address]:
        """The VIPs that the mode needs and the stack file lacks, from the end of network.range."""
        if not (layout := self.range_layout):
            return {}
        shared = ["vip"] if len(self.helpers) == 2 else []
        needed = {"helper": shared, "cluster": ["ingressVip", "apiVip"]}.get(self.entry_mode, [])
        given = self._given_vips
        return {name: layout.from_end(n) for n, name in enumerate(needed) if not given[name]}

    @property
    def shared_address(self) -> IPv4Address | None:
        """The address that keepalived moves between helpers."""
        return self.vips["vip"] if self.entry_mode == "helper" else None

    @property
    def api_addresses(self) -> tuple[IPv4Address, ...]:
        return self._load_balancer_addresses(self.vips["apiVip"], self.api_servers)

    @property
    def ingress_addresses(self) -> tuple[IPv4Address, ...]:
        return self._load_balancer_addresses(self.vips["ingressVip"], self.routers)

    def _load_balancer_addresses(
        self, vip: IPv4Address | None, nodes: tuple[Machine, ...]
    ) -> tuple[IPv4Address, ...]:
        if self.entry_mode == "dns":
            return tuple(node.ip for node in nodes)
        return (vip or self.vips["vip"] or self.helpers[0].ip,)

    @property
    def upstream_dns(self) -> tuple[IPv4Address, ...]:
        dns = self.settings.dns
        return dns.servers or dns.forwarders or (self.gateway,)

    @property
    def resolvers(self) -> tuple[IPv4Address, ...]:
        """The nodes' DNS servers. Every one of them knows the cluster's zone."""
        if self.settings.dns.mode == "external":
            return self.settings.dns.servers
        shared = (self.shared_address,) if self.shared_address else ()
        return shared + tuple(helper.ip for helper in self.helpers)

    @property
    def time_servers(self) -> tuple[IPv4Address, ...]:
        """The nodes' time servers. chrony polls them all, so it needs no shared address."""
        return tuple(helper.ip for helper in self.helpers)

    @cached_property
    def dns_records(self) -> tuple[DnsRecord, ...]:
        own = {machine.ip: machine.fqdn for machine in self.machines}
        services = [
            (f"{name}.{self.zone}", address)
            for name, addresses in (
                ("api", self.api_addresses),
                ("api-int", self.api_addresses),
                ("*.apps", self.ingress_addresses),
            )
            for address in addresses
        ]
        # An address has one PTR: nodes take their name from it.
        named = {ip: f"api.{self.zone}" for ip in self.api_addresses if ip in self.cidr} | own
        return (
            *(DnsRecord(name, "A", str(ip)) for ip, name in own.items()),
            *(DnsRecord(name, "A", str(ip)) for name, ip in services),
            *(DnsRecord(ip.reverse_pointer, "PTR", name) for ip, name in named.items()),
        )

    @property
    def own_records(self) -> tuple[DnsRecord, ...]:
        """The user's own DNS records, from dns.records."""
        entries = {"api": self.api_addresses, "ingress": self.ingress_addresses}
        return tuple(
            DnsRecord(name, "A", str(address))
            for name, target in sorted(self.settings.dns.records.items())
            for address in entries.get(target, [target])
        )

    @property
    def has_addons(self) -> bool:
        given = self.settings
        sections = given.addons, given.storage, given.certificates, given.publish, given.login
        return any((*sections, given.gitops, given.cluster.capabilities))

    @property
    def default_storage_class(self) -> str | None:
        """The default class in `storage`. If there is none, finish.nfs's class is the default."""
        classes = self.settings.storage
        is_alone = len(classes) == 1 and not self.settings.finish.nfs
        return next((name for name, each in classes.items() if each.default or is_alone), None)

    @property
    def volume_owner_id(self) -> int:
        """The VM id that owns the PVCs' disks in Proxmox. No VM has this id."""
        return derive.vm_id(self.settings, self.cidr.network_address)

    @property
    def api_url(self) -> str:
        return f"https://api.{self.zone}:6443"

    @property
    def console_url(self) -> str:
        return f"https://console-openshift-console.apps.{self.zone}"

    @property
    def boot_url(self) -> str:
        return f"http://{self.helpers[0].ip}:8080"

    def vm_name(self, machine: Machine) -> str:
        return f"{self.settings.cluster.name}-{machine.name}"

    def iso_name(self, label: str) -> str:
        return f"{self.tag}-{label}.iso"

    @property
    def vrrp_id(self) -> int:
        """keepalived's router id. It differs between labs on one /24, where ids must not clash."""
        return int(self.shared_address or 0) % 255 + 1
