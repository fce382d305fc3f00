"""One worker with a real kubelet and containerd. Each test goes on from the one before."""

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.okd import certificates, wire
from tests.testbed.okd.cluster import csr
from tests.testbed.okd.cluster.api import condition, resource
from tests.testbed.okd.node.real import worker
from tests.testbed.okd.node.real.certificate_store import KINDS, CertificateStore
from tests.testbed.tools import require
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
NAME = "compute-1"
CHANGES = {"workers.compute.count": 1, "cluster.installTimeout": "6m"}
# Like a database, it needs a while to end. Its container's / has only busybox.
SLOW_TO_END = """
trap 'sleep 5; echo flushed >/node/journal; exit' TERM
echo started | tee /node/journal
sleep 99999 & wait
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    require(*worker.NEEDS, root=True)
    directory, before = tmp_path_factory.mktemp("lab"), worker.host_sysctls()
    with Rehearsal("minimal", directory, CHANGES, real_kubelets=[f"okd-{NAME}"]) as lab:
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        yield lab
    assert worker.host_sysctls() == before


@pytest.fixture(autouse=True)
def the_hosts_sysctls_stay():
    before = worker.host_sysctls()
    yield
    assert worker.host_sysctls() == before


def root(lab):
    return lab.vm(NAME).directory / "root"


def signers_in_use(lab):
    found = map(CertificateStore(root(lab)).current, KINDS)
    return {each and each.issuer.rfc4514_string().partition(",")[0] for each in found}


def run_pod(lab, name):
    container = {"name": "main", "image": "busybox", "imagePullPolicy": "Never"}
    container["command"] = ["/busybox", "sh", "-c", SLOW_TO_END]
    container["volumeMounts"] = [{"name": "node", "mountPath": "/node"}]
    volume = {"name": "node", "hostPath": {"path": "/home/core"}}
    spec = {"nodeName": NAME, "containers": [container], "volumes": [volume]}
    lab.okd.api.create(resource("Pod", name, "default", spec=spec))
    wait_until(lambda: condition(lab.okd.api.get("Pod", name, "default"), "Ready"), name, 90)


def log_of(lab, pod):
    """From the kubelet itself, whose certificate must be for its address and from a signer."""
    plane = lab.okd.cluster.control_plane
    admin = plane.tls["admin.crt"] + plane.tls["admin.key"]
    tls = certificates.client_context("".join(plane.kubelet_signers), admin)
    url = f"https://{lab.plan.machine(NAME).ip}:10250/containerLogs/default/{pod}/main"
    return wire.request(lab.okd.cluster.kubelets["control-plane-1"].connect, url, tls=tls).body


def assert_works(lab, pod):
    run_pod(lab, pod)
    assert log_of(lab, pod) == b"started\n"
    lab.okd.api.delete("Pod", pod, "default")
    wait_until(lambda: not lab.okd.api.get("Pod", pod, "default"), f"the end of {pod}", 90)


def test_it_joins_by_our_approver_and_runs_a_pod(lab):
    filed = lab.okd.cluster.control_plane.csrs.values()
    approved = {each.signer for each in filed if each.reason == "PlannedNode"}
    assert approved == {csr.CLIENT, csr.SERVING}
    info = lab.okd.api.get("Node", NAME)["status"]["nodeInfo"]
    assert info["containerRuntimeVersion"].startswith("containerd://")
    assert info["systemUUID"] in lab.vm(NAME).config["smbios1"]
    assert_works(lab, "first")
    lab.assert_converged()


def test_a_drain_lets_a_pod_end_before_the_vm_does(lab):
    run_pod(lab, "database")
    boot = lab.okd.api.get("Node", NAME)["status"]["nodeInfo"]["bootID"]
    lab.say("restart", NAME)
    assert (root(lab) / "home/core/journal").read_text() == "flushed\n"
    assert not lab.okd.api.get("Pod", "database", "default")
    node = lab.okd.api.get("Node", NAME)
    assert node["status"]["nodeInfo"]["bootID"] != boot
    assert not node["spec"].get("unschedulable")
    assert_works(lab, "after-the-drain")


def test_it_registers_again_when_its_removal_is_cancelled(lab):
    served_with = CertificateStore(root(lab)).current("server")
    lab.half_remove(NAME)
    with lab.no_vm_touched():
        lab.up()
    assert_works(lab, "after-the-return")
    assert CertificateStore(root(lab)).current("server") not in (None, served_with)
    lab.assert_converged()


def test_start_brings_it_back_after_its_certificates_have_expired(lab):
    lab.say("stop", "--force")
    lab.okd.cluster.expire_kubelet_certificates()
    before = [*lab.okd.cluster.control_plane.csrs.values()]
    output = lab.say("start")
    assert f"approved the client certificate of {NAME}" in output
    filed = [each for each in lab.okd.cluster.control_plane.csrs.values() if each not in before]
    served = {each.username for each in filed if each.signer == csr.SERVING and each.reason}
    assert f"system:node:{NAME}" in served
    wait_until(lambda: None not in signers_in_use(lab), "the kubelet to store them", 10)
    assert_works(lab, "after-the-sleep")


def test_a_restore_to_before_a_change_of_signer_brings_it_back(lab):
    cluster = lab.okd.cluster
    cluster.spread_etcd()
    lab.say("backup", "--out", "before")

    cluster.control_plane.change_kubelet_signer()
    CertificateStore(root(lab)).age(cluster.control_plane.kubelet_signers, days_left=1)
    lab.node(NAME).kubelet_restarts += 1  # it reads the dates, and finds that it is time to renew
    wait_until(lambda: signers_in_use(lab) == {"CN=kube-csr-signer-1"}, "both renewals", 240)

    lab.say("restore", "before", "--yes")
    assert signers_in_use(lab) == {"CN=kubelet-signer"}
    assert_works(lab, "after-the-restore")
    lab.assert_converged()


def test_destroy_leaves_nothing(lab):
    lab.assert_destroy_leaves_nothing()
