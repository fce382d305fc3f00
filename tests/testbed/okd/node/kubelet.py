"""A kubelet's dealings with the API, by way of api-int: its certificates, Node and Lease."""

import contextlib
import datetime
import time
import uuid

from .. import certificates, wire
from ..cluster import csr, etcd
from ..cluster.api import Api, ApiError, condition, ignoring, resource, timestamp
from ..cluster.workloads import MASTER, WORKER
from ..installer.pki import decoded

LEASES = "kube-node-lease"
LEASE_SECONDS, RENEW_SECONDS = 12, 3  # a real one's are 40 and 10
CHASSIS_ID = "k8s.ovn.org/node-chassis-id"
PKI = "var/lib/kubelet/pki"


class _Restarted(Exception):
    pass


def chassis_id(guest):
    """Open vSwitch makes one for each install."""
    file = guest.root / "etc/openvswitch/system-id.conf"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(uuid.uuid4()))
    return file.read_text()


class Kubelet:
    def __init__(self, guest, cluster, role, system):
        self._guest, self._cluster, self._role, self._system = guest, cluster, role, system
        self._name = guest.hostname.lower()
        self._api, self._renew_at, self._started_with = None, 0, None
        with guest.powered():
            self._chassis_id = chassis_id(guest)
            (guest.root / PKI).mkdir(parents=True, exist_ok=True)

    def run(self):
        guest, cluster = self._guest, self._cluster
        if self._role == "worker" and "kubelet" not in self._system:
            guest.wait_for(lambda: cluster.holds.allow("join"), "the hold on joining")
        while True:
            self._started_with = self._life
            with contextlib.suppress(_Restarted):
                self._work()
            self._api = None
            self._fall_silent()

    @property
    def _life(self):
        return self._cluster.certificate_generation, self._guest.record.kubelet_restarts

    def _end_if_restarted(self):
        if self._life != self._started_with:
            raise _Restarted

    def _fall_silent(self):
        if self._cluster.kubelets.pop(self._name, None):
            self._cluster.wake()

    def _work(self):
        """It asks for a certificate that is gone or has expired, not for one that is refused."""
        guest, cluster, system = self._guest, self._cluster, self._system
        client, serving = (
            guest.root / PKI / f"kubelet-{use}-current.pem" for use in ("client", "server")
        )
        generation = cluster.certificate_generation
        if system.get("generation") != generation or not client.exists():
            guest.record.has_serving_certificate = False
            bootstrapper = self._client(token=cluster.control_plane.bootstrapper_token)
            identity = self._obtain(bootstrapper, csr.CLIENT)
            with guest.powered():
                client.write_text(identity)
                serving.unlink(missing_ok=True)
            system.save(kubelet=True, generation=generation)
        api = self._client(identity=client.read_text())
        guest.retry("registering the node", lambda: self._register(api))
        self._api, self._renew_at = api, 0
        self._renew_lease()
        if not serving.exists():
            identity = self._obtain(api, csr.SERVING, [self._name, guest.addressing.address])
            with guest.powered():
                serving.write_text(identity)
        if self._role == "master" and not cluster.etcd:  # one etcd stands for all members
            with guest.powered():
                (guest.root / etcd.DATA / "member").mkdir(parents=True, exist_ok=True)
        guest.record.has_serving_certificate = True
        guest.record.say("the kubelet is ready")
        cluster.wake()
        while True:
            self._end_if_restarted()
            self._renew_lease()
            self._correct_status(api)
            guest.sleep(0.5)

    def _correct_status(self, api):
        """A kubelet registers only when it starts, but reports for as long as it runs."""
        if not (node := self._cluster.find("Node", self._name)):
            return
        boot = node.get("status", {}).get("nodeInfo", {}).get("bootID")
        if (condition(node, "Ready"), boot) != (self._has_network(node), self._guest.boot_id):
            with contextlib.suppress(*wire.FAILURES):
                self._report(api, node)

    def _has_network(self, node):
        """After ovn-kubernetes' ovnwebhook/nodeadmission.go: no Node's chassis id may change."""
        annotations = node["metadata"].get("annotations", {})
        return annotations.get(CHASSIS_ID, self._chassis_id) == self._chassis_id

    def _renew_lease(self):
        """The lease belongs to the Node. It goes with it, and is not made without it."""
        if not self._api or time.monotonic() < self._renew_at:
            return
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._name, "renewTime": now}
        spec["leaseDurationSeconds"] = LEASE_SECONDS
        with contextlib.suppress(*wire.FAILURES):
            try:
                self._api.patch("Lease", self._name, {"spec": spec}, LEASES)
            except ApiError as error:
                if error.status == 401:
                    self._fall_silent()
                if error.status != 404:
                    raise
                if node := self._api.get("Node", self._name):
                    owner = {"apiVersion": "v1", "kind": "Node", "name": self._name}
                    owned = {"ownerReferences": [owner | {"uid": node["metadata"]["uid"]}]}
                    self._api.create(
                        resource("Lease", self._name, LEASES, metadata=owned, spec=spec)
                    )
            self._renew_at = time.monotonic() + RENEW_SECONDS

    def _client(self, identity=None, token=None):
        tls = certificates.client_context(self._cluster.control_plane.authority, identity)
        return Api(
            self._guest.connect, f"https://api-int.{self._cluster.assets.zone}:6443", tls, token
        )

    def _obtain(self, api, signer, names=()):
        """A certificate and its key. A request that is denied or deleted is filed anew."""
        while True:
            key = certificates.new_key()
            request = csr.build(self._name, signer, names=names, key=key)
            if certificate := self._file_and_wait(api, request):
                return decoded(certificate) + key
            self._guest.sleep(2)

    def _file_and_wait(self, api, request):
        guest, name = self._guest, request["metadata"]["name"]

        def file():
            self._end_if_restarted()
            with ignoring(409):
                api.create(request)

        def is_settled():
            self._end_if_restarted()
            self._renew_lease()
            # The cluster's own watch spares the API server a poll from every node.
            seen = self._cluster.find(csr.KIND, name)
            if not seen:
                return name in self._cluster.control_plane.csrs and not self._cluster.api.get(
                    csr.KIND, name
                )
            refused = condition(seen, "Denied") or condition(seen, "Failed")
            return refused or "certificate" in seen["status"]

        guest.retry("filing a CSR", file)
        guest.wait_for(is_settled, f"approval of {name} ({request['spec']['signerName']})")
        settled = guest.retry("fetching a certificate", lambda: api.get(csr.KIND, name))
        return settled and settled["status"].get("certificate")

    def _register(self, api):
        self._end_if_restarted()
        guest = self._guest
        labels = {"kubernetes.io/hostname": self._name, "kubernetes.io/os": "linux"}
        if self._role == "master":
            labels |= {MASTER: "", "node-role.kubernetes.io/control-plane": ""}
            spec = {"taints": [{"key": MASTER, "effect": "NoSchedule"}]}
        else:
            labels, spec = labels | {WORKER: ""}, {}
        metadata = {"labels": labels, "annotations": {CHASSIS_ID: self._chassis_id}}
        with ignoring(409):
            api.create(resource("Node", self._name, metadata=metadata, spec=spec))
            guest.sleep(self._cluster.network_seconds)
        with guest.powered():
            self._cluster.kubelets[self._name] = guest
        if node := api.get("Node", self._name):
            self._report(api, node)

    def _report(self, api, node):
        guest, hardware = self._guest, self._guest.hardware
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        if not self._has_network(node):
            ready |= {"status": "False", "reason": "KubeletNotReady"}
            ready["message"] = "NetworkPluginNotReady: no CNI configuration file"
        else:
            ready["message"] = "kubelet is posting ready status"
        status = {
            "conditions": [ready | {"lastTransitionTime": timestamp()}],
            "addresses": [
                {"type": "InternalIP", "address": guest.addressing.address},
                {"type": "Hostname", "address": self._name},
            ],
            "capacity": {"cpu": str(hardware.cores), "memory": f"{hardware.memory_mib * 1024}Ki"},
            "nodeInfo": {
                "bootID": guest.boot_id,
                "systemUUID": hardware.uuid,
                "kubeletVersion": "v1.34.0",
            },
        }
        api.patch("Node", self._name, {"status": status}, subresource="status")
