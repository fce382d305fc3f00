"""A stack file, read without the product's code so that the lab shares none of its mistakes."""

import copy
import ipaddress
from pathlib import Path

import yaml

PREFIX = "okd-infra:"


class StackFile:
    """Settings by dotted key, such as `proxmox.endpoint`."""

    def __init__(self, source):
        """`source` is a path, a parsed stack file, or its settings with or without the prefix."""
        document = source if isinstance(source, dict) else yaml.safe_load(Path(source).read_text())
        document = copy.deepcopy(document if "config" in document else {"config": document})
        self.settings = {
            key.removeprefix(PREFIX): value for key, value in document.pop("config").items()
        }
        self._pulumi_keys = document

    def get(self, dotted_key, default=None):
        value = self.settings
        for key in dotted_key.split("."):
            if not isinstance(value, dict) or key not in value:
                return default
            value = value[key]
        return value

    def set(self, dotted_key, value):
        """None removes the setting."""
        *parents, last = dotted_key.split(".")
        section = self.settings
        for key in parents:
            section = section.setdefault(key, {})
        if value is None:
            del section[last]
        else:
            section[last] = value

    def every(self, key):
        """The values of `key` at any depth."""

        def search(value):
            if isinstance(value, dict):
                if key in value:
                    yield value[key]
                value = list(value.values())
            if isinstance(value, list):
                for item in value:
                    yield from search(item)

        return list(search(self.settings))

    @property
    def network(self):
        return ipaddress.ip_network(self.get("network.cidr"))

    @property
    def gateway(self):
        return self.get("network.gateway", str(self.network[1]))

    @property
    def bridge(self):
        return self.get("proxmox.bridge", "vmbr0")

    @property
    def mtu(self):
        return int(self.get("network.mtu", 1500))

    def write(self, path):
        config = {key if ":" in key else PREFIX + key: v for key, v in self.settings.items()}
        path.write_text(yaml.safe_dump({**self._pulumi_keys, "config": config}, sort_keys=False))
