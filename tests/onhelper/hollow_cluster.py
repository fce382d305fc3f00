"""A plan's cluster without machines: the rehearsal's API server and operators, up in seconds.

Its nodes are addresses on the loopback of the cluster's own network namespace.
"""

import contextlib
import socket
from types import SimpleNamespace

import yaml

from okd_infra.onhelper.host import state
from okd_infra.render import installer
from okd_infra.render.credentials import Credentials
from tests.testbed import tools
from tests.testbed.okd import certificates, wire
from tests.testbed.okd.cluster import control_plane, csr
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.assets import Assets
from tests.testbed.okd.cluster.cluster import Cluster
from tests.testbed.okd.cluster.workloads import MASTER, WORKER
from tests.testbed.okd.holds import Holds
from tests.testbed.okd.installer import assets

RELEASE = {"version": "4.21.0", "image": "release.lab.test/okd", "stream": {}, "okd": True}


class HollowCluster(Cluster):
    """`plan` is the one that DNS follows. It needs `loadBalancer.mode: dns`."""

    def __init__(self, plan, directory, extensions=(), credentials=None):
        tools.require(*control_plane.PROGRAMS, "ip", root=True)
        inputs = installer.files(plan, credentials or Credentials.placeholders(plan))
        made = assets.new_state(yaml.safe_load(inputs[0].content))
        manifests = assets.manifests(made, plan.masters_schedulable)
        manifests |= {file.path: file.content for file in inputs if "/" in file.path}
        files = assets.bootstrap_files(made, manifests, RELEASE)
        self.plan, self._nodes = plan, {}
        super().__init__(Assets(files), directory, Holds(), extensions=extensions)
        self.namespace.ip("address", "add", f"{plan.gateway}/{plan.cidr.prefixlen}", "dev", "lo")
        complete = {"status": "complete"}
        self.api.create(resource("ConfigMap", "bootstrap", "kube-system", data=complete))
        self.reach("bootstrapped")
        self.adjust_to(plan)

    def adjust_to(self, plan):
        """Boots the plan's new nodes, and powers off those that have left it."""
        self.plan = plan
        planned = {node.name: node for node in plan.control_plane + plan.workers}
        for name in self._nodes.keys() - planned.keys():
            self._nodes.pop(name).power_off()
        for name in planned.keys() - self._nodes.keys():
            self._nodes[name] = _Node(self, planned[name])

    @contextlib.contextmanager
    def as_helper(self):
        """For running the helper's steps in this process, with the `helper` fixture."""
        kubeconfig = self.control_plane.kubeconfig.read_text()
        with state.changing() as saved:
            saved.identity = {"token": "1", "kubeconfig": kubeconfig, "kubeadmin_password": "-"}
        with self.namespace.entered():
            yield

    def dial(self, address):
        """A `connect` for `wire`, whatever host it is asked for."""

        def connect(_, port):
            with self.namespace.entered():
                return socket.create_connection((str(address), port), timeout=5)

        return connect

    def ask_router(self, address, url, headers=None):
        tls = certificates.client_context(self.endpoints.router_authority)
        return wire.request(self.dial(address), url, headers=headers, tls=tls)

    def close(self):
        super().close()
        for node in self._nodes.values():
            node.power_off()


class _Node:
    """As much of a guest as the cluster needs."""

    record = SimpleNamespace(has_serving_certificate=True)
    has_real_kubelet, boot_id = False, 0

    def __init__(self, cluster, machine):
        self._cluster, self._address, self.hostname = cluster, str(machine.ip), machine.name
        self._listeners, self._is_on = {}, True
        is_master = machine.role == "control-plane"
        labels = {"kubernetes.io/os": "linux", MASTER if is_master else WORKER: ""}
        spec = {"taints": [{"key": MASTER, "effect": "NoSchedule"}] if is_master else []}
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        cluster.kubelets[machine.name] = self
        cluster.api.create(
            resource("Node", machine.name, metadata={"labels": labels}, spec=spec, status=ready)
        )
        cluster.control_plane.file_csr(machine.name, csr.SERVING, names=[machine.name])
        cluster.join(self, "master" if is_master else "worker")

    def at_power_off(self, leave):
        self._leave = leave

    def power_off(self):
        self._is_on = False
        self._leave()
        self.serve_exactly({})

    def serve_exactly(self, handlers):
        wanted = handlers.keys() if self._is_on else set()
        for port in self._listeners.keys() - wanted:
            self._listeners.pop(port).close()
        for port in wanted - self._listeners.keys():
            with self._cluster.namespace.entered():
                listening = socket.create_server((self._address, port))
            self._listeners[port] = wire.Listener(listening, handlers[port])

    def obey(self, verb):
        assert verb == "reboot"
        self.boot_id += 1

    def write_keys(self, entries):
        self.keys = entries

    def stop_accepting(self, port):
        """Its reboot takes no time, so its ports stay open."""

    def hold_addresses(self, addresses):
        assert not addresses

    def connect(self, host, port):
        return self._cluster.dial(self._cluster.plan.ingress_addresses[0])(host, port)
