"""Restores etcd on the nodes, by each release's procedure. Every step is safe to run again."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from okd_infra.errors import UserError
from okd_infra.onhelper import snapshots
from okd_infra.remote import containers, etcd
from okd_infra.remote.ssh import Host, Shell

# From this release on, one script stops a member, and the operators do the rest.
SELF_HEALING = (4, 18)
OLD_DATA = "/var/lib/etcd-backup"  # where the restore scripts keep etcd's former data
_UPLOAD = "/home/core/okd-infra-restore"
_MANIFESTS, _STOPPED = "/etc/kubernetes/manifests", "/home/core/assets/manifests-stopped"
_KEEPALIVED = "keepalived.yaml"
_KUBE_PODS = "kube-apiserver", "kube-controller-manager", "kube-scheduler"
_ETCD_CONTAINERS = (
    *("etcd", "etcdctl", "etcd-metrics"),
    *("etcd-readyz", "etcd-rev", "etcd-backup-server"),
)
# From 4.18, the restore pod adds 1.2 times the raft index in this file to the backup's revision.
_REVISION_FILE, _INDEX_KEY = "revision.json", "maxRaftIndex"
_UNKNOWN_REVISION = 10**9  # what that pod adds without the file, and always before 4.18
_RESTORE_POD = (
    "/etc/kubernetes/static-pod-resources/etcd-certs/configmaps/restore-etcd-pod/pod.yaml"
)
_STOP_SECONDS = 600  # an API server finishes its requests before it stops


class EtcdRestore:
    """The steps of one restore. `vips` are the addresses that keepalived holds on the nodes."""

    def __init__(
        self,
        shell: Shell,
        release: tuple[int, int],
        say: Callable[[str], None],
        *,
        has_proxy: bool = False,
        vips: Sequence[str] = (),
    ) -> None:
        self._shell, self._say, self._has_proxy, self._vips = shell, say, has_proxy, vips
        self.is_self_healing = release >= SELF_HEALING
        # The static pods that the release's scripts stop, and their containers' namespaces.
        kube_pods = () if self.is_self_healing else _KUBE_PODS
        self._manifests = [f"{pod}-pod.yaml" for pod in ("etcd", *kube_pods)]
        self._containers = dict.fromkeys(_ETCD_CONTAINERS, etcd.NAMESPACE)
        self._containers |= {pod: f"openshift-{pod}" for pod in kube_pods}

    def has_run_etcd(self, node: Host) -> bool:
        """Whether the node was ever a member: it has etcd's data, or the etcd pod's scripts."""
        has_script = "cluster-restore.sh" in self._files(node, snapshots.SCRIPTS)
        return has_script or etcd.has_data(self._shell, node)

    def blocking_containers(self, node: Host) -> dict[str, list[str]]:
        """Finds users' containers that the scripts would mistake for etcd's and wait for."""
        found = {
            name: containers.outside(self._shell, node, name, namespace)
            for name, namespace in self._containers.items()
        }
        return {name: ids for name, ids in found.items() if ids}

    def prepare(self, node: Host, archive: Path) -> None:
        """Copies the backup to the recovery node, and does the steps that need no downtime."""
        self._say(f"copying the backup to {node.name}")
        self._sudo(node, "rm", "-rf", _UPLOAD)
        self._sudo(node, "mkdir", "-m", "700", _UPLOAD)
        with archive.open("rb") as content:
            self._shell.run(["sudo", "tar", "-C", _UPLOAD, "-xf", "-"], node=node, source=content)
        # Up to 4.22 any other file fails the restore. A member that has rejoined leaves one.
        expected = {"member", _REVISION_FILE} if self.is_self_healing else {"member"}
        extra = [name for name in self._files(node, etcd.DATA) if name not in expected]
        paths = [f"{etcd.DATA}/{name}" for name in extra]
        # The script would delete the data that an earlier restore has kept.
        if "member" in self._files(node, OLD_DATA):
            paths.append(f"{OLD_DATA}/member")
        self._move_aside(node, paths)

    def restore(self, node: Host, others: Sequence[Host]) -> None:
        """Leaves a pod on `node` that starts etcd from the backup, as its only member."""
        self.start_keepalived([node])
        revision = etcd.highest_revision(self._shell, [node, *others]) or _UNKNOWN_REVISION
        for other in others:
            self._say(f"stopping etcd on {other.name}")
            self._stop_member(other)
        self._say(f"restoring etcd on {node.name}")
        try:
            self._raise_revision(node, revision)
            self._stop_blocking_containers(node)
            # Without a bump the revision goes back, and watchers keep stale caches. From 4.18, the
            # script always bumps it.
            bump = {} if self.is_self_healing else {"ETCD_ETCDCTL_RESTORE_ENABLE_BUMP": "true"}
            self._script(node, "cluster-restore.sh", _UPLOAD, environment=bump)
        finally:
            with suppress(UserError):
                self._sudo(node, "systemctl", "restart", "kubelet")
                self._sudo(node, "rm", "-rf", _UPLOAD)  # it holds all of the cluster's secrets

    def wait_for_regular_pod(self, node: Host, seconds: float) -> None:
        """Waits for the operator to replace the restore pod, which would not survive a reboot."""

        def is_running() -> bool:
            with suppress(UserError):  # the node may reboot, to undo a later machine config
                # The restore pod has no such container.
                if containers.running(self._shell, node, "etcdctl", etcd.NAMESPACE):
                    return bool(etcd.Etcd(self._shell, [node]).members)
            return False

        self._say(f"waiting for the ordinary etcd pod on {node.name}")
        if not _wait_for(is_running, seconds):
            raise UserError(
                f"the etcd operator has not replaced the restore pod on {node.name}\n"
                "  do not reboot that node; see okd-infra status, and run this command again"
            )

    def reset_network(self, nodes: Sequence[Host]) -> None:
        """Rebuilds each node's OVN databases from the restored objects, as needed before 4.18."""
        if self.is_self_healing:
            return
        for node in nodes:
            with suppress(UserError):  # a cluster with another network plugin has no such folder
                self._sudo(node, "find", "/var/lib/ovn-ic/etc", "-name", "*.db", "-delete")
                # The node's own address is on that switch, so SSH must not wait for the restart.
                units = "ovs-vswitchd", "ovsdb-server"
                self._sudo(node, "systemctl", "restart", "--no-block", *units)

    def start_keepalived(self, nodes: Sequence[Host]) -> None:
        """Starts the keepalived pods that the restore stopped. No operator does that."""
        if self.is_self_healing or not self._vips:
            return
        for node in nodes:
            if _KEEPALIVED in self._files(node, _STOPPED):
                self._sudo(node, "mv", f"{_STOPPED}/{_KEEPALIVED}", _MANIFESTS)

    def _raise_revision(self, node: Host, revision: int) -> None:
        """Makes etcd restart above `revision`. The default bump is too small the second time."""
        if self.is_self_healing:
            if revision > self._read_raft_index(node):  # a restore resets the raft index
                self._write_raft_index(node, revision)
        elif revision > _UNKNOWN_REVISION:
            larger = f"s/--bump-revision [0-9]+/--bump-revision {revision + _UNKNOWN_REVISION}/"
            self._sudo(node, "sed", "-i", "-E", larger, _RESTORE_POD)

    def _read_raft_index(self, node: Host) -> int:
        """Returns the raft index that the restore pod will read, once the script moves its file."""
        for folder in (etcd.DATA, OLD_DATA):
            if _REVISION_FILE in self._files(node, folder):
                with suppress(ValueError, KeyError, TypeError):
                    text = self._sudo(node, "cat", f"{folder}/{_REVISION_FILE}")
                    return int(json.loads(text)[_INDEX_KEY])
                return 0
        return _UNKNOWN_REVISION

    def _write_raft_index(self, node: Host, revision: int) -> None:
        self._stop_member(node)  # a running etcd pod keeps rewriting that file
        file = f"{etcd.DATA}/{_REVISION_FILE}"
        words = ["sudo", "install", "-D", "-m", "600", "/dev/stdin", file]
        self._shell.run(words, node=node, stdin=json.dumps({_INDEX_KEY: revision}))

    def _stop_member(self, node: Host) -> None:
        if self.is_self_healing and not self.blocking_containers(node):
            self._script(node, "disable-etcd.sh")
            return
        self._stop_pods(node, self._manifests, self._containers)
        if self.is_self_healing:
            return
        self._move_aside(node, [f"{etcd.DATA}/{name}" for name in self._files(node, etcd.DATA)])
        if self._vips:  # they must move to the only node with an API server
            self._stop_pods(node, [_KEEPALIVED], {"keepalived": "openshift-kni-infra"})
            for vip in self._vips:
                self._sudo(node, "ip", "address", "flush", "to", f"{vip}/32")

    def _stop_blocking_containers(self, node: Host) -> None:
        """Stops the users' blocking containers, after the static pods and the kubelet."""
        if not self.blocking_containers(node):
            return
        self._stop_pods(node, self._manifests, self._containers)
        self._sudo(node, "systemctl", "stop", "kubelet")
        for ids in self.blocking_containers(node).values():
            for container in ids:
                self._sudo(node, "crictl", "stop", container)

    def _stop_pods(
        self, node: Host, manifests: Sequence[str], namespaces: Mapping[str, str]
    ) -> None:
        present = self._files(node, _MANIFESTS)
        self._sudo(node, "mkdir", "-p", _STOPPED)
        for manifest in (manifest for manifest in manifests if manifest in present):
            self._sudo(node, "mv", f"{_MANIFESTS}/{manifest}", _STOPPED)

        def still_running() -> list[str]:
            running = containers.running
            return [name for name, at in namespaces.items() if running(self._shell, node, name, at)]

        if not _wait_for(lambda: not still_running(), _STOP_SECONDS):
            raise UserError(
                f"{', '.join(still_running())} does not stop on {node.name}\n"
                "  restart that node, and run this command again"
            )

    def _move_aside(self, node: Host, paths: Sequence[str]) -> None:
        if paths:
            folder = f"{OLD_DATA}/before-{time.time_ns()}"
            self._sudo(node, "mkdir", "-p", "-m", "700", folder)
            self._sudo(node, "mv", *paths, folder)

    def _files(self, node: Host, folder: str) -> list[str]:
        """Lists a folder on the node. A missing folder counts as empty."""
        return self._shell.run(["sudo", "ls", "-A", folder], node=node, tolerates=2).splitlines()

    def _script(
        self, node: Host, name: str, *arguments: str, environment: Mapping[str, str] = {}
    ) -> None:
        words = snapshots.script(
            name, *arguments, has_proxy=self._has_proxy, environment=environment
        )
        try:
            self._shell.run(words, node=node)
        except UserError as error:
            raise UserError(
                f"{name} failed on {node.name}:\n{error}\n"
                "  etcd may be stopped now; fix that, and run this command again"
            ) from None

    def _sudo(self, node: Host, *words: str) -> str:
        return self._shell.run(["sudo", *words], node=node)


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(1)
    return holds
