"""One lab's backups and secrets through careless use. Each test goes on from the one before."""

import tarfile

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
SECRET = "correct-horse-battery"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    changes = {"backup.keep": 2, "controlPlane.count": 1, "cluster.installer": "agent"}
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), changes) as lab:
        lab.up()
        yield lab


def test_oc_leaves_no_secret_on_the_helper_even_if_it_is_killed(lab):
    lab.say("oc", "create", "secret", "generic", "mine", f"--from-literal=password={SECRET}")
    lab.say("oc", "extract", "secret/mine")
    assert (lab.project.directory / "password").read_text() == SECRET
    watching = lab.start_verb("oc", "get", "secret", "mine", "--watch")
    watching.wait_for("Opaque")
    watching.kill()
    wait_until(lambda: "okd-infra" not in lab.ssh(lab.helper, "ls /dev/shm"), "the folder to go")
    files = "sudo grep -rah '' /home /root /tmp /var/tmp"
    assert SECRET not in lab.ssh(
        lab.helper, f"sudo journalctl --merge; {files} | tr -cd '[:print:]'"
    )


def test_check_takes_a_nested_secret_and_gather_leaves_it_out(lab):
    with lab.edited({"preflight.skip": ["registry"]}):
        path = "okd-infra:cluster.imageMirrors[0]"
        lab.pulumi("config", "set", "--path", f"{path}.source", "quay.io/okd")
        lab.pulumi(
            "config", "set", "--secret", "--path", f"{path}.mirrors[0]", f"lab.test/{SECRET}"
        )
        lab.say("check")
        lab.up()
        lab.say("gather", "--out", "support.tar.gz")
    with tarfile.open(lab.project.directory / "support.tar.gz") as archive:
        gathered = "".join(archive.extractfile(entry).read().decode() for entry in archive)
    assert "quay.io/okd" in gathered and SECRET not in gathered
    assert "exists" in lab.refused("gather", "--out", "support.tar.gz")


def test_nothing_replaces_a_helper_that_holds_the_only_copy(lab):
    lab.up()  # the last test has taken its edit back
    listed, vm = lab.say("backup", "--list"), lab.urn("cluster-helper-vm")
    with lab.edited({"helper.user": "keeper"}):
        assert "only copy of 1 backup" in lab.refusal()
    assert "only copy of 1 backup" in lab.refused("replace", "helper", "--yes")
    with lab.no_vm_touched():
        assert "backup --scheduled" in lab.failed_up("--replace", vm)
    lab.edit("backup", None)
    lab.up()
    lab.vm("helper").cut_power()
    with lab.no_vm_touched():
        assert "okd-infra start" in lab.failed_up("--replace", vm)
    assert "okd-infra start" in lab.refused("replace", "helper", "--yes")
    lab.say("start")
    assert lab.say("backup", "--list") == listed


def test_once_they_are_downloaded_it_is_replaced_and_they_can_be_restored(lab):
    lab.say("backup", "--scheduled", "--out", "saved")
    lab.edit("backup.keep", 2)
    lab.edit("helper.user", "keeper")
    with lab.vms_touched() as touched:
        lab.up()
    assert ("helper", "destroy") in touched
    [saved] = (lab.project.directory / "saved").glob("2*")
    lab.okd.cluster.spread_etcd()
    lab.say("restore", str(saved), "--dry-run")
    lab.up("--expect-no-changes")


def test_a_dead_helper_is_replaced_and_a_destroy_is_not_held_up(lab):
    lab.ssh(lab.helper, "sudo systemctl stop ssh.service ssh.socket || true")
    assert "are lost" in lab.say("replace", "helper", "--yes")
    assert "helper" in lab.say("backup", "--list").splitlines()[0].partition("  ")[2]
    lab.assert_destroy_leaves_nothing()
