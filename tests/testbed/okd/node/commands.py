"""What can be run on a node. There is no shell, and the node's / is a folder beside its disks."""

import shlex
import subprocess

from ..cluster import etcd
from . import etcd_scripts, kubelet
from .cards import Cards
from .containers import Containers
from .refusal import Refused, output_of

SCRIPTS = "/usr/local/bin"
REAL = "cat", "find", "ls", "mkdir", "mv", "rm", "sed", "tar"


class Commands:
    """`cluster` and `role` are set once the node is a member."""

    def __init__(self, guest):
        self.cluster = self.role = None
        self._guest, self._cards = guest, Cards(guest)
        for folder in ("home/core", "usr/local/bin", "var/lib/ovn-ic/etc"):
            (guest.root / folder).mkdir(parents=True, exist_ok=True)

    def run(self, words, stdin):
        match words:
            case ["sudo", "-n" | "-E", *rest]:
                return self.run(["sudo", *rest], stdin)
            case ["sudo", "sh", "-c", 'set -a; . /etc/mco/proxy.env; exec "$@"', "sh", *rest]:
                return self.run(["sudo", *rest], stdin)
            case ["true"] | ["sudo", "true"]:
                return b""
            case ["sudo", "systemctl", "poweroff" | "reboot" as verb]:
                self._guest.obey(verb)
                return b""
            case ["cat", "/proc/sys/kernel/random/boot_id"]:
                return f"{self._guest.boot_id}\n".encode()
            case ["grep", "-m1", "^flags", "/proc/cpuinfo"]:
                return output_of(subprocess.run(words, capture_output=True))
            case ["hostname"]:
                return f"{self._guest.hostname}\n".encode()
            case ["sudo", program, *arguments] if program in REAL:
                return self._real(program, arguments, stdin.read() if "-xf" in arguments else b"")
            case ["sudo", "systemctl", "restart", "kubelet"]:
                self._guest.record.restart_kubelet()
                return b""
            case ["sudo", "systemctl", "stop", "kubelet"]:
                self._guest.record.is_kubelet_stopped = True
                return b""
            case ["sudo", "ovs-vsctl", *_, "get", "Open_vSwitch", ".", "external_ids:system-id"]:
                return f'"{kubelet.chassis_id(self._guest)}"\n'.encode()
            case ["sudo", "systemctl", "restart", "--no-block", "ovs-vswitchd", "ovsdb-server"]:
                return b""
            case ["sudo", "install", "-D", "-m", "600", "/dev/stdin", path]:
                self._local(path).parent.mkdir(parents=True, exist_ok=True)
                self._local(path).write_bytes(stdin.read())
                return b""
            case ["sudo", "nmcli", "connection", "reload"]:
                return b""
            case ["sudo", "nmcli", "connection", "up", name]:
                return self._cards.raise_up(name)
            case ["ip", "-json", "address"]:
                return self._cards.as_json()
            case ["sudo", *rest] if self.role == "master":
                return self._on_master(rest)
        raise _unknown(words)

    def _on_master(self, words, environment=None):
        guest, cluster = self._guest, self.cluster
        containers = cluster.etcd and Containers(guest, cluster.etcd)
        if containers and words[0].startswith(SCRIPTS) and not self._local(words[0]).exists():
            raise Refused(f"sudo: {words[0]}: command not found")
        match [words[0].removeprefix(f"{SCRIPTS}/"), *words[1:]]:
            case ["env", setting, *rest]:
                return self._on_master(rest, dict([setting.split("=")]))
            case ["cluster-backup.sh", folder]:
                return etcd_scripts.back_up(guest, cluster, self._local(folder))
            case ["disable-etcd.sh"] if containers:
                return etcd_scripts.disable(guest, containers)
            case ["cluster-restore.sh", folder] if containers:
                return etcd_scripts.restore(
                    guest, cluster.release, containers, self._local(folder), environment or {}
                )
            case ["crictl", "ps", *options, "-q"] if containers:
                return "".join(f"{each}\n" for each in containers.ps(*options[1::2])).encode()
            case ["crictl", "stop", container] if containers:
                containers.stop(container)
                return b""
            case ["crictl", "exec", container, "etcdctl", *rest] if containers:
                if container != f"{etcd.NAMESPACE}.etcd" or container not in containers.ps():
                    raise Refused(f"execing command in container {container}: it has failed")
                return output_of(cluster.etcd.etcdctl(*rest))
            case ["ip", "address", "flush", "to", address]:
                cluster.release_vip(guest, address.removesuffix("/32"))
                return b""
        raise _unknown(words)

    def _real(self, program, arguments, stdin):
        assert not any(".." in word for word in arguments)
        moved = [self._local(word) if word.startswith("/") else word for word in arguments]
        home = self._local("/home/core")
        return output_of(
            subprocess.run([program, *moved], input=stdin, capture_output=True, cwd=home)
        )

    def _local(self, path):
        return self._guest.root / path.lstrip("/")


def _unknown(words):
    return Refused(f"{shlex.join(words)}: not a command of the rehearsal lab's nodes", 127)
