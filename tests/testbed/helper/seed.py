"""The NoCloud data that Proxmox makes from a VM's settings.

Rules: qemu-server, src/PVE/QemuServer/Cloudinit.pm.
"""

import hashlib
import ipaddress
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Seed:
    hostname: str
    mac: str | None  # None finds the card by its name
    address: str | None  # with prefix length, or "dhcp"
    gateway: str | None
    nameservers: list[str]
    search_domains: list[str]
    user: str | None
    ssh_keys: list[str]
    upgrade: bool

    def write(self, directory):
        user_data = "#cloud-config\n" + yaml.safe_dump(self._user_data())
        network_config = yaml.safe_dump(self._network_config())
        # Any edit makes a new instance, for which cloud-init makes new host keys.
        instance_id = hashlib.sha1((user_data + network_config).encode()).hexdigest()
        directory.mkdir(exist_ok=True)
        (directory / "user-data").write_text(user_data)
        (directory / "network-config").write_text(network_config)
        (directory / "meta-data").write_text(f"instance-id: {instance_id}\n")
        (directory / "vendor-data").write_text("")

    def _user_data(self):
        short_name, dot, _domain = self.hostname.partition(".")
        data = {
            "hostname": short_name,
            "fqdn": self.hostname if dot else ".".join([short_name, *self.search_domains[:1]]),
            "manage_etc_hosts": True,
            "user": self.user,
            "ssh_authorized_keys": self.ssh_keys,
            "chpasswd": {"expire": False},
            "users": ["default"],
            "package_upgrade": self.upgrade,
        }
        return {key: value for key, value in data.items() if value}

    def _network_config(self):
        entries = [
            {"type": "nameserver", "address": self.nameservers, "search": self.search_domains}
        ]
        if self.address:
            card = {"type": "physical", "name": "eth0"}
            if self.mac:
                card["mac_address"] = self.mac.lower()
            entries.insert(0, {**card, "subnets": [self._subnet()]})
        return {"version": 1, "config": entries}

    def _subnet(self):
        if self.address == "dhcp":
            return {"type": "dhcp4"}
        interface = ipaddress.ip_interface(self.address)
        subnet = {"type": "static", "address": str(interface.ip), "netmask": str(interface.netmask)}
        return {**subnet, "gateway": self.gateway} if self.gateway else subnet
