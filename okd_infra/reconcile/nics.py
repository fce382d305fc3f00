"""Configures the nodes' additional NICs, over SSH and without a reboot."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from okd_infra.errors import UserError
from okd_infra.reconcile.status_line import say
from okd_infra.remote import ssh

_FOLDER = "/etc/NetworkManager/system-connections"
_UP_SECONDS = 60


def write_profiles(shell: ssh.Shell, nodes: Mapping[str, Any]) -> None:
    for name, node in nodes.items():
        with suppress(ssh.Unreachable):  # its VM is off, or does not exist yet
            _write(shell, ssh.Peer(name, node["ip"]), node["files"])


def bring_up(shell: ssh.Shell, nodes: Mapping[str, Any]) -> None:
    for name, node in nodes.items():
        peer = ssh.Peer(name, node["ip"])
        _write(shell, peer, node["files"])
        for connection, nic in zip(node["files"], node["cards"], strict=True):  # cards are NICs
            _activate(shell, peer, connection, nic)


def _write(shell: ssh.Shell, node: ssh.Peer, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        target = f"{_FOLDER}/{name}.nmconnection"
        shell.run(
            ["sudo", "install", "-D", "-m", "600", "/dev/stdin", target], node=node, stdin=text
        )
    shell.run(["sudo", "nmcli", "connection", "reload"], node=node)


def _activate(shell: ssh.Shell, node: ssh.Peer, connection: str, nic: Mapping[str, Any]) -> None:
    """Activates a NIC's profile. A correct NIC is left alone, because storage may be using it."""
    deadline, is_activated = time.monotonic() + _UP_SECONDS, False
    while True:
        links = json.loads(shell.run(["ip", "-json", "address"], node=node))
        link = next((each for each in links if each.get("address") == nic["mac"]), None)
        if not link:
            say(f"note: {node.name} gets its NIC {nic['mac']} when you run okd-infra restart")
            return
        has = [f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a["family"] == "inet"]
        if (has, link["mtu"]) == (nic["addresses"], nic["mtu"]):
            return
        if not is_activated:
            shell.run(["sudo", "nmcli", "connection", "up", connection], node=node)
            is_activated = True
        if time.monotonic() > deadline:
            raise UserError(
                f"{link['ifname']} of {node.name} has {has} and MTU {link['mtu']}, not as planned\n"
                f"  see okd-infra ssh {node.name} -- nmcli device"
            )
        time.sleep(1)
