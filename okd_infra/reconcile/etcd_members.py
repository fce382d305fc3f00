"""Lets a blank VM take over the Node name and the etcd member of the machine that it replaces."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from okd_infra.errors import UserError
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import LabRequest
from okd_infra.reconcile.status_line import say
from okd_infra.remote import etcd, ssh
from okd_infra.remote.kubelets import Kubelets

_ELECTION_SECONDS = 30


def remove_replaced(shell: ssh.Shell, node_vms: protocol.NodeVms) -> bool:
    """Deletes the Nodes of replaced machines, and lets the etcd operator add members.

    Returns whether the quorum guard is off. `await_quorum` turns it on again.
    """
    lab = node_vms["lab"]
    membership = shell.call(protocol.MEMBERSHIP, node_vms)
    names = membership["blank"] + membership["joining"]
    members = _peers(protocol.control_plane(lab))
    new = [node for node in members if node.name in names] if len(members) > 1 else []
    if without_member := _without_member(shell, members, new, membership["blank"]):
        shell.call(
            protocol.DISABLE_QUORUM_GUARD, protocol.NodesRequest(lab=lab, nodes=without_member)
        )
    if names and (membership["has_api"] or without_member):
        for name in shell.call(protocol.DELETE_STALE_NODES, node_vms):
            say(f"deleted the Node {name}")
        nodes = [node for node in _peers(lab["nodes"]) if node.name in names]
        Kubelets(shell, lab, nodes, say).mend_registrations(node_vms["vms"])
    return bool(without_member or membership["unguarded_for"])


def _without_member(
    shell: ssh.Shell, nodes: Sequence[ssh.Peer], new: Sequence[ssh.Peer], blank: Collection[str]
) -> list[str]:
    """Lists the new nodes that have no etcd member.

    A VM that is new to the stack can have one: if only its UUID changed, or if it was added by
    hand.
    """
    if not (new := [node for node in new if not _has_data(shell, node)]):
        return []
    asked = sorted(nodes, key=new.__contains__)
    off = [node.name for node in new if node.name in blank]
    return etcd.without_member(etcd.reach(shell, asked, _ELECTION_SECONDS, off).members, new)


def await_quorum(shell: ssh.Shell, lab: protocol.Lab, timeout: int) -> None:
    """Waits until each control-plane node has a healthy member, and turns the quorum guard on.

    It asks etcd itself, because after a restore the cluster's objects describe the old members.
    """
    deadline = time.monotonic() + timeout
    nodes = _peers(protocol.control_plane(lab))
    missing, reported, trouble = [node.name for node in nodes], None, ""
    while missing:
        if time.monotonic() > deadline:
            raise UserError(
                f"etcd has no healthy member on {', '.join(missing)}{trouble}\n"
                "  see okd-infra status; pulumi up waits again"
            )
        # The operator restarts each member in turn, and etcd changes its members only once
        # the others have been connected for 5 s.
        try:
            cluster = etcd.Etcd(shell, sorted(nodes, key=lambda node: node.name in missing))
            missing, trouble = etcd.without_member(cluster.members, nodes), ""
            _remove_lost_members(shell, lab, cluster, [n for n in nodes if n.name in missing])
        except UserError as error:
            trouble = f": {str(error).splitlines()[0].removesuffix(':')}"
        if reported != missing:
            say(f"etcd: {len(nodes) - len(missing)}/{len(nodes)} members")
        reported = missing
        if missing:
            time.sleep(1)
    shell.call(protocol.ENABLE_QUORUM_GUARD, LabRequest(lab=lab))


def _remove_lost_members(
    shell: ssh.Shell, lab: protocol.Lab, cluster: etcd.Etcd, nodes: Sequence[ssh.Peer]
) -> None:
    """Removes the members whose node has an empty disk, the only proof that their data is lost.

    The operator adds no member while another is unhealthy.
    """
    started = {member.address: member for member in cluster.members if member.has_started}
    for node in nodes:
        if node.ip in started and _has_data(shell, node) is False:
            shell.call(
                protocol.DELETE_MEMBER_CERTIFICATES,
                protocol.NodesRequest(lab=lab, nodes=[node.name]),
            )
            cluster.remove(started[node.ip])
            say(f"removed the etcd member of {node.name}")


def _has_data(shell: ssh.Shell, node: ssh.Peer) -> bool | None:
    """Tells whether a node has etcd data. None if the node cannot be asked."""
    with suppress(UserError):
        return etcd.has_data(shell, node)
    return None


def _peers(nodes: Sequence[protocol.Node]) -> list[ssh.Peer]:
    return [ssh.Peer(node["name"], node["ip"]) for node in nodes]
