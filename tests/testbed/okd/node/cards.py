"""A node's further network cards, as NetworkManager's key files set them. They carry no traffic."""

import configparser
import ipaddress
import json

PROFILES = "etc/NetworkManager/system-connections"


class Cards:
    def __init__(self, guest):
        self._guest, self._folder, self._links = guest, guest.root / PROFILES, {}
        self._find_cards()

    def _find_cards(self):
        """At boot and after a hotplug, a new card gets the profile that has its MAC."""
        macs, known = self._guest.hardware.further_macs, self._links
        self._links = {
            mac: {"ifname": f"enp6s{19 + number}", "address": mac, "mtu": 1500, "addr_info": []}
            for number, mac in enumerate(macs)
        }
        for file in self._folder.glob("*.nmconnection"):
            self.raise_up(file.stem)
        self._links |= {mac: link for mac, link in known.items() if mac in macs}

    def as_json(self):
        self._find_cards()
        return json.dumps(list(self._links.values())).encode()

    def raise_up(self, name):
        profile = configparser.ConfigParser()
        profile.read(self._folder / f"{name}.nmconnection")
        if link := self._links.get(profile["ethernet"]["mac-address"].lower()):
            given = map(ipaddress.ip_interface, filter(None, [profile["ipv4"].get("address1")]))
            link["mtu"] = profile["ethernet"].getint("mtu")
            link["addr_info"] = [
                {"family": "inet", "local": str(each.ip), "prefixlen": each.network.prefixlen}
                for each in given
            ]
        return b"Connection successfully activated\n"
