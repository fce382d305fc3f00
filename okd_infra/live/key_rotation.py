"""Puts a new sshPrivateKey in place: it is added, then proved, and then the old one is removed.

`authorize-key` comes first in an update, for each helper, since all later steps log in with the
new key. `rotate-key` comes last, when every node is there. Both can run twice.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from okd_infra.config.keys import public_half
from okd_infra.errors import UserError, set_command
from okd_infra.live import ssh
from okd_infra.live.last_result import last_result
from okd_infra.onhelper import authorized_keys, protocol

Request = Mapping[str, Any]
# Holds the key of a 0.2.0 install, if that stack has had another since.
INSTALL_KEY = "OKD_INFRA_INSTALL_KEY"
_ON_HELPER, _ON_NODE = ".ssh/authorized_keys", ".ssh/authorized_keys.d/ignition"
_MOST_EARLIER_KEYS = 3  # sshd lets a client try six


def authorize_key(request: Request) -> object:
    """Returns the keys to remember: until the rotation has ended, a machine may want an old one."""
    key = request["private_key"]
    known = [*last_result().get("keys", []), *filter(None, [os.environ.get(INSTALL_KEY)])]
    earlier = [other for other in dict.fromkeys(known) if other != key][:_MOST_EARLIER_KEYS]
    if earlier and not _logs_in(request):
        login, former = ssh.Login(**request["login"]), [public_half(other) for other in earlier]
        with ssh.shell(login, key, request["host_key"], earlier) as shell:
            _edit(
                shell, None, lambda text: authorized_keys.with_key(text, public_half(key), former)
            )
        with ssh.unpacked(request) as shell:
            shell.run(["true"])
        _say(f"{login.name} takes the new key")
    return {"keys": [key, *earlier]}


def rotate_key(request: Request) -> object:
    if not request["former"]:
        return {}
    # A restore brings the old key back, and makes a new attempt.
    done = {key: request[key] for key in ("current", "former", "attempt")}
    if last_result() == done:
        return done
    first_helper = request["helpers"][0]
    with ssh.unpacked(first_helper) as shell:  # with the new key alone
        _rotate_members(shell, request)
        for node in (node for node in request["lab"]["nodes"] if node["role"] == "bootstrap"):
            with ssh.unpacked({**first_helper, "earlier_keys": request["earlier_keys"]}) as either:
                _rotate_bootstrap(shell, either, ssh.Peer(node["name"], node["ip"]), request)
    for helper in request["helpers"]:
        with ssh.unpacked(helper) as shell:
            _edit(shell, None, lambda text: authorized_keys.without_keys(text, request["former"]))
    _say("no machine takes the old key any more")
    return done


def _rotate_members(shell: ssh.Shell, request: Request) -> None:
    lab, timeout = request["lab"], request["timeout"]
    nodes = [ssh.Peer(node["name"], node["ip"]) for node in protocol.planned(lab)]

    def has_dropped_former(node: ssh.Peer) -> bool:
        with suppress(ssh.Unreachable):
            text = shell.run(["cat", _ON_NODE], node=node)
            return not any(authorized_keys.lists(text, key) for key in request["former"])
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


def _rotate_bootstrap(new: ssh.Shell, either: ssh.Shell, node: ssh.Peer, request: Request) -> None:
    """No operator looks after this node."""
    key, former = request["current"], request["former"]
    if not either.reaches(node):
        raise UserError(
            f"{node.name} does not answer, so it would keep the old key\n"
            f"  retire it: {set_command('bootstrap')} false && pulumi up"
        )
    _edit(either, node, lambda text: authorized_keys.with_key(text, key, former))
    _edit(new, node, lambda text: authorized_keys.without_keys(text, former))


def _logs_in(helper: Request) -> bool:
    """Raises if the helper cannot be reached at all."""
    with ssh.unpacked(helper) as shell:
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


STEPS = {"authorize-key": authorize_key, "rotate-key": rotate_key}
