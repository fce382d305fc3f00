"""Configures the nodes' additional NICs, over SSH and without a reboot."""

import json
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from okd_infra.errors import UserError
from okd_infra.remote import ssh

_FOLDER = "/etc/NetworkManager/system-connections"
_UP_SECONDS = 60


def write_profiles(shell: ssh.Shell, nodes: Mapping[str, Any]) -> None:
    for name, node in nodes.items():
        with suppress(ssh.Unreachable):  # its VM is off, or still to be made
            _write(shell, ssh.Peer(name, node["ip"]), node["files"])


def bring_up(shell: ssh.Shell, nodes: Mapping[str, Any]) -> None:
    for name, node in nodes.items():
        peer = ssh.Peer(name, node["ip"])
        _write(shell, peer, node["files"])
        for connection, nic in zip(node["files"], node["cards"], strict=True):
            _activate(shell, peer, connection, nic)


def _write(shell: ssh.Shell, node: ssh.Peer, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        target = f"{_FOLDER}/{name}.nmconnection"
        shell.run(
            ["sudo", "install", "-D", "-m", "600", "/dev/stdin", target], node=node, stdin=text
        )
    shell.run(["sudo", "nmcli", "connection", "reload"], node=node)


def _activate(shell: ssh.Shell, node: ssh.Peer, connection: str, nic: Mapping[str, Any]) -> None:
    """A NIC that is as it should be is left alone: storage may be running over it."""
    deadline, is_activated = time.monotonic() + _UP_SECONDS, False
    while True:
        links = json.loads(shell.run(["ip", "-json", "address"], node=node))
        link = next((each for each in links if each.get("address") == nic["mac"]), None)
        if not link:
            print(
                f"note: {node.name} gets its NIC {nic['mac']} when you run okd-infra restart",
                file=sys.stderr,
            )
            return
        has = [f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a["family"] == "inet"]
        if (has, link["mtu"]) == (nic["addresses"], nic["mtu"]):
            return
        if not is_activated:
            is_activated = bool(
                shell.run(["sudo", "nmcli", "connection", "up", connection], node=node)
            )
        if time.monotonic() > deadline:
            raise UserError(
                f"{link['ifname']} of {node.name} has {has} and MTU {link['mtu']}, not as planned\n"
                f"  see okd-infra ssh {node.name} -- nmcli device"
            )
        time.sleep(1)
