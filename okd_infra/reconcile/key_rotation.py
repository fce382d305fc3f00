"""Rotates sshPrivateKey: adds the new key, tests it, and then removes the old one.

`authorize` runs first in an update, for each helper, because all later steps log in with the new
key. `rotate` and `rotate_bootstrap` are tasks of CONVERGE, when every node has joined. All are
safe to run twice.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

from okd_infra.config.keys import public_half
from okd_infra.errors import UserError, set_command
from okd_infra.findings import Finding
from okd_infra.onhelper import authorized_keys, protocol
from okd_infra.plan import Machine
from okd_infra.reconcile.status_line import say
from okd_infra.remote import ssh
from okd_infra.remote.access import Access

# This variable holds the key that 0.2.0 installed with, if the stack's key has changed since.
INSTALL_KEY = "OKD_INFRA_INSTALL_KEY"
_ON_HELPER, _ON_NODE = ".ssh/authorized_keys", ".ssh/authorized_keys.d/ignition"
_MOST_EARLIER_KEYS = 3  # sshd lets a client try six


class PublicKeys(TypedDict):
    current: str
    former: list[str]  # to be removed from every machine


def authorize(access: Access, helper: Machine, saved_keys: Sequence[str]) -> list[str]:
    """Adds the current key to the helper, and logs in with an earlier key if necessary.

    Returns the private keys to save, the current one first. A machine may need an old key until the
    rotation has ended.
    """
    key = access.private_key
    known = [*saved_keys, *filter(None, [os.environ.get(INSTALL_KEY)])]
    earlier = [other for other in dict.fromkeys(known) if other != key][:_MOST_EARLIER_KEYS]
    if earlier and not _logs_in(access, helper):
        current, former = public_half(key), [public_half(other) for other in earlier]
        with replace(access, earlier_keys=tuple(earlier)).shell(helper) as shell:
            _edit_authorized_keys(
                shell, None, lambda text: authorized_keys.with_key(text, current, former)
            )
        with access.shell(helper) as shell:
            shell.run(["true"])
        say(f"{helper.name} takes the new key")
    return [key, *earlier]


def rotate(access: Access, lab: protocol.Lab, keys: PublicKeys) -> None:
    """Removes the former keys from the cluster's nodes and then from the helpers."""
    with_new_key_alone = replace(access, earlier_keys=())
    with with_new_key_alone.shell() as shell:
        _rotate_members(shell, lab, keys, access.plan.settings.cluster.drain_timeout)
    for helper in access.present_helpers:
        with with_new_key_alone.shell(helper) as shell:
            _remove_keys(shell, None, keys["former"])
    helpers = " and ".join(helper.name for helper in access.present_helpers)
    say(f"removed the old key from the cluster's nodes, and from {helpers}")


def _rotate_members(shell: ssh.Shell, lab: protocol.Lab, keys: PublicKeys, timeout: int) -> None:
    nodes = [ssh.Peer(node["name"], node["ip"]) for node in protocol.planned(lab)]

    def has_dropped_former(node: ssh.Peer) -> bool:
        with suppress(ssh.Unreachable):
            text = shell.run(["cat", _ON_NODE], node=node)
            return not any(authorized_keys.lists(text, key) for key in keys["former"])
        return False

    shell.call(protocol.AUTHORIZE_KEY, protocol.AuthorizeKey(lab=lab, revokes_former=False))
    _await_each(nodes, shell.reaches, "take the new key", timeout)
    shell.call(protocol.AUTHORIZE_KEY, protocol.AuthorizeKey(lab=lab, revokes_former=True))
    _await_each(nodes, has_dropped_former, "drop the old key", timeout)


def _await_each(
    nodes: Sequence[ssh.Peer], is_done: Callable[[ssh.Peer], bool], act: str, timeout: int
) -> None:
    """Waits for all nodes. A pool updates one at a time, so each one restarts the timeout."""
    waiting, deadline = list(nodes), time.monotonic() + timeout
    say(f"waiting for the nodes to {act}")
    while left := [node for node in waiting if not is_done(node)]:
        if left != waiting:
            say(f"waiting for {len(left)} of {len(nodes)} nodes to {act}")
            waiting, deadline = left, time.monotonic() + timeout
        if time.monotonic() > deadline:
            raise UserError(
                f"{', '.join(node.name for node in left)} did not {act} in {timeout} s\n"
                "  start a node that is off, and see the machine config pools in okd-infra status; "
                "pulumi up continues from here"
            )
        time.sleep(1)


def rotate_bootstrap(
    access: Access, lab: protocol.Lab, keys: PublicKeys, warnings: list[Finding]
) -> None:
    """Edits the bootstrap node's keys directly, because no operator manages that node."""
    key, former = keys["current"], keys["former"]
    with access.shell() as with_any_key:
        if not (node := _answering_bootstrap(with_any_key, lab, warnings)):
            return
        _edit_authorized_keys(
            with_any_key, node, lambda text: authorized_keys.with_key(text, key, former)
        )
    with replace(access, earlier_keys=()).shell() as with_new_key:
        _remove_keys(with_new_key, node, former)


def revoke_on_bootstrap(
    shell: ssh.Shell, lab: protocol.Lab, keys: Sequence[str], warnings: list[Finding]
) -> None:
    if keys and (node := _answering_bootstrap(shell, lab, warnings)):
        _remove_keys(shell, node, keys)


def _answering_bootstrap(
    shell: ssh.Shell, lab: protocol.Lab, warnings: list[Finding]
) -> ssh.Peer | None:
    """A silent one is only a warning: the cluster does not need it, and may be in recovery."""
    for node in lab["nodes"]:
        if node["role"] == "bootstrap":
            if shell.reaches(peer := ssh.Peer(node["name"], node["ip"])):
                return peer
            message = (
                f"{peer.name} does not answer, so it may still take an old key; "
                f"retire it: {set_command('bootstrap')} false && pulumi up"
            )
            warnings.append(Finding("nodes", "warning", message))
    return None


def _remove_keys(shell: ssh.Shell, node: ssh.Peer | None, keys: Sequence[str]) -> None:
    _edit_authorized_keys(shell, node, lambda text: authorized_keys.without_keys(text, keys))


def _logs_in(access: Access, helper: Machine) -> bool:
    """Tells whether the helper accepts the current key. Raises if the helper is unreachable."""
    with access.shell(helper) as shell:
        try:
            shell.run(["true"])
        except ssh.LoginDenied:
            return False
    return True


def _edit_authorized_keys(
    shell: ssh.Shell, node: ssh.Peer | None, change: Callable[[str], str]
) -> None:
    """Edits authorized_keys atomically. After a power failure, half a file would lock us out."""
    path = shell.run(["realpath", _ON_NODE if node else _ON_HELPER], node=node).strip()
    before, draft = shell.run(["cat", path], node=node), f"{path}.okd-infra"
    if (text := change(before)) != before:
        shell.run(["install", "-m", "600", "/dev/stdin", draft], node=node, stdin=text)
        shell.run(["sync", draft], node=node)
        shell.run(["mv", draft, path], node=node)
