"""Real etcd, kube-apiserver and kube-controller-manager, on loopback."""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

from ...tools import find
from ...waiting import wait_until
from .. import certificates, wire
from ..installer import pki
from . import csr
from .accounts import Accounts
from .api import Api, condition, resource

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "oc", "openssl")
MCO = "openshift-machine-config-operator"
SERVING_AUTHORITY = "kube-apiserver-lb-signer"
# There is no node lifecycle controller: `Workloads` does its job, and much sooner.
CONTROLLERS = (
    "csrapproving,csrsigning,clusterrole-aggregation,daemonset,deployment,disruption,namespace,"
    "persistentvolume-binder,pv-protection,pvc-protection,replicaset,serviceaccount,"
    "garbagecollector"
)
LATER_SIGNERS = "csr-signers", "kube-system"  # a Secret, so that a restore takes it back
ROLES = {
    "system:node-bootstrapper": f"system:serviceaccounts:{MCO}",
    "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient": "system:nodes",
    "cluster-admin": "system:cluster-admins",
}


class ControlPlane:
    """`with ControlPlane(directory) as plane:` needs neither root nor a lab.

    api         a client with the administrator's certificate
    kubeconfig  the path of the same for `oc`; the server is https://127.0.0.1:`port`
    accounts    the `Accounts` of the OAuth server
    csrs        a `csr.History`
    kubelet_signers  the certificate and key of each that there has been, the newest last
    """

    def __init__(self, directory, zone="okd.lab.example", tls=None, namespace=None):
        self.directory = Path(directory)
        self.tls = tls or pki.generate()
        self.authority = self.tls[f"{SERVING_AUTHORITY}.crt"]
        self._zone, self.accounts = zone, Accounts()
        self.csrs = csr.History()
        self._entered = namespace.entered if namespace else contextlib.nullcontext
        self._cleanup = contextlib.ExitStack()
        self._processes, self._controllers = {}, CONTROLLERS.split(",")
        self.kubelet_signers = [self.tls["kubelet-signer.crt"] + self.tls["kubelet-signer.key"]]
        self.api = Api(None, "", None)
        try:
            self._start(zone)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.api.is_closed = True
        self._cleanup.close()

    def connect(self, *_):
        with self._entered():
            return socket.create_connection(("127.0.0.1", self.port), timeout=10)

    def oc(self, *arguments, check=True, stdin=None, timeout=120):
        """The real oc as the administrator. Returns the finished process."""
        cache = f"--cache-dir={self.directory / 'oc-cache'}"
        command = [find("oc"), f"--kubeconfig={self.kubeconfig}", cache, *map(str, arguments)]
        with self._entered():
            done = subprocess.run(
                command, input=stdin, capture_output=True, text=True, timeout=timeout
            )
        if check and done.returncode:
            raise AssertionError(f"oc {arguments} failed:\n{done.stdout}{done.stderr}")
        return done

    def as_token(self, token):
        return Api(self.connect, self._server, certificates.client_context(self.authority), token)

    def as_bootstrapper(self):
        return self.as_token(self.bootstrapper_token)

    def as_node(self, name):
        identity = certificates.issue(
            self.tls, "kubelet-signer", f"system:node:{name}", organization="system:nodes"
        )
        return self._as(identity)

    def file_csr(self, node, signer=csr.CLIENT, *, by=None, **options):
        """File `csr.build(...)` and return its name. `by` is a client, if not the usual one."""
        by = by or (self.as_bootstrapper() if signer == csr.CLIENT else self.as_node(node))
        return by.create(csr.build(node, signer, **options))["metadata"]["name"]

    def is_approved(self, name):
        return condition(self.api.get(csr.KIND, name), "Approved")

    def change_kubelet_signer(self):
        """As on a cluster's first day, and every 15 days. The earlier signers stay trusted."""
        name = f"kube-csr-signer-{len(self.kubelet_signers)}"
        tls = pki.generate({name: 30})
        self.kubelet_signers.append(signer := tls[f"{name}.crt"] + tls[f"{name}.key"])
        stored = json.dumps([*self._stored_signers(), signer])
        self.api.apply(resource("Secret", *LATER_SIGNERS, data={"all": pki.encoded(stored)}))
        self._start_controllers()
        client = self._as(certificates.issue(tls, name, "probe", organization="system:masters"))
        wait_until(lambda: _answers(client), "the API server to trust the new signer", 90)

    def add_controller(self, name):
        if name not in self._controllers:
            self._controllers.append(name)
            self._start_controllers()

    def save_snapshot(self, path):
        self.etcdctl("snapshot", "save", path).check_returncode()

    def etcdctl(self, *words, endpoints=()):
        program = Path(find("etcd")).resolve().with_name("etcdctl")
        environment = {"ETCDCTL_ENDPOINTS": ",".join(endpoints) or self._etcd}
        with self._entered():
            return subprocess.run(
                [program, *words], env=environment, capture_output=True, timeout=60
            )

    def stop_api(self):
        """With the lone etcd that it began with."""
        while self._processes:
            _, process = self._processes.popitem()
            process.kill()
            process.wait()

    def show_for_api(self, identity):
        """Under the name api.ZONE, or its own for None. The server watches that file."""
        text = identity or (self.directory / "serving.pem").read_text()
        if (file := self.directory / "named.pem").read_text() != text:
            file.write_text(text)

    def serve_accounts(self):
        with self._entered():
            listening = socket.create_server(("127.0.0.1", 0))
        tls = certificates.server_context((self.directory / "serving.pem").read_text())
        listener = wire.Listener(listening, wire.http_service(self.accounts.respond, tls))
        self._cleanup.callback(listener.close)
        self.accounts.register(self.api, listener.port)

    def _as(self, identity):
        context = certificates.client_context(self.authority, identity)
        return Api(self.connect, self._server, context)

    def _start(self, zone):
        with self._entered(), contextlib.ExitStack() as reserved:
            webhook = socket.create_server(("127.0.0.1", 0))
            free = (reserved.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "123")
            self.port, etcd_port, peer_port = (each.getsockname()[1] for each in free)
        reviewer = wire.Listener(webhook, wire.http_service(self._review_token))
        self._cleanup.callback(reviewer.close)
        self._server = f"https://127.0.0.1:{self.port}"
        self._etcd = f"http://127.0.0.1:{etcd_port}"
        self.api = self._as(self.tls["admin.crt"] + self.tls["admin.key"])
        self._write_files(zone, reviewer.port)

        peer = f"http://127.0.0.1:{peer_port}"
        self._spawn(
            "etcd",
            f"--data-dir=etcd --unsafe-no-fsync --listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd} --listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        self.start_api([self._etcd])
        self._admit_nodes()
        self.api.follow(csr.KIND, self.csrs.observe)

    def start_api(self, etcd_servers):
        self._use_signers([])
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={','.join(etcd_servers)} --etcd-prefix=kubernetes.io",
            f"--bind-address=127.0.0.1 --secure-port={self.port}",
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none",
            "--tls-cert-file=serving.pem --tls-private-key-file=serving.pem",
            f"--tls-sni-cert-key=named.pem,named.pem:api.{self._zone} --allow-privileged",
            "--client-ca-file=clients.crt --authorization-mode=Node,RBAC",
            "--authentication-token-webhook-config-file=webhook.json",
            "--authentication-token-webhook-version=v1",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=172.30.0.0/16 --enable-priority-and-fairness=false",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_until(self._is_ready, "kube-apiserver", timeout=180, interval=0.2)
        self._start_controllers()

    def _start_controllers(self):
        """Or starts them again, with the kubelet signers that etcd holds."""
        if running := self._processes.pop("kube-controller-manager", None):
            running.kill()
            running.wait()
        self._use_signers(self._stored_signers())
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig=kubeconfig --controllers={','.join(self._controllers)}",
            "--leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=200",
            "--cluster-signing-cert-file=csr-signer.pem --cluster-signing-key-file=csr-signer.pem",
        )

    def _stored_signers(self):
        secret = self.api.get("Secret", *LATER_SIGNERS)
        return json.loads(pki.decoded(secret["data"]["all"])) if secret else []

    def _use_signers(self, later):
        """What the cert syncers do. The API server watches its file, and skips the keys in it."""
        signers = [self.kubelet_signers[0], *later]
        (self.directory / "csr-signer.pem").write_text(signers[-1])
        trusted = "".join([self.tls["admin-kubeconfig-signer.crt"], *signers])
        (self.directory / "clients.new").write_text(trusted)
        (self.directory / "clients.new").replace(self.directory / "clients.crt")

    def _write_files(self, zone, webhook_port):
        # No node's address is in the certificate, as none is in the real one.
        names = [f"api.{zone}", f"api-int.{zone}", "127.0.0.1"]
        webhook = pki.kubeconfig("oauth", f"http://127.0.0.1:{webhook_port}", "", {})
        files = self.tls | {
            "serving.pem": certificates.issue(self.tls, SERVING_AUTHORITY, "api", names=names),
            "accounts.key": certificates.new_key(),
            "webhook.json": json.dumps(webhook),
            "kubeconfig": json.dumps(pki.admin_kubeconfig("lab", self._server, self.tls)),
        }
        files["named.pem"] = files["serving.pem"]
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.directory / name).write_text(text)
        self.kubeconfig = self.directory / "kubeconfig"

    def _spawn(self, program, *flags):
        with (self.directory / f"{program}.log").open("w") as log, self._entered():
            process = self._processes[program] = subprocess.Popen(
                [find(program), *" ".join(flags).split()],
                cwd=self.directory,
                env={"GOGC": "300"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _is_ready(self):
        for program, process in self._processes.items():
            if process.poll() is not None:
                log = (self.directory / f"{program}.log").read_text()
                raise RuntimeError(f"{program} stopped:\n{log[-2000:]}")
        return _answers(self.api)

    def _admit_nodes(self):
        self.api.create(resource("Namespace", MCO))
        self.api.create(resource("ServiceAccount", "node-bootstrapper", MCO))
        for role, group in ROLES.items():
            binding = {
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "Group", "name": group}],
            }
            self.api.create(resource("ClusterRoleBinding", f"openshift:{role}", **binding))
        lasting = {"spec": {"expirationSeconds": 365 * 86400}}
        issued = self.api.post("ServiceAccount", "node-bootstrapper", MCO, "token", lasting)
        self.bootstrapper_token = issued["status"]["token"]

    def _review_token(self, request):
        review = json.loads(request.body)
        user = self.accounts.bearer(review["spec"]["token"])
        review["status"] = {"authenticated": bool(user), "user": user or {}}
        return wire.Reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})


def _answers(client):
    try:
        return client.request("GET", "/readyz")
    except wire.FAILURES:
        return False
