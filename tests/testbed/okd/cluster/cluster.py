"""One cluster: who its members are, how far its install is, and what each member serves."""

import contextlib
import ssl
import threading
import time
import traceback

from ... import netns
from ...waiting import wait_until
from .. import certificates, wire
from . import csr, resources
from .api import condition, ignoring, resource
from .control_plane import ControlPlane
from .endpoints import Endpoints
from .etcd import KEEPALIVED, SELF_HEALING, Etcd
from .machine_config import MachineConfigOperator
from .oauth import OAuth
from .operators import Health, Operators
from .versions import Versions
from .workloads import MASTER, Workloads

WATCHED = (
    *(csr.KIND, "Node", "Pod", "Secret", "PersistentVolumeClaim"),
    *("Config", "IngressController", "OAuth", "Route", "Scheduler"),
    *("ClusterVersion", "Etcd", "MachineConfig", "APIServer"),
    *("MachineConfigPool", "ConfigMap", "ImageDigestMirrorSet", "Proxy"),
)
INSTALLER_APPROVAL = "InstallerApproved"
BUSY_SECONDS, IDLE_SECONDS = 0.25, 10


class Cluster:
    """One API server stands behind every control-plane node that is up.

    members        the role of each running guest: bootstrap, master or worker
    kubelets       the guest of each node whose kubelet is running with a certificate, by name
    milestones     when it was "started", "api", "bootstrapped" and "installed" (time.monotonic)
    versions       its `Versions`
    machine_config  its `MachineConfigOperator`
    api_vip_holders  the guest that has the API's VIP, or none
    etcd           its `Etcd`, once `spread_etcd` has made one
    quorum_losses  how often etcd has lost its majority since the install
    router_grace_seconds  how long an evicted router serves on, but is not ready; a real one, 45
    network_seconds  how long a new Node is not Ready; a real one, 30 and more
    node_grace_seconds  how long a Node stays Ready after its kubelet stops; a real one, 50
    """

    def __init__(self, assets, directory, holds, payloads=None, extensions=()):
        self.assets, self.holds = assets, holds
        self.members, self.kubelets = {}, {}
        self.milestones = {"started": time.monotonic()}
        self.errors = []
        self.versions, self.etcd = Versions(self, payloads or {}), None
        self.has_quorum = False
        self.quorum_losses = 0
        self.node_grace_seconds, self.router_grace_seconds = 3, 0
        self.certificate_generation = self.network_seconds = 0
        self.is_assisted = False
        self.route_problem = "no router has answered yet"
        self._etcd_members, self.api_vip_holders = set(), []
        self._had_quorum = self._closed = self._is_spreading = False
        self._wake = threading.Event()
        with contextlib.ExitStack() as cleanup:
            self.namespace = netns.Namespace(netns.unique_prefix() + "control-plane")
            cleanup.callback(self.namespace.close)
            self.control_plane = cleanup.enter_context(
                ControlPlane(directory, assets.zone, assets.tls, self.namespace)
            )
            self.api = self.control_plane.api
            self.control_plane.serve_accounts()
            self.oauth, self.endpoints = OAuth(self), Endpoints(self)
            resources.install(self.api, assets, self.endpoints.router_authority)
            self._objects = {}
            self.follow(*WATCHED)
            self.machine_config = MachineConfigOperator(self)
            self._extensions = [make(self) for make in extensions]
            self._operators, self._workloads = Operators(self), Workloads(self)
            self._cleanup = cleanup.pop_all()
        self.reach("api")
        for loop in (self._reconcile_forever, self._probe_routes_forever):
            threading.Thread(target=loop, daemon=True).start()

    # For tests.

    def spread_etcd(self):
        """From now on each control-plane node runs a member. Until then, one stands for all."""
        self._is_spreading = True
        self.etcd = Etcd(self, sorted(self._guests("master"), key=lambda guest: guest.hostname))
        self._cleanup.callback(self.etcd.close)
        self.wake()
        wait_until(self._has_healthy_etcd, "etcd's members", 180)
        self._is_spreading, self.quorum_losses = False, 0

    def _has_healthy_etcd(self):
        is_whole = self.has_quorum and self.etcd.is_whole
        with contextlib.suppress(*wire.FAILURES):  # the API server is starting again
            return is_whole and not condition(self.api.get("ClusterOperator", "etcd"), "Degraded")
        return False

    def break_operator(self, name, message="broken by a test", **health):
        """Make an operator Degraded, or give it any other `operators.Health`."""
        self._operators.faults[name] = Health(message=message, **(health or {"degraded": True}))
        self.wake()

    def mend_operator(self, name):
        del self._operators.faults[name]
        self.wake()

    def expire_kubelet_certificates(self):
        """As after a long sleep: each kubelet must ask again, as the bootstrapper."""
        self.certificate_generation += 1

    @property
    def approval_latencies(self):
        """Seconds from filing to approval, of each CSR that the install did not approve itself."""
        return [
            filed.seconds_to_approval
            for filed in list(self.control_plane.csrs.values())
            if filed.seconds_to_approval is not None and filed.reason != INSTALLER_APPROVAL
        ]

    @property
    def is_bootstrapped(self):
        return "bootstrapped" in self.milestones

    @property
    def is_installed(self):
        return "installed" in self.milestones

    @property
    def router_nodes(self):
        pods = [pod for pod in self.all("Pod") if pod["metadata"]["namespace"] == resources.ROUTERS]
        names = {pod["spec"]["nodeName"] for pod in pods if condition(pod, "Ready")}
        return sorted(names.intersection(self.kubelets.copy()))

    # For nodes and operators.

    @property
    def release(self):
        return tuple(map(int, self.versions.desired["version"].split(".")[:2]))

    def start_over(self):
        """etcd has gone back in time."""
        self._operators.start_over()

    def release_vip(self, guest, address):
        """A keepalived that runs takes it again."""
        is_holder = address == self.assets.api_vip and guest in self.api_vip_holders
        if is_holder and not (guest.root / KEEPALIVED).exists():
            self.api_vip_holders = []
            self.wake()

    def join(self, guest, role):
        self.members[guest] = role
        guest.at_power_off(lambda: self._leave(guest))
        self.wake()

    def follow(self, *kinds):
        for kind in set(kinds) - self._objects.keys():
            self._objects[kind] = self.api.follow(kind, self.wake)

    def all(self, kind):
        return list(self._objects.get(kind, {}).values())

    def find(self, kind, name, namespace=None):
        return self._objects[kind].get((namespace, name))

    def spec(self, kind, name, namespace=None):
        return (self.find(kind, name, namespace) or {}).get("spec", {})

    def reach(self, milestone):
        self.milestones.setdefault(milestone, time.monotonic())

    def wake(self, _changed=None):
        self._wake.set()

    def close(self):
        self._closed = True
        self.wake()
        self._cleanup.close()

    def _leave(self, guest):
        self.members.pop(guest, None)
        if self.kubelets.get(guest.hostname) is guest:
            del self.kubelets[guest.hostname]
        self.wake()

    def _guests(self, role):
        return [guest for guest, its_role in self.members.copy().items() if its_role == role]

    def _reconcile_forever(self):
        while not self._closed:
            self._wake.clear()
            try:
                self._reconcile()
            except Exception as error:
                # Real members hold elections, and are restored.
                is_hiccup = (self.etcd or self._is_spreading) and isinstance(error, wire.FAILURES)
                if is_hiccup:
                    self.wake()
                elif not self._closed:
                    self.errors.append(traceback.format_exc())
                    time.sleep(1)
            is_busy = self._operators.is_rolling_out or self.oauth.is_rolling_out
            is_busy = is_busy or self._workloads.silent_since or self.versions.is_upgrading
            is_busy = is_busy or self._workloads.ending_routers or self.machine_config.is_busy
            is_busy = is_busy or (self.etcd and not (self.etcd.is_rolled_out and self.has_quorum))
            self._wake.wait(BUSY_SECONDS if is_busy else IDLE_SECONDS)
            time.sleep(0.02)  # events come in bursts

    def _reconcile(self):
        if self.etcd:
            self.etcd.tend(self._guests("master"))
            self._serve()
            if not self.has_quorum:
                return
            self.etcd.reconcile(self._guests("master"))
        self._approve_for_installer()
        self._workloads.reconcile()
        self._finish_bootstrap()
        for part in (self.machine_config, self.oauth, self.endpoints.serving, *self._extensions):
            part.reconcile()
        self._serve()
        self.versions.reconcile()
        self._operators.reconcile()

    def _approve_for_installer(self):
        """A bootstrap node approves everything, and so does the assisted controller after it."""
        if self.is_assisted and self.is_installed:
            planned = self.assets.masters + self.assets.workers
            history = list(self.control_plane.csrs.values())
            served = {f.username for f in history if f.signer == csr.SERVING and f.reason}
            self.is_assisted = len(served) < planned
        if self.is_assisted or (self._guests("bootstrap") and not self.is_bootstrapped):
            for request in filter(csr.is_pending, self.all(csr.KIND)):
                with ignoring(404, 422):
                    csr.approve(self.api, request["metadata"]["name"], INSTALLER_APPROVAL)

    def _finish_bootstrap(self):
        masters = [node for node in self.all("Node") if MASTER in node["metadata"]["labels"]]
        self._etcd_members |= {node["metadata"]["name"] for node in masters}
        if self.is_bootstrapped or not self._guests("bootstrap"):
            return
        # A rendezvous node is itself one of the masters, and joins last.
        needed = self.assets.masters - self.is_assisted
        joined = sum(guest.record.has_serving_certificate for guest in self._guests("master"))
        if joined >= needed and self.holds.allow("bootstrap"):
            data = {"status": "complete"}
            self.api.create(resource("ConfigMap", "bootstrap", "kube-system", data=data))
            self.reach("bootstrapped")

    def _serve(self):
        endpoints, kubelets = self.endpoints, self.kubelets.copy()
        bootstraps = [] if self.is_bootstrapped else self._guests("bootstrap")
        masters = [g for g in self._guests("master") if g.hostname in self._etcd_members]
        has_quorum = bool(bootstraps) or 2 * len(masters) > len(self._etcd_members)
        if self.etcd:  # a new node's API server starts with its member
            masters = [guest for guest in masters if self.etcd.runs(guest.addressing.address)]
            has_quorum = self.etcd.has_quorum
        self.has_quorum = has_quorum
        self.quorum_losses += self._had_quorum and not has_quorum
        self._had_quorum = has_quorum and self.is_installed
        # A lone master has no one to approve its CSRs but its own API server.
        api_servers = bootstraps + masters * has_quorum or self._first_boot_of_single_node()
        routers = [kubelets[name] for name in self.router_nodes if name in kubelets]
        self._move_api_vip(api_servers)
        vips = {self.assets.api_vip: self.api_vip_holders, self.assets.ingress_vip: routers[:1]}
        for guest in self.members.copy():
            ports = {}
            if guest in api_servers:
                ports |= endpoints.api
            if guest in bootstraps:
                ports |= endpoints.bootstrap_configs
            elif guest in api_servers and self.is_bootstrapped:
                ports |= endpoints.configs
            if guest in routers:
                ports |= endpoints.router
            if guest.hostname in self._workloads.ending_routers:
                ports.pop(1936, None)
            guest.serve_exactly(ports)
            guest.hold_addresses({vip for vip, holder in vips.items() if vip and guest in holder})

    def _move_api_vip(self, api_servers):
        """Before 4.18 it can stay on a member that was stopped for a restore, until it is freed."""
        is_stuck = self.etcd and self.release < SELF_HEALING
        is_stuck = is_stuck and (not api_servers or self.etcd.awaits_redeployment)
        if not (is_stuck and any(guest in self.members for guest in self.api_vip_holders)):
            self.api_vip_holders = api_servers[:1]

    def _first_boot_of_single_node(self):
        return self._guests("master") if self.is_bootstrapped and not self._etcd_members else []

    def _probe_routes_forever(self):
        """As the authentication operator does: from a node, by way of DNS and the balancer."""
        while not self._closed:
            if masters := self._guests("master") if self.router_nodes else []:
                url = f"https://{self.oauth.host}/healthz"
                tls = certificates.client_context(self.endpoints.serving.trusted)
                tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                try:
                    status = wire.request(masters[0].connect, url, tls=tls, timeout=5).status
                    problem = "" if status == 200 else f'"{url}" returned {status}'
                except wire.FAILURES as error:
                    problem = f'Get "{url}": {error}'
                if problem != self.route_problem:
                    self.route_problem = problem
                    self.wake()
            time.sleep(0.5 if self.route_problem else IDLE_SECONDS)
