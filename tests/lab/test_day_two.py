"""One cluster's life after its install. Each test goes on from the one before."""

import tarfile

import pytest

from tests.lab.support import Rehearsal, api_answers, dial, resolve
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    changes = {"workers.compute.count": 2, "cluster.drainTimeout": "8s"}
    with Rehearsal("standard", tmp_path_factory.mktemp("lab"), changes) as lab:
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        yield lab


@pytest.fixture(scope="module")
def client(lab):
    return lab.client("192.168.40.240")


def test_edits_that_cannot_apply_are_refused_and_the_record_survives(lab):
    with lab.edited({"cluster.baseDomain": "other.example", "controlPlane.count": 1}):
        output = lab.failed_up()
    assert "cluster.baseDomain: is other.example" in output
    assert "controlPlane.count: is 1" in output
    with lab.edited({"workers.compute.firstIp": "192.168.40.71", "controlPlane.disk": "110GiB"}):
        output = lab.refusal()
    assert "workers.compute.firstIp: gives compute-1 the address" in output
    assert "controlPlane.disk: is 110 GiB" in output


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cluster.name", "other"),
        ("cluster.installer", "agent"),
        ("cluster.podNetwork", "10.200.0.0/14"),
        ("network.cidr", "192.168.40.0/23"),
        ("network.gateway", "192.168.40.2"),
        ("helper.ip", "192.168.40.16"),
    ],
)
def test_each_frozen_setting_is_named(lab, key, value):
    with lab.edited({key: value}):
        assert f"{key}: " in lab.refusal()


def test_a_new_pool_joins_with_the_live_clusters_data_and_nothing_else_changes(lab, client):
    lab.ssh(lab.helper, "sudo rm -r /var/www/okd-infra/ignition /var/www/okd-infra/coreos")
    lab.edit("workers.edge", {"count": 1, "firstIp": "192.168.40.71", "infra": True})
    with lab.vms_touched() as touched:
        with lab.okd.hold("join") as hold:
            update = lab.start_up()
            hold.wait()
            dial(client, lab.helper, 443).close()  # the old routers serve until the new one can
        assert "approved the serving certificate of edge-1" in update.finish()
    assert {name for name, _ in touched} == {"edge-1"}
    assert (
        "node-role.kubernetes.io/infra" in lab.okd.api.get("Node", "edge-1")["metadata"]["labels"]
    )
    wait_until(lambda: set(lab.okd.cluster.router_nodes) == {"edge-1"}, "the routers to move", 30)
    lab.assert_converged()


def test_a_blocked_drain_stops_the_update_and_leaves_the_worker_whole(lab, client):
    lab.run_pod("database", "edge-1", is_guarded=True)
    lab.edit("workers.edge", None)
    with lab.vms_touched() as touched:
        output = lab.failed_up()
    assert "default/database stays" in output
    assert touched == set()
    assert not lab.okd.api.get("Node", "edge-1")["spec"].get("unschedulable")
    assert resolve(client, lab.helper, "edge-1.okd.lab.example") == ["192.168.40.71"]
    wait_until(lambda: set(lab.okd.cluster.router_nodes) == {"edge-1"}, "the routers to stay", 30)


def test_a_removed_worker_is_drained_before_its_records_vm_and_node_go(lab, client):
    lab.okd.api.delete("PodDisruptionBudget", "database", "default")
    lab.edit("cluster.drainTimeout", "2m")
    with lab.vms_touched() as touched:
        output = lab.up()
    assert touched == {("edge-1", "stop"), ("edge-1", "destroy")}
    assert output.index("draining edge-1: 0 pods") < output.index("reloading haproxy")
    assert lab.okd.api.get("Pod", "database", "default") is None
    assert lab.okd.api.get("Node", "edge-1") is None
    assert resolve(client, lab.helper, "edge-1.okd.lab.example") == "NXDOMAIN"


def test_new_sizes_and_a_new_version_reboot_nothing(lab):
    lab.okd.publish("4.21.0-okd-scos.12")
    lab.edit("cluster.version", "4.21.0-okd-scos.12")
    lab.edit("workers.compute.cores", 4)
    with lab.vms_touched() as touched:
        output = lab.up()
    assert "only updates oc on the helper" in output
    assert "openshift-install" not in output
    assert {action for _, action in touched} == {"configure"}
    assert lab.vm("compute-1").cores == 2


def test_restart_stops_rather_than_risk_the_quorum(lab):
    lab.okd.cluster.break_operator("etcd", "a member is unhealthy")
    with lab.vms_touched() as touched:
        output = lab.say("restart", "control-plane-1", check=False)
    lab.okd.cluster.mend_operator("etcd")
    assert "a member is unhealthy" in output
    assert touched == set()


def test_restart_applies_the_sizes_one_node_at_a_time(lab):
    start = len(lab.proxmox.journal)
    lab.say("restart")
    lab.say("restart", "control-plane-2")
    events = lab.proxmox.journal[start:]
    assert [event.action for event in events] == ["shutdown", "configure", "start"] * 3
    assert lab.vm("compute-1").cores == lab.vm("compute-2").cores == 4
    assert lab.okd.cluster.quorum_losses == 0
    assert not any(node["spec"].get("unschedulable") for node in lab.okd.api.list("Node"))


def test_files_edited_by_hand_show_in_doctor_and_repair_restores_them(lab, client):
    lab.ssh(lab.helper, "sudo sed -i /api/d /etc/okd-infra/hosts && sudo systemctl stop haproxy")
    findings = lab.say("doctor")
    assert "/etc/okd-infra/hosts was changed by hand" in findings
    assert "haproxy is stopped" in findings
    assert "restored /etc/okd-infra/hosts" in lab.say("repair")
    assert resolve(client, lab.helper, "api.okd.lab.example") == [lab.helper]
    assert api_answers(client, lab.helper)


def test_a_deleted_helper_comes_back_to_the_same_cluster(lab, client):
    kubeconfig = lab.outputs()["kubeconfig"]
    lab.vm("helper").destroy()
    with lab.vms_touched() as touched:
        output = lab.up("--refresh")
    assert {name for name, _ in touched} == {"helper"}
    assert "openshift-install" not in output
    assert lab.outputs()["kubeconfig"] == kubeconfig
    assert api_answers(client, lab.helper)
    assert lab.say("oc", "get", "nodes").count(" Ready ") == 5
    lab.assert_converged()


def test_an_edit_that_needs_a_new_helper_replaces_that_vm_alone(lab):
    lab.edit("helper.user", "keeper")
    with lab.vms_touched() as touched:
        lab.up()
    assert {name for name, _ in touched} == {"helper"}
    assert ("helper", "destroy") in touched
    lab.assert_converged()


def test_a_deleted_worker_is_installed_again(lab):
    lab.vm("compute-2").destroy()
    del lab.okd.nodes[lab.vm_name("compute-2")]
    lab.up("--refresh")
    lab.assert_converged()


def test_a_worker_whose_update_was_killed_can_be_taken_back(lab):
    with lab.edited({"workers.brief": {"count": 1, "firstIp": "192.168.40.81"}}):
        with lab.okd.hold("join") as hold:
            update = lab.start_up()
            hold.wait()
            update.wait_for("nodes 5/6")
            lab.kill(update)
        wait_until(lambda: "brief-1" in lab.ready_nodes(), "the worker to join by itself", 60)
    lab.up()
    assert lab.okd.api.get("Node", "brief-1") is None
    lab.assert_converged()


def test_finishing_steps_bind_claims_and_replace_kubeadmin(lab):
    lab.pulumi("config", "set", "--secret", "--path", "adminPasswords.ada", stdin=PASSWORD)
    lab.edit(
        "finish",
        {
            "nfs": True,
            "nfsVolumes": 3,
            "registry": "claim",
            "defaultCatalogs": False,
            "admins": ["ada"],
            "removeKubeadmin": True,
            "snapshot": True,
        },
    )
    assert PASSWORD not in lab.up()
    api = lab.okd.api
    size = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    api.create(resource("PersistentVolumeClaim", "mine", "default", spec=size))

    def bound():
        return {
            c["metadata"]["name"]
            for c in api.list("PersistentVolumeClaim")
            if c["status"]["phase"] == "Bound"
        }

    wait_until(lambda: bound() == {"mine", "okd-infra-registry"}, "both claims to bind", 60)
    assert api.get("Config", "cluster")["spec"]["storage"]["pvc"] == {"claim": "okd-infra-registry"}
    assert api.get("OperatorHub", "cluster")["spec"] == {"disableAllDefaultSources": True}
    assert lab.okd.cluster.oauth.logins == ["ada"]
    assert lab.okd.cluster.control_plane.accounts.oauthaccesstokens == {}
    kept = lab.ssh(lab.helper, "sudo grep -rIh '' /run/okd-infra /var/lib/okd-infra/state.json")
    assert PASSWORD not in kept + lab.ssh(lab.helper, "sudo journalctl") + str(lab.state())
    assert api.get("Secret", "kubeadmin", "kube-system") is None
    assert list(lab.vm("control-plane-1").snapshots) == ["clean-install"]
    lab.up("--expect-no-changes")


def test_a_helper_with_volumes_is_not_replaced_nor_its_export_dropped(lab):
    with lab.edited({"helper.user": "another"}):
        assert "holds the volumes of finish.nfs" in lab.refusal()
    [urn] = [r["urn"] for r in lab.state()["resources"] if r["urn"].endswith("helper-vm")]
    assert "protect" in lab.pulumi("preview", "--replace", urn, check=False)
    with lab.edited({"finish.nfs": False, "finish.registry": "emptyDir"}):
        assert "default/mine" in lab.failed_up()
    with lab.no_vm_touched():
        assert "protect" in lab.pulumi("destroy", "--skip-preview", check=False)
    assert [r.get("protect") for r in lab.state()["resources"] if r["urn"] == urn] == [True]


def test_finishing_steps_can_be_changed_later(lab):
    lab.edit("finish.registry", "emptyDir")
    lab.edit("finish.defaultCatalogs", True)
    lab.edit("protect", True)
    lab.up()
    storage = lab.okd.api.get("Config", "cluster")["spec"]["storage"]
    assert storage.keys() - {"managementState"} == {"emptyDir"}
    assert lab.okd.api.get("OperatorHub", "cluster")["spec"]["sources"][0]["disabled"] is False


def test_backup_fetches_etcd_and_the_credentials_privately(lab):
    lab.say("backup", "--out", "saved")
    files = {file.name: file for file in (lab.project.directory / "saved").glob("[!.]*")}
    assert set(files) == {"etcd.tar", "kubeconfig", "kubeadmin-password"}
    assert {file.stat().st_mode & 0o777 for file in files.values()} == {0o600}
    with tarfile.open(files["etcd.tar"]) as archive:
        assert any("snapshot_" in entry.name and entry.size > 100_000 for entry in archive)


def test_after_a_long_sleep_start_approves_known_nodes_and_no_stranger(lab):
    assert "may not recover" in lab.say("stop", check=False)
    stranger = lab.okd.cluster.control_plane.file_csr("intruder")
    start = len(lab.proxmox.journal)
    assert "signer expires" in lab.say("stop", "--force")
    lab.okd.cluster.expire_kubelet_certificates()
    output = lab.say("start")

    switched = [event for event in lab.proxmox.journal[start:] if event.action != "configure"]
    order = [event.name.split("-")[1] for event in switched]
    down = ["compute"] * 2 + ["control"] * 3 + ["helper"]
    assert order == down + down[::-1]
    assert "approved the client certificate" in output
    assert not lab.okd.cluster.control_plane.is_approved(stranger)
    assert len(lab.ready_nodes()) == 5


def test_protect_guards_against_destroy_and_destroy_waits_for_no_drain(lab):
    with lab.vms_touched() as touched:
        assert "protect" in lab.pulumi("destroy", check=False)
    assert touched == set()
    lab.run_pod("stubborn", "compute-1", is_guarded=True)
    lab.pulumi("state", "unprotect", "--all", "--yes")
    lab.assert_destroy_leaves_nothing()
