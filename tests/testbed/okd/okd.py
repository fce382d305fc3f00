"""What the lab and its tests see of OKD."""

import threading

from .cluster.cluster import Cluster
from .holds import Holds
from .node.machine import Node
from .node.record import Record
from .releases import Releases


class Okd:
    """Publishes `version` on `internet`, and runs the nodes that Proxmox powers on.

    real_firmware  VM names of the nodes whose network boot runs in QEMU, by SeaBIOS or OVMF
    real_kubelets  VM names of the workers that run a real kubelet and containerd
    install_seconds  how long coreos-installer takes
    extensions     each makes one more controller for a new `Cluster`
    nodes          a `Record` by VM name
    clusters       every `Cluster` that a node has started, by cluster id
    """

    def __init__(
        self, internet, directory, version, distribution="okd", real_firmware=(), real_kubelets=()
    ):
        self.directory, self.real_kubelets = directory, frozenset(real_kubelets)
        self.real_firmware = frozenset(real_firmware)
        self.releases = Releases(
            internet, directory / "releases", distribution, bool(real_firmware)
        )
        self.holds, self.install_seconds = Holds(), 0
        self.nodes, self.extensions = {}, []
        self.clusters = {}
        self._machines = []
        self._lock = threading.Lock()
        self.publish(version)

    def publish(self, version):
        self.releases.publish(version)

    def power_on(self, hardware):
        console = self.directory / f"{hardware.name}.log"
        record = self.nodes.setdefault(hardware.name, Record(console))
        self._machines.append(machine := Node(self, hardware, record))
        return machine

    def hold(self, phase):
        """Stop installs at one of `holds.PHASES` until the result is released."""
        return self.holds.add(phase)

    @property
    def cluster(self):
        """The newest cluster, or None before a bootstrap or rendezvous node has started one."""
        return next(reversed(self.clusters.values()), None)

    @property
    def api(self):
        return self.cluster.api

    def oc(self, *arguments, **options):
        return self.cluster.control_plane.oc(*arguments, **options)

    @property
    def errors(self):
        """All that has gone wrong, in any node or cluster."""
        parts = self.nodes | self.clusters
        return [f"{name}: {error}" for name, part in parts.items() for error in part.errors]

    def describe(self):
        """Where each node has got to, for the message of a test that failed."""
        states = [f"{name}: {record.last_line}" for name, record in self.nodes.items()]
        return "\n".join(states + self.errors)

    def start_cluster(self, assets):
        """The cluster that these bootstrap assets describe, started unless it is running."""
        with self._lock:
            if assets.cluster_id not in self.clusters:
                for abandoned in self.clusters.values():
                    if not abandoned.members:
                        abandoned.close()
                directory = self.directory / assets.cluster_id
                self.clusters[assets.cluster_id] = Cluster(
                    assets, directory, self.holds, self.releases.payloads, self.extensions
                )
            return self.clusters[assets.cluster_id]

    def close(self):
        for machine in self._machines:
            machine.cut_power()
        with self._lock:
            for cluster in self.clusters.values():
                cluster.close()
