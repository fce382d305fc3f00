"""What the rehearsals have in common."""

import base64
import json
import re
import shutil
import socket
import ssl
import sys
from contextlib import contextmanager
from pathlib import Path

import dns.message
import dns.query

from okd_infra.config.stackfile import read_stack_file
from okd_infra.plan import History
from okd_infra.plan.load import load
from tests.testbed.lab import Lab
from tests.testbed.okd.cluster.api import condition, resource
from tests.testbed.stack_file import StackFile
from tests.testbed.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


class Rehearsal(Lab):
    """An example's lab. It keeps all that was printed, to be searched for secrets."""

    def __init__(self, example, directory, changes=(), *, real_firmware=(), **options):
        stack = StackFile(EXAMPLES / f"{example}.yaml")
        for key, value in {"cluster.installTimeout": "10m", **dict(changes)}.items():
            stack.set(key, value)
        vms = [f"{stack.get('cluster.name')}-{name}" for name in real_firmware]
        super().__init__(stack.settings, directory, real_firmware=vms, **options)
        self.printed, self._made_again = [], set()

    def __enter__(self):
        super().__enter__()
        if self.stack.get("addons"):
            shutil.copytree(EXAMPLES / "addons", self.project.directory / "addons")
        return self

    @property
    def plan(self):
        return load(read_stack_file(self.project.stack_file), History(is_installed=True)).plan

    @property
    def helper(self):
        return str(self.plan.helpers[0].ip)

    def vm(self, name):
        return self.proxmox.vm(self.vm_name(name))

    def vm_name(self, name):
        return f"{self.stack.get('cluster.name')}-{name}"

    def node(self, name):
        return self.okd.nodes[self.vm_name(name)]

    def up(self, *options, check=True):
        output = self.pulumi("up", "--skip-preview", "--suppress-outputs", *options, check=False)
        self.printed.append(output)
        assert output.returncode == 0 or not check, f"{output}\n{self.okd.describe()}"
        return output

    def up_as_told(self, *options):
        """With a repair, but only where the message or the troubleshooting page asks for one."""
        output = self.up(*options, check=False)
        if not output.returncode:
            return output
        asks = "okd-infra repair" in output or "snapshot integrity failure" in output
        assert asks, f"{output}\n{self.okd.describe()}"
        print("repair, and up", flush=True)
        self.say("repair", check=False)  # it fails while the helper is away, and says so
        return self.up()

    def failed_up(self, *options):
        output = self.up(*options, check=False)
        assert output.returncode, output
        return output

    def refusal(self):
        output = self.pulumi("preview", check=False)
        assert output.returncode, output
        assert "Traceback" not in output
        return output

    def start_up(self):
        return self.start_pulumi("up", "--skip-preview", "--suppress-outputs")

    def kill(self, update):
        update.kill()
        self.printed.append(update.output)
        self.pulumi("cancel")

    def mend_old_engines_state(self):
        places = {}
        for place, saved in enumerate(resources := self.state()["resources"]):
            places.setdefault(saved["urn"], place)
        if any(places.get(saved.get("parent"), 0) > place for place, saved in enumerate(resources)):
            assert "back in order" in self.say("repair", check=False)

    def start_verb(self, *arguments):
        return self.project.start(sys.executable, "-m", "okd_infra", *arguments)

    def refused(self, *arguments):
        with self.no_vm_touched():
            output = self.say(*arguments, check=False)
        assert output.returncode == 2, output
        assert "Traceback" not in output
        return output

    def write_program(self, component):
        program = f"import pulumi\nfrom okd_infra import Cluster\n{component}.export()\n"
        (self.project.directory / "__main__.py").write_text(program)

    def say(self, *arguments, check=True, typed=""):
        self.printed.append(output := self.cli(*arguments, check=False, stdin=typed))
        assert output.returncode == 0 or not check, f"{output}\n{self.okd.describe()}"
        return output

    def status(self):
        return json.loads(self.say("status", "--json"))

    @contextmanager
    def edited(self, changes):
        before = self.project.stack_file.read_bytes()
        for key, value in changes.items():
            self.edit(key, value)
        try:
            yield
        finally:
            self.project.stack_file.write_bytes(before)

    @contextmanager
    def vms_touched(self):
        """Yields a set that, afterwards, holds each (machine, action) of the meantime."""
        touched, start = set(), len(self.proxmox.journal)
        yield touched
        prefix = self.vm_name("")
        touched.update(
            (e.name.removeprefix(prefix), e.action) for e in self.proxmox.journal[start:]
        )

    @contextmanager
    def no_vm_touched(self):
        with self.vms_touched() as touched:
            yield
        assert touched == set()

    def urn(self, name):
        [found] = [r["urn"] for r in self.state()["resources"] if r["urn"].endswith(f"::{name}")]
        return found

    def ready_nodes(self):
        return {n["metadata"]["name"] for n in self.okd.api.list("Node") if condition(n, "Ready")}

    def assert_etcd_is_whole(self):
        """By real etcd's own account, and with the quorum guard on."""
        done = self.okd.cluster.etcd.etcdctl("endpoint", "health", "--cluster", "-w", "json")
        healths = [entry["health"] for entry in json.loads(done.stdout)]
        assert healths == [True] * len(self.plan.control_plane)
        assert not self.okd.api.get("Etcd", "cluster")["spec"].get("unsupportedConfigOverrides")

    def expect_new_vms(self, *names):
        """So that each counts as installed once, and only by its next install."""
        for name in names:
            self.node(name).installs = 0
            self._made_again.add(self.vm_name(name))

    def assert_converged(self):
        """One cluster, each node installed once and as planned, and nothing left to do."""
        plan = self.plan
        members = plan.control_plane + plan.workers
        wait_until(lambda: self.ready_nodes() == {m.name for m in members}, "Ready nodes", 30)
        assert len(self.okd.clusters) == 1
        # A VM that is made again starts with an empty drive, and the next step gives it its ISO.
        waited = self._made_again if plan.settings.cluster.boot == "iso" else ()
        assert {*self.okd.errors} <= {f"{vm}: no bootable device ()" for vm in waited}
        for machine in members:
            node = self.node(machine.name)
            assert (node.hostname, node.address) == (machine.name, str(machine.ip))
            assert (node.installs, node.install_disk) == (1, "scsi0")
            assert node.resolvers == tuple(map(str, plan.resolvers))
            assert node.mtu == plan.settings.network.mtu
            assert node.has_serving_certificate
        assert {
            vm for vm, node in self.okd.nodes.items() if node.ran_qemu
        } == self.okd.real_firmware
        self.up("--expect-no-changes")

    def assert_destroy_leaves_nothing(self, foreign=()):
        self.pulumi("destroy", "--skip-preview")
        if self.proxmox:
            assert self.proxmox.vm_names == list(foreign)
            assert self.proxmox.files() == []
        if self.kvm:
            assert self.kvm.leftovers() == list(foreign)
        assert not self.state().get("resources")

    def half_remove(self, worker):
        """Removes a pool's last worker in an update that fails between its Node and its VM."""
        pool, _, number = worker.rpartition("-")
        (folder := self.project.directory / "refused").mkdir(exist_ok=True)
        (folder / "map.yaml").write_text(
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: map, namespace: default}, typo: 1}"
        )
        changes = {f"workers.{pool}.count": int(number) - 1, "addons.own.manifests": "refused"}
        with self.no_vm_touched(), self.edited(changes):
            assert f"deleted the Node {worker}" in self.failed_up()

    def run_pod(self, name, node, *, is_guarded=False):
        """A guarded pod has a disruption budget that forbids its eviction."""
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
        labels = {"labels": {"app": name}}
        self.okd.api.create(resource("Pod", name, "default", metadata=labels, spec=spec))
        if is_guarded:
            budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
            self.okd.api.create(resource("PodDisruptionBudget", name, "default", spec=budget))
        wait_until(lambda: condition(self.okd.api.get("Pod", name, "default"), "Ready"), name, 30)

    def secret_values(self):
        outputs = self.outputs()
        key = re.search(r"client-key-data\W+(\S{100})", outputs["kubeconfig"])[1]
        values = {
            "token": self.secrets["proxmoxToken"].partition("=")[2],
            "SSH key": self.secrets["sshPrivateKey"].splitlines()[3],
            "kubeadmin": outputs["kubeadminPassword"],
            "kubeconfig": key[60:],
            "kubeconfig's key": base64.b64decode(key).decode().splitlines()[1],
        }
        if "pullSecret" in self.secrets:
            values["pull secret"] = json.loads(self.secrets["pullSecret"])["auths"]["quay.io"][
                "auth"
            ]
        return values


def resolve(client, server, name, kind="A", timeout=2):
    """The answers, or the name of the error code."""
    with client.entered():
        reply = dns.query.udp(dns.message.make_query(name, kind), str(server), timeout)
    found = sorted(item.to_text().removesuffix(".") for group in reply.answer for item in group)
    return found if reply.rcode() == 0 else reply.rcode().name


def dial(client, address, port, timeout=5):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with client.entered():
        return tls.wrap_socket(socket.create_connection((str(address), port), timeout))


def is_served(connection):
    connection.sendall(b"HEAD /readyz HTTP/1.1\r\nHost: api\r\n\r\n")
    return connection.recv(4096).startswith(b"HTTP/1.1 ")


def api_answers(client, address):
    try:
        with dial(client, address, 6443, timeout=1) as connection:
            return is_served(connection)
    except OSError:
        return False
