"""Each operation is killed in each of its phases, and the same command then goes on."""

from contextlib import ExitStack

import pytest

from tests.lab import recovery
from tests.lab.recovery import MEMBERS, NEXT, lose, write, written
from tests.lab.support import Rehearsal

pytestmark = [pytest.mark.lab, pytest.mark.soak]
CHANGES = {"cluster.drainTimeout": "20s", "cluster.installTimeout": "3m"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with recovery.with_real_etcd("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab:
        yield lab


def killed_at_each(lab, command, phases):
    """A phase is a text that the command prints, with a hold of the lab's that keeps it there."""
    with ExitStack() as cleanup:
        # All are set at once, or the cluster could pass one between a kill and the next run.
        holds = [held and cleanup.enter_context(lab.okd.hold(held)) for _, held in phases]
        for (text, _), hold in zip(phases, holds, strict=True):
            run = lab.start_verb(*command)
            run.wait_for(text)
            if hold:
                hold.wait()
            lab.kill(run)
            if hold:
                hold.release()
    return lab.say(*command)


def kill_with_node_off(lab, verb, name, *options):
    """Kills the command while it drains the node, and again once the node is shutting down."""
    for text in ("draining", "shutting down"):
        run = lab.start_verb(verb, name, *options)
        run.wait_for(text)
        lab.kill(run)
    lab.vm(name).shut_down()  # the kill may have come before the command's own request


def assert_every_node_gets_traffic(lab):
    assert all("DRAIN" not in m.get("backends", {}).values() for m in lab.status()["machines"])


def test_replace(lab):
    phases = [
        ("deleting the VM", None),
        (f"{MEMBERS[0]}-vm creating", None),
        ("removed the etcd member", None),
        ("etcd: 2/3", "etcd"),
    ]
    start = len(lab.proxmox.journal)
    kill_with_node_off(lab, "replace", MEMBERS[0], "-y")
    lab.expect_new_vms(MEMBERS[0])
    assert "has its blank VM already" in killed_at_each(lab, ["replace", MEMBERS[0], "-y"], phases)
    actions = [event.action for event in lab.proxmox.journal[start:]]
    assert (actions.count("destroy"), actions.count("create")) == (1, 1)
    assert lab.okd.cluster.quorum_losses == 0
    assert_every_node_gets_traffic(lab)
    lab.assert_etcd_is_whole()
    lab.assert_converged()


def test_a_node_that_a_killed_restart_left_off_gets_traffic_after_start(lab):
    kill_with_node_off(lab, "restart", MEMBERS[1])
    lab.say("start")
    assert_every_node_gets_traffic(lab)


def test_a_vm_that_a_killed_replace_has_made_is_taken_into_the_state_and_kept(lab):
    command = "replace", MEMBERS[2], "-y"
    run = lab.start_verb(*command)
    lab.proxmox.just_before("POST .*/status/start", run.kill)
    run.finish()
    lab.kill(run)
    lab.expect_new_vms(MEMBERS[2])
    with lab.vms_touched() as touched:
        assert f"took okd-{MEMBERS[2]} into the state" in lab.say(*command)
    assert (MEMBERS[2], "destroy") not in touched
    lab.assert_etcd_is_whole()
    lab.assert_converged()


def test_restore(lab):
    write(lab, "before")
    lab.say("backup", "--out", "saved")
    write(lab, "after")
    lose(lab, MEMBERS[2])
    phases = [
        ("copying the backup", None),
        ("stopping etcd", None),
        ("restoring etcd", None),
        ("waiting for the API", None),
        (f"{MEMBERS[2]}-vm creating", None),
        ("3 members", "etcd"),
    ]
    assert "not restored again" in killed_at_each(lab, ["restore", "saved", "--yes"], phases)
    assert written(lab) == {"before"}
    lab.assert_etcd_is_whole()
    lab.assert_converged()


def test_upgrade(lab):
    recovery.publish(lab, NEXT)
    phases = [("Updating (lab)", None), ("Wrote okd-backup", None), ("Working towards", "upgrade")]
    killed_at_each(lab, ["upgrade", "--yes"], [*phases, ("Updating (lab)", None)])
    assert len(lab.okd.cluster.versions.requests) == 1
    assert lab.status()["version"] == NEXT
    lab.up("--expect-no-changes")


def test_reinstall(lab):
    command = ["reinstall", "--confirm", "okd"]
    run = lab.start_verb(*command)
    run.wait_for("deleting the VM")
    lab.kill(run)
    assert "run okd-infra reinstall again" in lab.failed_up()
    lab.expect_new_vms(*MEMBERS)
    phases = [("Updating (lab)", None), ("bootstrap-vm creating", None), ("nodes", "operators")]
    assert "is gone already" in killed_at_each(lab, command, phases)
    del lab.okd.clusters[next(iter(lab.okd.clusters))]
    assert "okd-bootstrap" not in lab.proxmox.vm_names
    lab.assert_converged()


def test_reinstall_ends_a_failed_install_with_other_inputs_and_sets_old_volumes_aside(tmp_path):
    changes = {"controlPlane.count": 1, "finish.nfs": True, "cluster.installTimeout": "10s"}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        with lab.okd.hold("bootstrap"):
            lab.failed_up()
            lab.edit("cluster.sshKeys", [lab.ssh_key.public])
            lab.edit("cluster.installTimeout", "3m")
            assert "okd-infra reinstall" in lab.failed_up()
            for name in ("bootstrap", "control-plane-1"):
                lab.vm(name).cut_power()
        assert "Retire the bootstrap node" in lab.say("reinstall", "--confirm", "okd")
        lab.ssh(lab.helper, "echo precious > /srv/okd-infra/okd-infra-nfs-1/data")
        lab.say("backup", "--volumes", "--out", "saved")
        assert b"precious" in (lab.project.directory / "saved/volumes.tar").read_bytes()
        lab.say("reinstall", "--confirm", "okd")
        found = lab.ssh(lab.helper, "sudo grep -rl precious /srv/okd-infra")
        assert found.startswith("/srv/okd-infra/before-")
        assert lab.ssh(lab.helper, "ls /srv/okd-infra/okd-infra-nfs-1") == ""


def test_a_release_before_4_18_is_restored_by_its_own_procedure(tmp_path):
    changes = CHANGES | {"cluster.distribution": "openshift", "cluster.version": "4.16.30"}
    with recovery.with_real_etcd("minimal", tmp_path, changes) as lab:
        write(lab, "before")
        lab.say("backup", "--out", "saved")
        write(lab, "after")
        lab.vm(MEMBERS[2]).cut_power()
        assert f"--rebuild {MEMBERS[2]}" in lab.refused("restore", "saved", "--yes")
        lab.expect_new_vms(MEMBERS[2])
        lab.say("restore", "saved", "--yes", "--rebuild", MEMBERS[2])
        assert written(lab) == {"before"}
        assert lab.okd.api.get("KubeScheduler", "cluster")["spec"]["forceRedeploymentReason"]
        lab.assert_etcd_is_whole()
        lab.assert_converged()


@pytest.mark.parametrize("example", ["compact-ha", "compact-vips"])
def test_a_member_that_the_agent_installed_is_replaced(example, tmp_path):
    with recovery.with_real_etcd(example, tmp_path, CHANGES) as lab:
        name = lab.plan.control_plane[0].name
        lab.expect_new_vms(name)
        lab.say("replace", name, "--yes")
        assert not any(file.endswith(".iso") for file in lab.proxmox.files())
        lab.assert_etcd_is_whole()
        lab.assert_converged()


def test_reinstall_gives_a_removed_nodes_id_to_another_with_data_disks(tmp_path):
    """The removed node's pre-delete hooks run at the end, and must not take that VM for theirs."""
    pool = {"count": 1, "firstIp": "192.168.40.95", "extraDisks": [{"size": "8GiB"}]}
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1, "workers.old": pool}) as lab:
        lab.up()
        lab.edit("workers", {"new": pool})
        assert "+ workers.new" in lab.say("reinstall", "--confirm", "okd")
        assert lab.ready_nodes() == {"control-plane-1", "new-1"}
        assert not any("old-1" in resource["urn"] for resource in lab.state()["resources"])
        lab.up("--expect-no-changes")
