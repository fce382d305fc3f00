"""Gives running nodes other DNS and time servers than those that they were installed with.

That takes a reboot. A pod copies its node's resolv.conf when it starts, and so CoreDNS and every
pod on the host's network would keep the old servers.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from .. import machine_configs
from ..cluster import kube
from ..protocol import NodeServers
from .parts import Edit, Part
from .pools import Trace

_TIME_SERVER = re.compile(r"^server (\d+\.\d+\.\d+\.\d+) iburst\n", re.MULTILINE)


class Servers(Part):
    """The DNS and time servers. No items are tracked, because each MachineConfig is all ours."""

    _wanted: NodeServers

    def items(self) -> set[str]:
        return set()

    def installed(self, install_config: Any) -> set[str]:
        return set()

    def edit(self, gone: Collection[str]) -> Edit:
        time = [(config, self._live(config)) for config in self._wanted["time"]]
        dns = [(config, self._live(config)) for config in self._wanted["dns"]]
        outdated = [pair for pair in time if _differs(*pair) and self._is_ours(*pair)]
        # The time servers of the install also show a helper that an earlier release has added.
        if outdated or self._wanted["have_changed"] or any(live for _, live in dns):
            outdated += [pair for pair in dns if _differs(*pair)]
        edit = Edit(disruption="reboot")
        for config, live in outdated:
            fault = "names other servers" if live else "is missing"
            edit.lines.append(f"MachineConfig {config['metadata']['name']} {fault}")
            create = partial(self._api.call, "POST", kube.MACHINE_CONFIGS, config)
            change = {"spec": config["spec"]}
            edit.writes.append(self._patch(_path(config), live, change) if live else create)
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        for path, text in _texts(self._wanted["dns"][0]).items():
            yield Trace(path, text, True)

    def warnings(self, gone: Collection[str]) -> Iterator[str]:
        for config in self._wanted["time"] if self._wanted["have_changed"] else ():
            if not self._is_ours(config, self._live(config)):
                yield (
                    f"someone has changed or deleted the MachineConfig {config['metadata']['name']}"
                    ", so its nodes keep their time servers; name the helpers there yourself"
                )

    def _live(self, config: Any) -> Any:
        return self._api.find(_path(config))

    def _is_ours(self, time_config: Any, live: Any) -> bool:
        """Whether we wrote it, for one helper or two. OpenShift's manual uses the same name."""
        [(path, ours)], found = _texts(time_config).items(), _texts(live)
        if found.keys() != {path}:
            return False
        if _TIME_SERVER.sub("", found[path]) != _TIME_SERVER.sub("", ours):
            return False
        servers, network = _TIME_SERVER.findall(found[path]), self._wanted["network"]
        return servers[:1] == _TIME_SERVER.findall(ours)[:1] and all(
            ipaddress.ip_address(server) in ipaddress.ip_network(network) for server in servers
        )


def _path(config: Any) -> str:
    return f"{kube.MACHINE_CONFIGS}/{config['metadata']['name']}"


def _texts(config: Any) -> dict[str, str]:
    return machine_configs.file_texts((config or {}).get("spec"))


def _differs(config: Any, live: Any) -> bool:
    return _texts(config) != _texts(live)
