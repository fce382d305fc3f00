"""etcd's members, as etcdctl on a control-plane node sees them."""

import json
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from okd_infra.errors import UserError
from okd_infra.remote import containers
from okd_infra.remote.ssh import Host, Shell

NAMESPACE = "openshift-etcd"
DATA = "/var/lib/etcd"


@dataclass(frozen=True)
class Member:
    id: int
    address: str
    is_voter: bool
    is_healthy: bool
    has_started: bool = True  # if so, its machine once held etcd data


class Unavailable(UserError):
    """No member that is part of a quorum has answered. A quorum may still exist."""


class QuorumLost(Unavailable):
    """A majority is known to be down. Only this error advises a restore."""


class _Down(UserError):
    """The node answers over SSH, and its member is not part of a quorum."""


class Etcd:
    def __init__(self, shell: Shell, nodes: Sequence[Host], off: Collection[str] = ()) -> None:
        """Reads the members from the first node that is part of a quorum.

        `nodes` is the whole control plane. Those named in `off` are known to run no member.
        """
        self._shell, down, reasons = shell, set(off), dict.fromkeys(off, "it is off or blank")
        for node in (node for node in nodes if node.name not in off):
            self._node = node
            try:
                self.members = self._members()
                return
            except UserError as error:
                reasons[node.name] = str(error).splitlines()[0]
                if isinstance(error, _Down):
                    down.add(node.name)
        raise _no_answer([node.name for node in nodes], down, reasons)

    def remove(self, member: Member) -> None:
        self._shell.run([*self._etcdctl, "member", "remove", f"{member.id:x}"], node=self._node)

    def _members(self) -> list[Member]:
        # After a restore, the pod has no container named etcdctl. The etcd container works too.
        if not (found := containers.running(self._shell, self._node, "etcd", NAMESPACE)):
            raise _Down("it runs no etcd")
        self._etcdctl = _etcdctl_in(found[0])
        healths = self._query_endpoints("health", "--cluster")
        if not (healthy := {_host(each["endpoint"]) for each in healths if each["health"]}):
            if self._has_no_leader():
                raise _Down("its member has no leader")
            raise UserError("etcdctl finds no healthy member")
        listed = self._shell.run([*self._etcdctl, "member", "list", "-w", "json"], node=self._node)
        return [
            Member(
                entry["ID"],
                address,
                is_voter=not entry.get("isLearner"),
                is_healthy=address in healthy,
                has_started=bool(entry.get("name")),
            )
            for entry in json.loads(listed)["members"]
            if (address := _host(entry["peerURLs"][0]))
        ]

    def _has_no_leader(self) -> bool:
        """Checks the leader. A failed health check may also mean a full database or bad TLS."""
        return any(
            _host(each["Endpoint"]) == str(self._node.ip) and not each["Status"].get("leader")
            for each in self._query_endpoints("status")
        )

    def _query_endpoints(self, *arguments: str) -> list[Any]:
        return _run_endpoint(self._shell, self._node, self._etcdctl, *arguments)


def reach(shell: Shell, nodes: Sequence[Host], seconds: float, off: Collection[str] = ()) -> Etcd:
    """Like `Etcd`, but waits for a member that is starting, or for an election."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return Etcd(shell, nodes, off)
        except Unavailable:
            if time.monotonic() > deadline:
                raise
        time.sleep(1)


def why_no_api(shell: Shell, nodes: Sequence[Host], off: Collection[str]) -> UserError:
    """Returns the error for an API that does not answer, including the state of etcd."""
    try:
        Etcd(shell, nodes, off)
    except Unavailable as error:
        return type(error)(f"the cluster's API does not answer, and {error}")
    return UserError(
        "the cluster's API does not answer, but etcd has its quorum\n"
        "  check the load balancer and the API servers; okd-infra gather collects their logs"
    )


def has_data(shell: Shell, node: Host) -> bool:
    """Whether the node's disk holds a member's data. Raises if the node does not answer."""
    words = ["sudo", "find", "/var/lib", "-maxdepth", "2", "-path", "*/etcd/member"]
    return bool(shell.run(words, node=node).strip())


def highest_revision(shell: Shell, nodes: Sequence[Host]) -> int | None:
    """Returns the highest revision among the members that answer. This needs no quorum."""
    revisions = (
        each["Status"]["header"]["revision"]
        for node in nodes
        for container in containers.running(shell, node, "etcd", NAMESPACE)
        for each in _run_endpoint(shell, node, _etcdctl_in(container), "status")
    )
    return max(revisions, default=None)


def without_member(members: Collection[Member], nodes: Sequence[Host]) -> list[str]:
    """Names the nodes that have no healthy voting etcd member."""
    healthy = {member.address for member in members if member.is_voter and member.is_healthy}
    return [node.name for node in nodes if str(node.ip) not in healthy]


def risk_of_losing(members: Collection[Member], nodes: Sequence[Host], node: Host) -> str | None:
    """Says why removing a node would endanger the quorum: it is healthy, and another is not."""
    down = without_member(members, nodes)
    if down and node.name not in down:
        return f"etcd is not healthy on {', '.join(down)}, so it could lose its quorum"
    return None


def _etcdctl_in(container: str) -> list[str]:
    return ["sudo", "crictl", "exec", container, "etcdctl"]


def _run_endpoint(shell: Shell, node: Host, etcdctl: Sequence[str], *arguments: str) -> list[Any]:
    """Runs `etcdctl endpoint`. It fails if a member is unhealthy, but still prints results."""
    with tempfile.TemporaryFile() as printed:
        with suppress(UserError):
            shell.run([*etcdctl, "endpoint", *arguments, "-w", "json"], node=node, into=printed)
        printed.seek(0)
        return list(json.loads(printed.read().strip() or "[]") or ())


def _no_answer(names: Sequence[str], down: set[str], reasons: dict[str, str]) -> Unavailable:
    details = "".join(f"\n  {name}: {reasons[name]}" for name in sorted(names))
    if 2 * len(set(names) - down) > len(names):
        return Unavailable(f"etcd could not be asked:{details}\n  fix that, and try again")
    return QuorumLost(
        f"etcd has lost its quorum:{details}\n"
        "  if nodes are only stopped, run okd-infra start, and give them some minutes\n"
        "  if most of them are gone for good, run okd-infra restore BACKUP"
    )


def _host(url: str) -> str | None:
    return urlsplit(url).hostname
