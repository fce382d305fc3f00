"""Years of one cluster with three real etcd members. Each test goes on from the one before."""

import json
import re
import shutil

import pytest

from tests.lab import recovery
from tests.lab.recovery import MEMBERS, NAS, lose, write, written
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
soak = pytest.mark.soak
CHANGES = {
    "workers.compute.count": 1,
    "cluster.drainTimeout": "20s",
    "cluster.installTimeout": "3m",
    "proxmox.hosts": ["pve1", "pve2", "pve3"],
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with recovery.with_real_etcd("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab:
        yield lab


def member_ids(lab):
    return {member["name"]: member["ID"] for member in lab.okd.cluster.etcd.members.values()}


def test_a_member_is_replaced_under_its_name_and_the_quorum_holds(lab):
    ids, mac = member_ids(lab), lab.vm(MEMBERS[1]).config["net0"]
    secret = lab.okd.api.get("Secret", f"etcd-peer-{MEMBERS[1]}", "openshift-etcd")
    lab.run_pod("witness", MEMBERS[1])
    assert "add --yes" in lab.refused("replace", MEMBERS[1])
    lab.expect_new_vms(MEMBERS[1])
    with lab.vms_touched() as touched:
        output = lab.say("replace", MEMBERS[1], typed="y\n")
    assert {name for name, _ in touched} == {MEMBERS[1]}
    assert output.index("0 pods left") < output.index("deleting the VM")
    assert lab.vm(MEMBERS[1]).config["net0"] == mac
    assert [name for name, now in member_ids(lab).items() if now != ids[name]] == [MEMBERS[1]]
    renewed = lab.okd.api.get("Secret", f"etcd-peer-{MEMBERS[1]}", "openshift-etcd")
    assert renewed["metadata"]["uid"] != secret["metadata"]["uid"]
    assert lab.okd.cluster.quorum_losses == 0
    lab.assert_etcd_is_whole()
    lab.assert_converged()


@soak
def test_no_healthy_member_goes_while_another_is_lost_and_a_refresh_rebuilds_that(lab):
    lose(lab, MEMBERS[0])
    output = lab.refused("replace", MEMBERS[2], "--yes")
    assert f"etcd is not healthy on {MEMBERS[0]}" in output
    lab.up("--refresh")
    lab.assert_etcd_is_whole()


@soak
def test_a_node_on_a_dead_host_is_rebuilt_on_another_and_has_no_twin(lab):
    node = next(name for name in MEMBERS if lab.vm(name).host == "pve3")
    lab.proxmox.hosts["pve3"].online = False
    lab.proxmox.shell(re.search("mv .*", lab.refused("replace", node, "--yes"))[0], host="pve2")
    lab.vm(node).machine, still_running = None, lab.vm(node).machine
    assert "it is still running" in lab.refused("replace", node, "--yes")
    still_running.cut_power()
    lab.expect_new_vms(node)
    lab.say("replace", node, "--yes")
    lab.proxmox.hosts["pve3"].online = True
    assert [vm.name for vm in lab.proxmox.vms.values() if vm.host == "pve3"] == []
    assert json.loads(lab.outputs()["okdInfra:cluster"])["machines"][node]["host"] == "pve2"
    lab.assert_etcd_is_whole()
    lab.assert_converged()


@soak
def test_a_worker_is_replaced_on_the_host_that_is_named(lab):
    assert "add --host with one of" in lab.refused("replace", "compute-1", "--host", "pve9", "-y")
    lab.expect_new_vms("compute-1")
    lab.say("replace", "compute-1", "--host", "pve3", "--yes")
    assert lab.vm("compute-1").host == "pve3"
    lab.assert_converged()


@soak
def test_a_member_that_was_replaced_by_hand_is_accepted(lab):
    """Its VM is new to the stack, and its Node still bears the old one's mark."""
    ids = member_ids(lab)
    old = {"metadata": {"annotations": {"okd-infra/vm": "of-the-old-vm"}}}
    lab.okd.api.patch("Node", MEMBERS[2], old)
    uid = lab.okd.api.get("Node", MEMBERS[2])["metadata"]["uid"]
    with lab.no_vm_touched():
        recovery.converge_again(lab)
    node = lab.okd.api.get("Node", MEMBERS[2])["metadata"]
    assert (node["uid"], member_ids(lab)) == (uid, ids)
    assert node["annotations"]["okd-infra/vm"] in lab.vm(MEMBERS[2]).config["smbios1"]


@soak
def test_backups_are_made_verified_copied_and_pruned_with_nobody_there(lab):
    lab.edit("backup", {"schedule": "daily", "keep": 2})
    lab.up()
    assert "only on the helper" in lab.say("status")
    lab.edit("backup.to", f"{NAS}:/tank/backup")
    assert "may write there" in lab.failed_up()
    copies = recovery.export(lab) / lab.plan.zone
    lab.up()
    assert "okd-infra-back-up.timer" in lab.ssh(lab.helper, "systemctl list-timers")
    write(lab, "before")
    lab.ssh(lab.helper, "sleep 1; sudo systemctl start okd-infra-back-up")
    listed = lab.say("backup", "--list").splitlines()
    assert [line.partition("  ")[2] for line in listed] == ["helper, backup.to"] * 2
    assert sorted(path.name for path in copies.iterdir()) == [line.split()[0] for line in listed]

    lab.okd.cluster.break_operator("etcd", progressing=True)
    lab.ssh(lab.helper, "sudo systemctl start --no-block okd-infra-back-up")
    wait_until(lambda: "operator is progressing. Aborting" in lab.say("status"), "a warning", 60)
    lab.okd.cluster.mend_operator("etcd")
    assert lab.say("backup", "--list").splitlines() == listed
    assert "last good backup: 0 minutes ago" in lab.say("status")


@soak
def test_a_backup_that_is_damaged_is_refused_before_anything_is_touched(lab):
    lab.say("backup", "--out", "saved")
    shutil.copytree(lab.project.directory / "saved", spoilt := lab.project.directory / "spoilt")
    with (spoilt / "etcd.tar").open("r+b") as archive:
        archive.seek(100_000)
        archive.write(b"a flipped bit")
    assert "does not match etcd's checksum" in lab.refused("restore", "spoilt", "--yes")
    assert "there is no backup" in lab.refused("restore", "mislaid", "--yes")
    assert "add --yes" in lab.refused("restore", "saved")
    assert not any("restore" in line for node in MEMBERS for line in lab.node(node).commands)


@soak
def test_restore_brings_back_a_cluster_that_has_lost_two_members_and_its_local_backups(lab):
    write(lab, "after")
    lose(lab, *MEMBERS[:2])
    lab.ssh(lab.helper, "sudo rm -r /var/lib/okd-infra/backups")
    assert "okd-infra restore" in lab.refused("replace", MEMBERS[0], "--yes")
    assert f"{MEMBERS[0]} gets a blank VM" in lab.say("restore", "latest", typed="yes\n")
    assert written(lab) == {"before"}
    lab.assert_etcd_is_whole()
    lab.assert_converged()


@soak
def test_restore_keeps_the_vms_of_members_that_are_alive_and_a_later_worker(lab):
    lab.edit("workers.compute.count", 2)
    lab.up()
    write(lab, "later")
    with lab.no_vm_touched():
        lab.say("restore", "saved", "--yes")
    assert written(lab) == {"before"}
    lab.assert_etcd_is_whole()
    lab.assert_converged()


@soak
def test_after_a_power_cut_of_any_length_the_helper_approves_the_planned_nodes_alone(lab):
    stranger = lab.okd.cluster.control_plane.file_csr("intruder")
    for vm in lab.proxmox.vms.values():
        vm.cut_power()
    lab.okd.cluster.expire_kubelet_certificates()
    for vm in lab.proxmox.vms.values():
        vm.start()
    nodes = [lab.node(m.name) for m in lab.plan.control_plane + lab.plan.workers]
    wait_until(lambda: not any(node.has_serving_certificate for node in nodes), "their boots")
    wait_until(lambda: all(node.has_serving_certificate for node in nodes), "the timer", 150)
    assert not lab.okd.cluster.control_plane.is_approved(stranger)


@soak
def test_the_timer_leaves_a_new_node_to_the_update_that_guards_it(lab):
    control_plane = lab.okd.cluster.control_plane
    with lab.edited({"workers.new": {"count": 1, "firstIp": "192.168.40.95"}}):
        lab.proxmox.fail("POST .*/qemu", "500", times=99)
        lab.failed_up()
        lab.proxmox.clear_faults()
        assert "new-1" in lab.ssh(lab.helper, "sudo cat /etc/okd-infra/tend.json")
        request = control_plane.file_csr("new-1")
        lab.ssh(lab.helper, "sudo systemctl start okd-infra-tend")
        assert not control_plane.is_approved(request)
    lab.up()


@soak
def test_reinstall_makes_a_new_cluster_and_downloads_only_what_it_never_had(lab):
    kubeconfig = lab.outputs()["kubeconfig"]
    assert "nothing was changed" in lab.refused("reinstall", "--confirm", "another")
    lab.expect_new_vms(*(node.name for node in lab.plan.control_plane + lab.plan.workers))
    start = len(lab.internet.requests)
    with lab.vms_touched() as touched:
        lab.say("reinstall", typed="okd\n")
    assert "helper" not in {name for name, _ in touched}
    assert ("bootstrap", "destroy") in touched
    fetched = {r.url.rpartition("/")[2] for r in lab.internet.requests[start:] if r.status == 200}
    assert not any("client" in name for name in fetched)
    assert lab.outputs()["kubeconfig"] != kubeconfig
    assert written(lab) == set()
    assert "is of another cluster" in lab.refused("restore", "saved", "--yes")
    del lab.okd.clusters[next(iter(lab.okd.clusters))]
    lab.assert_converged()
    lab.assert_destroy_leaves_nothing()
