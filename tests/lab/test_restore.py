"""What upstream's scripts, kubelets and network make of a restore, and of a machine made again."""

import re
import uuid

import pytest

from tests.lab import recovery
from tests.lab.recovery import MEMBERS, write, written
from tests.testbed.okd.cluster.api import condition
from tests.testbed.okd.node.kubelet import CHASSIS_ID
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
CHANGES = {"cluster.drainTimeout": "20s", "cluster.installTimeout": "3m"}
WORKER = "compute-1"
RENEWAL = "/var/lib/kubelet/pki -name '*.pem'"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    changes = CHANGES | {"workers.compute.count": 1}
    with recovery.with_real_etcd("minimal", tmp_path_factory.mktemp("lab"), changes) as lab:
        write(lab, "before")
        lab.say("backup", "--out", "saved")
        yield lab


def node_uids(lab):
    return {node["metadata"]["name"]: node["metadata"]["uid"] for node in lab.okd.api.list("Node")}


def commands_with(lab, name, text):
    return [line for line in lab.node(name).commands if text in line]


def test_a_vm_that_gets_another_uuid_keeps_its_node_and_its_member(lab):
    before = node_uids(lab), dict(lab.okd.cluster.etcd.members)
    for config in (lab.vm(name).config for name in (MEMBERS[1], WORKER)):
        config["smbios1"] = re.sub("uuid=[^,]+", f"uuid={uuid.uuid4()}", config["smbios1"])
    with lab.no_vm_touched():
        lab.up("--refresh")
    assert (node_uids(lab), lab.okd.cluster.etcd.members) == before
    mark = lab.okd.api.get("Node", WORKER)["metadata"]["annotations"]["okd-infra/vm"]
    assert mark in lab.vm(WORKER).config["smbios1"]
    lab.assert_etcd_is_whole()


def test_a_blank_vm_that_has_taken_over_a_node_gets_a_new_one(lab):
    """As when the helper's timer has let it in, while no update ran."""
    old = {"okd-infra/vm": "of-the-old-vm", CHASSIS_ID: "of-the-old-install"}
    lab.okd.api.patch("Node", WORKER, {"metadata": {"annotations": old}})
    wait_until(lambda: WORKER not in lab.ready_nodes(), "a node without a network")
    before = node_uids(lab)
    with lab.no_vm_touched():
        recovery.converge_again(lab)
    assert [name for name, uid in node_uids(lab).items() if uid != before[name]] == [WORKER]
    wait_until(lambda: WORKER in lab.ready_nodes(), "the new Node")


def test_a_dry_run_says_what_a_restore_would_do_and_changes_nothing(lab):
    state = lab.state()["resources"]
    with lab.no_vm_touched():
        output = lab.say("restore", "saved", "--rebuild", MEMBERS[0], "--dry-run")
    assert f"~ VM {lab.vm_name(MEMBERS[0])}: id " in output
    assert f"restores it on {MEMBERS[1]}" in output
    assert lab.state()["resources"] == state
    assert not any(commands_with(lab, name, "okd-infra-restore") for name in MEMBERS)


def test_a_restore_reaches_back_before_a_new_signer_and_a_replaced_worker(lab):
    cluster = lab.okd.cluster
    cluster.control_plane.change_kubelet_signer()
    cluster.expire_kubelet_certificates()
    lab.expect_new_vms(WORKER)
    lab.say("replace", WORKER, "--yes")
    nodes = [lab.node(name) for name in (*MEMBERS, WORKER)]
    wait_until(lambda: all(node.has_serving_certificate for node in nodes), "the timer", 150)
    write(lab, "after")
    with lab.no_vm_touched():
        output = lab.say("restore", "saved", "--yes")
    assert f"deleted the Node {WORKER}" in output
    assert all(commands_with(lab, name, RENEWAL) for name in (*MEMBERS, WORKER))
    assert written(lab) == {"before"}
    lab.assert_etcd_is_whole()
    lab.assert_converged()


def test_a_second_restore_works_on_another_node_and_resumes_after_a_late_failure(lab):
    etcd = lab.okd.cluster.etcd
    restores, renewals = etcd.restores, commands_with(lab, WORKER, RENEWAL)
    for name in MEMBERS:
        lab.node(name).containers.append(("tenant", "etcd"))
    write(lab, "after")
    lab.expect_new_vms(MEMBERS[0])
    command = "restore", "saved", "--yes", "--rebuild", MEMBERS[0]
    lab.okd.cluster.break_operator("dns")
    run = lab.start_verb(*command)
    run.wait_for("Waiting for a healthy cluster")
    lab.kill(run)
    assert written(lab) == {"before"}
    write(lab, "since")
    lab.okd.cluster.mend_operator("dns")
    with lab.no_vm_touched():
        assert "is not restored again" in lab.say(*command)
    assert (written(lab), etcd.restores) == ({"before", "since"}, restores + 1)
    assert commands_with(lab, WORKER, RENEWAL) == renewals
    lab.assert_etcd_is_whole()
    lab.assert_converged()
    assert "Every object" in lab.say("restore", "saved", "--dry-run")


def test_a_single_node_survives_a_reboot_right_after_its_restore(tmp_path):
    with recovery.with_real_etcd("single-node", tmp_path, CHANGES) as lab:
        write(lab, "before")
        lab.say("backup", "--out", "saved")
        write(lab, "after")
        assert "okd-infra restore" in lab.refused("replace", "okd-sno", "--yes")
        lab.say("restore", "saved", "--yes")
        lab.vm("okd-sno").shut_down()
        lab.vm("okd-sno").start()
        wait_until(lambda: lab.okd.cluster.etcd.healthy, "etcd")
        wait_until(lambda: lab.okd.cluster.etcd.etcdctl("get", "x").returncode == 0, "its answer")
        assert written(lab) == {"before"}
        recovery.lose(lab, "okd-sno")
        assert "okd-infra reinstall" in lab.refused("restore", "saved", "--yes")
        lab.say("reinstall", "--confirm", lab.stack.get("cluster.name"))
        assert lab.ready_nodes() == {"okd-sno"}


def test_before_4_18_the_vip_moves_to_the_restored_member(tmp_path):
    changes = CHANGES | {"cluster.distribution": "openshift", "cluster.version": "4.17.30"}
    with recovery.with_real_etcd("compact-vips", tmp_path, changes) as lab:
        names = [node.name for node in lab.plan.control_plane]
        write(lab, "before")
        lab.say("backup", "--out", "saved")
        write(lab, "after")
        # The first holds the VIP, and this has another one chosen for the restore.
        holder = lab.okd.cluster.api_vip_holders[0].hostname
        lab.node(holder).containers.append(("tenant", "etcd"))
        lab.say("restore", "saved", "--yes")
        assert not commands_with(lab, holder, "cluster-restore.sh")
        assert written(lab) == {"before"}
        assert lab.okd.api.get("KubeScheduler", "cluster")["spec"]["forceRedeploymentReason"]
        for name in names:
            listed = lab.say("ssh", name, "--", "sudo", "ls", "/etc/kubernetes/manifests")
            assert "keepalived.yaml" in listed
            assert condition(lab.okd.api.get("Node", name), "Ready")
        lab.assert_etcd_is_whole()
        lab.assert_converged()
