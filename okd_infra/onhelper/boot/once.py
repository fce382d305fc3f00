"""Lets an existing machine be installed only once.

nginx records that the machine was installed, and from then on refuses to serve its boot script.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .. import paths
from ..host import state
from ..host.system import delete, digest, write
from ..protocol import Lab, Node

_PERMITS = paths.HOME / "permits"  # the install that each of nginx's records belongs to


def permit(node: Node) -> None:
    """Allows one install. A replaced helper allows none, as it cannot know what was installed."""
    file, install_id = _PERMITS / node["ip"], _install_id(node)
    if file.exists() and file.read_text() == install_id:
        return
    if state.load().members is None:
        write(paths.TAKEN / node["ip"], b"")
    else:
        permit_again(node["ip"])
    write(file, install_id.encode())


def permit_again(address: str) -> None:
    delete(paths.TAKEN / address)


def was_installed(node: Node) -> bool:
    return "existing" in node and (paths.TAKEN / node["ip"]).exists()


def record_installed(members: Iterable[Node]) -> None:
    """Records these nodes as installed. Forgets machines that left the plan, so they can return."""
    existing = {node["ip"]: node for node in members if "existing" in node}
    delete(*(file for file in _PERMITS.glob("*") if file.name not in existing))
    for address, node in existing.items():
        write(paths.TAKEN / address, b"")
        write(_PERMITS / address, _install_id(node).encode())


def _install_id(node: Node) -> str:
    return digest([node["mac"], node["existing"]])


def awaiting_boot(lab: Lab, joined: Collection[str]) -> list[Node]:
    """The existing machines that the user still has to boot."""
    existing = (node for node in lab["nodes"] if "existing" in node)
    return [node for node in existing if node["name"] not in joined and not was_installed(node)]
