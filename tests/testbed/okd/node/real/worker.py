"""Runs a real kubelet for a simulated machine, and tells the simulated cluster how it fares."""

import contextlib
import datetime
import os
import signal
import subprocess
from pathlib import Path

from ....helper import cgroups
from ....tools import SOAK, TOOLS
from ... import wire
from ...cluster.workloads import WORKER
from ..record import Halt
from . import settings
from .certificate_store import CertificateStore

HERE = Path(__file__).parent
KUBELET = TOOLS / "kubernetes/bin/kubelet"
NEEDS = SOAK / ".stamp", KUBELET
# A kubelet renews its lease every 10 s. The real node controller waits for 50.
LEASE_SECONDS = 25


def host_sysctls():
    """This machine's values of the sysctls that a kubelet would rewrite."""
    return {name: Path("/proc/sys", name).read_text() for name in settings.SYSCTLS}


class RealWorker:
    """In place of `Kubelet`. Its log is kubelet.log in the VM's folder."""

    def __init__(self, guest, cluster, system):
        self._guest, self._cluster, self._system = guest, cluster, system
        self._name, self._store = guest.hostname.lower(), CertificateStore(guest.root)
        self._booted_at = datetime.datetime.now(datetime.UTC)

    def run(self):
        guest, cluster = self._guest, self._cluster
        guest.has_real_kubelet, guest.record.has_serving_certificate = True, False
        cluster.control_plane.add_controller("root-ca-cert-publisher")  # pods mount its ConfigMap
        generation = cluster.certificate_generation
        if self._system.get("generation", generation) != generation:
            self._store.age(cluster.control_plane.kubelet_signers, days_left=-1)
        self._system.save(generation=generation, kubelet="real")
        restarts = guest.record.kubelet_restarts
        self._boot()
        while self._process.poll() is None:
            if restarts != guest.record.kubelet_restarts:
                restarts = guest.record.kubelet_restarts
                self._signal_init(signal.SIGUSR1)
            with contextlib.suppress(*wire.FAILURES):
                self._report()
            guest.sleep(0.5)
        guest.sleep(0)
        raise Halt(f"the real worker has stopped:\n{self._log.read_text()[-2000:]}")

    @property
    def _log(self):
        return self._guest.hardware.directory / "kubelet.log"

    def _boot(self):
        guest = self._guest
        files = settings.files(guest, self._cluster) | {"init": (HERE / "init.sh").read_text()}
        for name, content in files.items():
            (path := guest.root / "boot" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        (guest.root / "mnt").mkdir(exist_ok=True)
        with guest.powered(), self._log.open("a") as log:
            cleanup = contextlib.ExitStack()
            guest.at_power_off(cleanup.close)
            cgroup = cleanup.enter_context(cgroups.cgroup(guest.namespace.name))
            self._process = subprocess.Popen(
                [
                    *("sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup / "cgroup.procs"),
                    *("nsenter", f"--net={guest.namespace.path}"),
                    *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child"),
                    *("sh", HERE / "boot.sh", SOAK / "node", KUBELET, guest.root),
                ],
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            cleanup.callback(self._halt)

    def _halt(self):
        while self._process.poll() is None:
            self._signal_init(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.1)

    def _signal_init(self, number):
        found = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True)
        for pid in found.stdout.split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), number)

    def _report(self):
        guest, cluster, name = self._guest, self._cluster, self._name
        guest.record.has_serving_certificate = bool(self._store.current("server"))
        if (is_alive := self._renews_its_lease()) != (cluster.kubelets.get(name) is guest):
            guest.record.say(f"the kubelet renews {'its' if is_alive else 'no'} lease")
            with guest.powered():
                if is_alive:
                    cluster.kubelets[name] = guest
                else:
                    del cluster.kubelets[name]
            cluster.wake()
        # Only OpenShift's own build of the kubelet may give its Node a role.
        if (node := cluster.find("Node", name)) and WORKER not in node["metadata"]["labels"]:
            cluster.api.patch("Node", name, {"metadata": {"labels": {WORKER: ""}}})

    def _renews_its_lease(self):
        if not (lease := self._cluster.api.get("Lease", self._name, "kube-node-lease")):
            return False
        oldest = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=LEASE_SECONDS)
        renewed_at = datetime.datetime.fromisoformat(lease["spec"]["renewTime"])
        return renewed_at > max(oldest, self._booted_at)
