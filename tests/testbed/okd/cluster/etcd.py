"""A real etcd member for each control-plane node, and the part of the operator that adds them.

After cluster-etcd-operator's clustermembercontroller, ceohelpers and bindata/etcd.
"""

import json
import secrets
import shutil
import subprocess
import threading
import time
from urllib.parse import urlsplit

from ...tools import find
from ...waiting import wait_until
from .api import condition, ignoring, resource

MANIFESTS, DATA, ASIDE = "etc/kubernetes/manifests", "var/lib/etcd", "var/lib/etcd-backup"
KEEPALIVED, REVISION = f"{MANIFESTS}/keepalived.yaml", "revision.json"
RESTORE_POD, BUMPING_RESTORE_POD = "restores", "restores, and raises the revision"
RESTORE_POD_SOURCE = (
    "etc/kubernetes/static-pod-resources/etcd-certs/configmaps/restore-etcd-pod/pod.yaml"
)
STATIC_PODS = "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"
NAMESPACE = "openshift-etcd"
UNGUARDED = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"
SELF_HEALING = (4, 18)


class Etcd:
    """Members have their nodes' addresses, in the control plane's own namespace, and no TLS.

    members   as etcd last listed them, by address
    restores  how often a restore pod has done its work
    """

    def __init__(self, cluster, guests):
        self._cluster, self._plane = cluster, cluster.control_plane
        self._addresses = sorted(guest.addressing.address for guest in guests)
        self._processes, self._lock = {}, threading.RLock()
        self._restoring = self._idle_reason = None
        self.members, self.is_serving, self.restores = {}, False, 0
        for guest in guests:
            cluster.namespace.ip("address", "add", f"{guest.addressing.address}/32", "dev", "lo")
            self._make_secrets(guest)
            shutil.rmtree(guest.root / DATA, ignore_errors=True)
        self._plane.save_snapshot(snapshot := self._plane.directory / "lone.db")
        self._install_pods(guests[0])
        self._is_forming = True
        self._start_alone(guests[0], snapshot)

    @property
    def awaits_redeployment(self):
        """The restored status may say that all is rolled out. Then only a new reason helps."""
        is_stuck = self._cluster.release < SELF_HEALING or len(self._addresses) == 1
        reason = self._cluster.spec("Etcd", "cluster").get("forceRedeploymentReason")
        return bool(self._restoring) and is_stuck and reason == self._idle_reason

    @property
    def is_rolled_out(self):
        return self.is_whole and self.has_quorum and not self._restoring

    @property
    def healthy(self):
        voters = (ip for ip, member in self.members.items() if not member.get("isLearner"))
        return [address for address in voters if self.runs(address)]

    @property
    def has_quorum(self):
        voters = [member for member in self.members.values() if not member.get("isLearner")]
        return self.is_serving and 2 * len(self.healthy) > len(voters)

    @property
    def is_whole(self):
        return sorted(self.healthy) == self._addresses

    def runs(self, address):
        return (process := self._processes.get(address)) is not None and process.poll() is None

    def etcdctl(self, *words):
        """As in a member's container, whose environment lists every member."""
        done = self._plane.etcdctl(*words, endpoints=list(map(_client, self._addresses)))
        if words[:2] == ("member", "remove"):
            self._list()
        return done

    def snapshot(self, guest, path):
        endpoints = [_client(guest.addressing.address)]
        return self._plane.etcdctl("snapshot", "save", path, endpoints=endpoints)

    def tend(self, guests):
        """What each node's kubelet does."""
        with self._lock:
            for guest in (guest for guest in guests if not guest.record.is_kubelet_stopped):
                if not manifest(guest, "etcd").exists():
                    self._stop(guest)
                elif guest.addressing.address in self._processes:
                    continue
                elif has_restore_pod(guest):
                    self._run_restore_pod(guest)
                else:
                    self._start(guest)

    def reconcile(self, guests):
        """What the operator does."""
        with self._lock:
            self._is_forming = self._is_forming and not self.is_whole
            if self.is_rolled_out or not self.has_quorum or not self._may_roll_out():
                return
            if self._restoring:
                if self._restoring in guests and self._is_ready(self._restoring):
                    self._install_pods(self._restoring)
                    self._restoring = None
                return
            by_address = {guest.addressing.address: guest for guest in guests}
            learners = {
                ip: member for ip, member in self.members.items() if member.get("isLearner")
            }
            for member in learners.values():
                self._ask("member", "promote", f"{member['ID']:x}")
            if not learners and len(self.healthy) == len(self.members):
                joining = [g for ip, g in by_address.items() if ip not in self.members]
                for guest in list(filter(self._is_ready, joining))[:1]:
                    self._add(guest)
            self._list()

    def close(self):
        for process in self._processes.copy().values():
            process.kill()
            process.wait()

    def _run_restore_pod(self, guest):
        """It works only once: from then on the folder is not empty, and the snapshot is gone."""
        snapshot = guest.root / ASIDE / "snapshot.db"
        if any((guest.root / DATA).iterdir()) or not snapshot.exists():
            return
        if manifest(guest, "etcd").read_text() != BUMPING_RESTORE_POD:
            self._cluster.errors.append("etcd's revision went back, so watchers keep stale caches")
        self._restoring, self._is_forming = guest, False
        self._start_alone(guest, snapshot)
        snapshot.unlink()
        self.restores += 1

    def _start_alone(self, guest, snapshot):
        """The real pod raises the revision, so that all watchers start over. Here they restart."""
        address, unpacked = guest.addressing.address, guest.root / DATA / "restore"
        self.is_serving = False
        self._plane.stop_api()
        self._plane.etcdctl(
            *("snapshot", "restore", snapshot, f"--data-dir={unpacked}"),
            *(f"--name={guest.hostname}", f"--initial-advertise-peer-urls={_peer(address)}"),
            f"--initial-cluster={guest.hostname}={_peer(address)}",
            f"--initial-cluster-token={secrets.token_hex(4)}",
        ).check_returncode()
        (unpacked / "member").rename(guest.root / DATA / "member")
        unpacked.rmdir()
        self.members = {address: {}}
        self._start(guest)
        self._cluster.wake()
        threading.Thread(target=self._serve_again, daemon=True).start()

    def _may_roll_out(self):
        spec = self._cluster.spec("Etcd", "cluster")
        is_unguarded = (spec.get("unsupportedConfigOverrides") or {}).get(UNGUARDED)
        is_safe = len(self.healthy) >= 3 or len(self._addresses) == 1
        return not self.awaits_redeployment and (self._is_forming or is_unguarded or is_safe)

    def _is_ready(self, guest):
        node = self._cluster.find("Node", guest.hostname)
        is_up = node and condition(node, "Ready") and guest in self._cluster.kubelets.values()
        return is_up and self._cluster.holds.allow("etcd")

    def _add(self, guest):
        peer = _peer(guest.addressing.address)
        self._make_secrets(guest)
        if self._ask(
            "member", "add", guest.hostname, "--learner", f"--peer-urls={peer}"
        ).returncode:
            return  # etcd wants its members to have been in touch for 5 s
        self._list()
        peers = (f"{m.get('name') or guest.hostname}={_peer(ip)}" for ip, m in self.members.items())
        self._stop(guest)
        # As openshift/etcd's discover-etcd-initial-cluster does with a removed member's data.
        if (old := guest.root / DATA / "member").exists():
            old.rename(old.with_name(f"member-removed-archive-{time.time_ns()}"))
        self._install_pods(guest)
        self._start(
            guest, "--initial-cluster-state=existing", f"--initial-cluster={','.join(peers)}"
        )

    def _install_pods(self, guest):
        install_pods(guest, self._cluster.release, has_vips=bool(self._cluster.assets.api_vip))

    def _make_secrets(self, guest):
        for use in ("peer", "serving", "serving-metrics"):
            with ignoring(409):
                self._cluster.api.create(
                    resource("Secret", f"etcd-{use}-{guest.hostname}", NAMESPACE)
                )

    def _ask(self, *words):
        return self._plane.etcdctl(*words, endpoints=list(map(_client, self.healthy)))

    def _list(self):
        if not (done := self._ask("member", "list", "-w", "json")).returncode:
            listed = json.loads(done.stdout)["members"]
            self.members = {urlsplit(member["peerURLs"][0]).hostname: member for member in listed}

    def _serve_again(self):
        self._plane.start_api(list(map(_client, self._addresses)))
        self._cluster.start_over()
        self._idle_reason = self._restored_spec().get("forceRedeploymentReason")
        self._list()
        self.is_serving = True
        self._cluster.wake()

    def _restored_spec(self):
        """Once the cluster's own watch has caught up."""
        spec = self._cluster.api.get("Etcd", "cluster")["spec"]
        wait_until(lambda: self._cluster.spec("Etcd", "cluster") == spec, "the watch of Etcd")
        return spec

    def _start(self, guest, *flags):
        address = guest.addressing.address
        log = self._plane.directory / f"etcd-{guest.hostname}.log"
        with log.open("a") as file, self._cluster.namespace.entered():
            process = self._processes[address] = subprocess.Popen(
                [
                    *(find("etcd"), f"--name={guest.hostname}", f"--data-dir={guest.root / DATA}"),
                    *("--unsafe-no-fsync", f"--listen-peer-urls={_peer(address)}"),
                    f"--initial-advertise-peer-urls={_peer(address)}",
                    f"--listen-client-urls={_client(address)}",
                    *(f"--advertise-client-urls={_client(address)}", *flags),
                ],
                env={},
                stdout=file,
                stderr=file,
            )
        guest.at_power_off(lambda: self._end(address, process, abruptly=guest.has_lost_power))

    def _stop(self, guest):
        if process := self._processes.get(guest.addressing.address):
            self._end(guest.addressing.address, process, abruptly=False)

    def _end(self, address, process, *, abruptly):
        (process.kill if abruptly else process.terminate)()
        process.wait()
        if self._processes.get(address) is process:
            del self._processes[address]
        self._cluster.wake()


def _client(address):
    return f"http://{address}:2379"


def _peer(address):
    return f"http://{address}:2380"


def manifest(guest, pod):
    return guest.root / MANIFESTS / f"{pod}-pod.yaml"


def install_pods(guest, release, *, has_vips):
    """The ordinary etcd pod also brings the scripts."""
    scripts = ["cluster-backup.sh", "cluster-restore.sh"]
    files = [manifest(guest, pod) for pod in STATIC_PODS]
    if release >= SELF_HEALING:
        scripts.append("disable-etcd.sh")
        files.append(guest.root / DATA / REVISION)
    if has_vips and not (guest.root / MANIFESTS).exists():  # no operator puts this one back
        files.append(guest.root / KEEPALIVED)
    (guest.root / DATA).mkdir(parents=True, exist_ok=True)
    for file in (*files, *(guest.root / "usr/local/bin" / name for name in scripts)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")
    (source := guest.root / RESTORE_POD_SOURCE).parent.mkdir(parents=True, exist_ok=True)
    source.write_text("" if release >= SELF_HEALING else "--bump-revision 1000000000")


def has_restore_pod(guest):
    file = manifest(guest, "etcd")
    return file.exists() and file.read_text() in (RESTORE_POD, BUMPING_RESTORE_POD)
