"""The wiring: a switch for each bridge and VLAN, and one router with no way out.

workstation, Proxmox, mirror, proxy, jump host, internet
    `-- office bridge -- router -- the stack's bridge and VLAN -- helpers, nodes, clients
"""

import ipaddress
import itertools
import threading

from .. import netns
from ..tools import find
from .dns import DnsServer

BRIDGE = "br0"
OFFICE = ipaddress.ip_network("192.0.2.0/24")
OFFICE_GATEWAY = str(OFFICE[1])


class Network:
    def __init__(self, stack, directory, *, router_dhcp=False):
        self.subnet = stack.network
        self.gateway = stack.gateway
        self.mtu = stack.mtu
        self.is_nat = bool(stack.get("libvirt"))  # the lab network is then libvirt's to make
        self.addresses = {}
        self.nas = directory / "nas"  # NFS exports, as ADDRESS/PATH
        self.nas.mkdir(parents=True, exist_ok=True)
        self._prefix = netns.unique_prefix()
        self._serials = itertools.count(1)
        self._office_addresses = (str(OFFICE[n]) for n in itertools.count(10))
        self._switches = {}
        self._lock = threading.Lock()
        try:
            self.lab_switch = self.switch(stack.bridge, stack.get("proxmox.vlan"))
            self.router = self._make_router(stack.get("dns.forwarders", []))
            options = self._dhcp_options() if router_dhcp else []
            self.dns = DnsServer(self.router, directory / "router-dns", options=options)
        except BaseException:
            netns.remove_all(self._prefix)
            raise

    def namespace(self, label):
        """An empty namespace that goes when the network does."""
        return netns.Namespace(f"{self._prefix}{label}{next(self._serials)}")

    def switch(self, bridge, vlan=None):
        """The namespace whose `BRIDGE` carries this Proxmox bridge and VLAN on all hosts."""
        key = (bridge, int(vlan or 0))
        with self._lock:
            if key not in self._switches:
                switch = self._switches[key] = self.namespace("switch")
                switch.ip("link", "add", BRIDGE, "up", "type", "bridge")
                switch.ip("link", "set", BRIDGE, "mtu", self.mtu)
            return self._switches[key]

    def host(self, label, address=None, *, name=None, resolver=OFFICE_GATEWAY):
        """A machine on the lab network if its address belongs there, else in the office."""
        address = address or next(self._office_addresses)
        host = self.namespace(label)
        if self._is_on_lab_network(address):
            host.plug_into(self.lab_switch, BRIDGE, mtu=self.mtu)
            prefix_length, gateway = self.subnet.prefixlen, self.gateway
        else:
            host.plug_into(self.router, "office")
            self.router.ip("route", "add", address, "dev", "office")
            prefix_length, gateway = 32, OFFICE_GATEWAY
        host.ip("address", "add", f"{address}/{prefix_length}", "dev", "eth0")
        host.ip("link", "set", "eth0", "up")
        host.ip("route", "add", "default", "via", gateway, "dev", "eth0", "onlink")
        host.override_etc("resolv.conf", f"nameserver {resolver}\n")
        host.override_etc("hosts", "127.0.0.1 localhost\n")
        if name:
            self.name(name, address)
        return host

    def named_host(self, label, name):
        """A machine that answers to `name`, which a stack file may also give as an address."""
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return self.host(label, name=name)
        return self.host(label, name)

    def name(self, name, address):
        if self.addresses.get(name) != address:
            self.addresses[name] = address
            self.dns.add_host(name, address)

    def resolve(self, name):
        """For servers that run as threads of the test, where /etc/resolv.conf is not the lab's."""
        if name in self.addresses:
            return self.addresses[name]
        try:
            return str(ipaddress.ip_address(name))
        except ValueError:
            raise OSError(f"unable to resolve host address '{name}'") from None

    def block_from_lab(self, address):
        """Have the router drop what the lab network sends to `address`."""
        rules = f"""table ip firewall {{
            chain forward {{
                type filter hook forward priority 0
                iifname lab ip daddr {address} drop
            }}
        }}"""
        self.router.run(find("nft"), "-f", "-", input=rules)

    def close(self):
        self.dns.close()
        netns.remove_all(self._prefix)

    def _make_router(self, forwarders):
        router = self.namespace("router")
        router.run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")
        # A bridge with no address of its own changes it as ports come and go.
        router.ip("link", "add", "office", "up", "address", "02:00:00:00:00:01", "type", "bridge")
        router.ip("address", "add", OFFICE_GATEWAY, "dev", "office")
        if not self.is_nat:
            router.plug_into(self.lab_switch, BRIDGE, interface="lab", mtu=self.mtu)
            router.ip("address", "add", f"{self.gateway}/{self.subnet.prefixlen}", "dev", "lab")
            router.ip("link", "set", "lab", "up")
        for address in set(forwarders) - {self.gateway}:
            router.ip("address", "add", address, "dev", "lo")
        return router

    def _dhcp_options(self):
        pool = f"{self.subnet[-6]},{self.subnet[-3]},1h"
        return [f"dhcp-range={pool}", "dhcp-authoritative", "no-ping"]

    def _is_on_lab_network(self, address):
        return ipaddress.ip_address(address) in self.subnet
