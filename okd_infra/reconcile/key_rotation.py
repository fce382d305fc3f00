"""Puts a new sshPrivateKey in place: it is added, then proved, and then the old one is removed.

`authorize` comes first in an update, for each helper, since all later steps log in with the new
key. `rotate` is a task of CONVERGE, when every node is there. Both can run twice.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

from okd_infra.config.keys import public_half
from okd_infra.errors import UserError, set_command
from okd_infra.onhelper import authorized_keys, protocol
from okd_infra.plan import Machine
from okd_infra.remote import ssh
from okd_infra.remote.access import Access

# Holds the key of a 0.2.0 install, if that stack has had another since.
INSTALL_KEY = "OKD_INFRA_INSTALL_KEY"
_ON_HELPER, _ON_NODE = ".ssh/authorized_keys", ".ssh/authorized_keys.d/ignition"
_MOST_EARLIER_KEYS = 3  # sshd lets a client try six


class PublicKeys(TypedDict):
    current: str
    former: list[str]  # must open no machine any more


def authorize(access: Access, helper: Machine, remembered: Sequence[str]) -> list[str]:
    """Lets today's key in to the helper, by logging in with an earlier one if that is needed.

    Returns the private keys to remember, today's first. A machine may want an old one until the
    rotation has ended.
    """
    key = access.private_key
    known = [*remembered, *filter(None, [os.environ.get(INSTALL_KEY)])]
    earlier = [other for other in dict.fromkeys(known) if other != key][:_MOST_EARLIER_KEYS]
    if earlier and not _logs_in(access, helper):
        current, former = public_half(key), [public_half(other) for other in earlier]
        with replace(access, earlier_keys=tuple(earlier)).shell(helper) as shell:
            _edit(shell, None, lambda text: authorized_keys.with_key(text, current, former))
        with access.shell(helper) as shell:
            shell.run(["true"])
        _say(f"{helper.name} takes the new key")
    return [key, *earlier]


def rotate(access: Access, lab: protocol.Lab, keys: PublicKeys) -> None:
    """Takes the former keys off the nodes and then off the helpers."""
    with_new_key_alone = replace(access, earlier_keys=())
    with with_new_key_alone.shell() as shell:
        _rotate_members(shell, lab, keys, access.plan.settings.cluster.drain_timeout)
        for node in (node for node in lab["nodes"] if node["role"] == "bootstrap"):
            with access.shell() as either:
                _rotate_bootstrap(shell, either, ssh.Peer(node["name"], node["ip"]), keys)
    for helper in access.plan.helpers:
        with with_new_key_alone.shell(helper) as shell:
            _edit(shell, None, lambda text: authorized_keys.without_keys(text, keys["former"]))
    _say("no machine takes the old key any more")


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
    """A pool updates one node at a time, so each node's change renews the time."""
    waiting, deadline = list(nodes), time.monotonic() + timeout
    _say(f"waiting for the nodes to {act}")
    while left := [node for node in waiting if not is_done(node)]:
        if left != waiting:
            _say(f"waiting for {len(left)} of {len(nodes)} nodes to {act}")
            waiting, deadline = left, time.monotonic() + timeout
        if time.monotonic() > deadline:
            raise UserError(
                f"{', '.join(node.name for node in left)} did not {act} in {timeout} s\n"
                "  start a node that is off, and see the machine config pools in okd-infra status; "
                "pulumi up goes on from here"
            )
        time.sleep(1)


def _rotate_bootstrap(new: ssh.Shell, either: ssh.Shell, node: ssh.Peer, keys: PublicKeys) -> None:
    """No operator looks after this node."""
    key, former = keys["current"], keys["former"]
    if not either.reaches(node):
        raise UserError(
            f"{node.name} does not answer, so it would keep the old key\n"
            f"  retire it: {set_command('bootstrap')} false && pulumi up"
        )
    _edit(either, node, lambda text: authorized_keys.with_key(text, key, former))
    _edit(new, node, lambda text: authorized_keys.without_keys(text, former))


def _logs_in(access: Access, helper: Machine) -> bool:
    """Raises if the helper cannot be reached at all."""
    with access.shell(helper) as shell:
        try:
            shell.run(["true"])
        except ssh.LoginDenied:
            return False
    return True


def _edit(shell: ssh.Shell, node: ssh.Peer | None, change: Callable[[str], str]) -> None:
    """All or nothing, even if the power fails: half a file would lock us out."""
    path = shell.run(["realpath", _ON_NODE if node else _ON_HELPER], node=node).strip()
    before, draft = shell.run(["cat", path], node=node), f"{path}.okd-infra"
    if (text := change(before)) != before:
        shell.run(["install", "-m", "600", "/dev/stdin", draft], node=node, stdin=text)
        shell.run(["sync", draft], node=node)
        shell.run(["mv", draft, path], node=node)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
