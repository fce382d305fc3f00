"""The rehearsal's control-plane nodes with their files and scripts, but no etcd and no SSH."""

import io
import json
from subprocess import CompletedProcess
from types import SimpleNamespace

from okd_infra.errors import UserError
from okd_infra.remote.ssh import Peer, Unreachable
from tests.testbed.okd.cluster import etcd
from tests.testbed.okd.node.commands import Commands, Refused
from tests.testbed.okd.node.record import Record

NODES = [Peer(f"m{number}", f"10.0.0.{number}") for number in (1, 2, 3)]


class Nodes:
    """A `Shell` to three members, and the `Cluster` and `Etcd` that their commands ask.

    A member runs while its manifest exists. Nodes named in `unreachable` do not answer.
    """

    def __init__(self, directory, release=(4, 22)):
        self.release, self.etcd = release, self
        self.unreachable, self.freed_vips, self.guests, self._commands = set(), set(), {}, {}
        self.has_alarm, self.revision = False, 1
        for node in NODES:
            guest = self.guests[node.name] = SimpleNamespace(
                hostname=node.name,
                root=directory / node.name,
                record=Record(directory / "console"),
                hardware=SimpleNamespace(further_macs=()),
                addressing=SimpleNamespace(address=node.ip),
            )
            commands = self._commands[node.name] = Commands(guest)
            commands.cluster, commands.role = self, "master"
            etcd.install_pods(guest, release, has_vips=True)
            (guest.root / etcd.DATA / "member").mkdir()

    def files(self, node, folder):
        return sorted(file.name for file in (self.guests[node.name].root / folder).iterdir())

    def run(self, words, *, node, stdin="", source=None, into=None, tolerates=0):
        if node.name in self.unreachable:
            raise Unreachable(f"no SSH to {node.name}")
        try:
            output = self._commands[node.name].run(
                list(words), source or io.BytesIO(stdin.encode())
            )
        except Refused as refusal:
            output = refusal.output
            if refusal.status != tolerates:
                raise UserError(f"{output.decode()}{refusal}") from None
        finally:
            if into:
                into.write(output)
        return output.decode()

    def release_vip(self, guest, address):
        self.freed_vips.add((guest.hostname, address))

    def tend(self, guests):
        pass

    def runs(self, address):
        [guest] = [each for each in self.guests.values() if each.addressing.address == address]
        return etcd.manifest(guest, "etcd").exists()

    def etcdctl(self, *words):
        """Answers as etcd 3.5 does, to which a member with an alarm is unhealthy."""
        urls = {node.ip: f"https://{node.ip}:2379" for node in NODES if self.runs(node.ip)}
        has_leader = len(urls) > 1
        is_healthy = has_leader and not self.has_alarm
        match words[:2]:
            case ("endpoint", "health"):
                answer = [{"endpoint": url, "health": is_healthy} for url in urls.values()]
            case ("endpoint", "status"):
                status = {"header": {"revision": self.revision}}
                status |= {"leader": 1} if has_leader else {}
                answer = [{"Endpoint": url, "Status": status} for url in urls.values()]
            case ("member", "list"):
                peers = [(node.name, f"https://{node.ip}:2380") for node in NODES]
                answer = {"members": [{"ID": 1, "name": n, "peerURLs": [url]} for n, url in peers]}
        has_failed = words[0] == "endpoint" and not (is_healthy and len(urls) == len(NODES))
        return CompletedProcess(words, has_failed, json.dumps(answer).encode(), b"")
