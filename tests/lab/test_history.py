"""What a stack believes of its cluster, through edits that do less than the file says."""

import tarfile

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
PROGRAM = """\
from okd_infra import Cluster

Cluster("lab", {"workers": {"coded": {"count": 1}}}).export()
"""
SMALL = {"controlPlane.count": 1, "finish": {"admins": ["ada"], "snapshot": True}}
NODES = "control-plane-1", "coded-1"
INSTALLED, NEWER = "4.21.0-okd-scos.11", "4.22.0-okd-scos.7"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SMALL) as lab:
        (lab.project.directory / "__main__.py").write_text(PROGRAM)
        lab.okd.publish(NEWER)
        lab.pulumi(
            "config", "set", "--secret", "--path", "adminPasswords.ada", stdin="her password"
        )
        lab.up()
        lab.up("--expect-no-changes")
        yield lab


def admin_binding(lab):
    return lab.okd.api.get("ClusterRoleBinding", "okd-infra-admins")


def test_status_shows_the_programs_pool_and_names_an_edit_that_waits(lab):
    with lab.edited({"controlPlane.firstIp": "192.168.40.200"}):
        status = lab.status()
    assert [m["name"] for m in status["machines"] if m.get("isReady")] == list(NODES)
    assert status["notes"][-1].endswith("edits that wait for pulumi up: controlPlane.firstIp")


def test_a_typo_that_target_kept_from_the_disk_is_not_remembered(lab):
    [urn] = [r["urn"] for r in lab.state()["resources"] if r["urn"].endswith("helper-check")]
    with lab.edited({"controlPlane.disk": "1200GiB"}):
        lab.up("--target", urn)
        assert lab.status()["notes"][-1].endswith("pulumi up: controlPlane.disk")
    # The next test's update would be refused, had the disk been remembered so.


def test_a_new_helper_removes_the_old_ones_admin_and_backup_still_works(lab):
    assert admin_binding(lab)
    for name in NODES:
        assert list(lab.vm(name).snapshots) == ["clean-install"]
        lab.vm(name).snapshots.clear()
    lab.edit("bootstrap", False)
    lab.edit("cluster.version", NEWER)
    lab.edit("finish", {"snapshot": True, "nfs": True, "nfsVolumes": 2})
    lab.edit("helper.user", "keeper")
    assert "control-plane-1" in lab.say("ssh", "control-plane-1", "--", "hostname")

    assert f"the cluster ran {INSTALLED}" in lab.up()

    assert not admin_binding(lab)
    assert not any(lab.vm(name).snapshots for name in NODES)
    lab.say("backup", "--out", "saved")
    with tarfile.open(lab.project.directory / "saved/etcd.tar") as archive:
        assert any("snapshot_" in name for name in archive.getnames())


def test_a_lost_helpers_volumes_are_reported_and_the_running_version_is_known(lab):
    api = lab.okd.api
    size = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    api.create(resource("PersistentVolumeClaim", "photos", "default", spec=size))

    def is_bound():
        return api.get("PersistentVolumeClaim", "photos", "default")["status"]["phase"] == "Bound"

    wait_until(is_bound, "the claim to bind", 60)
    lab.vm("helper").destroy()
    lab.edit("cluster.version", INSTALLED)

    output = lab.failed_up("--refresh")

    assert "default/photos is now the empty folder" in output
    assert "cluster.version" not in output
    lab.up()
    lab.up("--expect-no-changes")


def test_stop_stops_the_programs_pool_too(lab):
    with lab.edited({"controlPlane.memory": "20GiB"}):
        assert "wait for pulumi up: controlPlane.memory" in lab.say("stop", "--force")
    assert not any(lab.vm(name).running for name in (*NODES, "helper"))
