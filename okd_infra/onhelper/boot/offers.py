"""Manages the boot files on the web server.

An offer is a link, named after a node's MAC, to the iPXE script that installs that node. A node
without an offer cannot install itself from the network.
"""

from __future__ import annotations

import gzip
import os
import shutil
import socket
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .. import paths
from ..host import state
from ..host.system import delete, relabel, run
from ..protocol import Lab, Node, planned
from . import once

OFFERS = paths.WEB / "offers"
IGNITION = paths.WEB / "ignition"
BOOTSTRAP_IGNITION = IGNITION / "bootstrap.ign"
COREOS = paths.WEB / "coreos"
AGENT = paths.WEB / "agent"
_LEASE_FILES = (Path("/var/lib/misc/dnsmasq.leases"), Path("/var/lib/dnsmasq/dnsmasq.leases"))


def publish(source: Path, target: Path) -> None:
    """Serves a file. Uses a hard link where the file system allows that, to save space."""
    if target.exists() and target.samefile(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    delete(partial)
    try:
        os.link(source, partial)
    except OSError:
        shutil.copyfile(source, partial)
    partial.chmod(0o644)
    partial.replace(target)
    relabel(target)


def installable(lab: Lab, joined: Collection[str], *, is_bootstrapped: bool) -> list[Node]:
    """The nodes that may still install themselves."""
    candidates = planned(lab) if is_bootstrapped else lab["nodes"]
    return [node for node in candidates if node["name"] not in joined]


def offer(node: Node, script: Path) -> None:
    if "existing" in node:
        once.permit(node)
    link = link_for(node)
    OFFERS.mkdir(parents=True, exist_ok=True)
    delete(link)
    link.symlink_to(script)


def link_for(node: Node) -> Path:
    return OFFERS / f"{node['mac'].replace(':', '-')}.ipxe"


def node_script(node: Node) -> Path:
    return paths.WEB / "nodes" / f"{node['name']}.ipxe"


def withdraw_all_but(nodes: Iterable[Node]) -> None:
    delete(*set(OFFERS.glob("*.ipxe")) - set(map(link_for, nodes)))


def leases() -> dict[str, str]:
    """The MAC that holds each leased address."""
    lines = [line for file in _LEASE_FILES if file.exists() for line in _lease_lines(file)]
    return {words[2]: words[1] for words in lines}


def free_addresses(nodes: list[Node]) -> None:
    """Deletes the leases that other MACs hold on these nodes' addresses. Leases never expire."""
    wanted = {node["ip"]: node["mac"] for node in nodes}
    if all(wanted.get(address, mac) == mac for address, mac in leases().items()):
        return
    run("systemctl", "stop", "dnsmasq")
    try:
        for file in filter(Path.exists, _LEASE_FILES):
            kept = [words for words in _lease_lines(file) if wanted.get(words[2]) == words[1]]
            file.write_text("".join(f"{' '.join(words)}\n" for words in kept))
    finally:
        run("systemctl", "start", "dnsmasq")


def _lease_lines(file: Path) -> list[list[str]]:
    return [words for line in file.read_text().splitlines() if len(words := line.split()) > 2]


def fetches() -> dict[str, set[str]]:
    """The paths that each address has been served."""
    served: dict[str, set[str]] = {}
    for log in paths.WEB_LOG.parent.glob(f"{paths.WEB_LOG.name}*"):
        with gzip.open(log) if log.suffix == ".gz" else log.open("rb") as lines:
            for line in lines:
                words = line.decode(errors="replace").split()
                if words[1:2] in (["200"], ["206"]):
                    served.setdefault(words[0], set()).update(words[2:3])
    return served


def answering(addresses: Iterable[str]) -> set[str]:
    """The addresses that have an SSH server, as a node does once CoreOS has booted."""

    def answers(address: str) -> str | None:
        with suppress(OSError), socket.create_connection((address, 22), timeout=0.5):
            return address
        return None

    with ThreadPoolExecutor(64) as pool:
        return set(filter(None, pool.map(answers, addresses)))


def has_begun() -> bool:
    """Whether any node may have fetched the certificates that the installer created."""
    saved = state.load()
    if saved.has_begun or not saved.node_addresses:
        return saved.has_begun
    served, addresses = fetches(), saved.node_addresses.values()
    fetched = [path for address in addresses for path in served.get(address, ())]
    if any(path.startswith(("/ignition/", "/agent/")) for path in fetched) or answering(addresses):
        with state.changing() as saved:
            saved.has_begun = True
    return saved.has_begun
