"""What a restore does on the nodes, against the stand-ins for each release's scripts."""

import json
import tarfile

import pytest

from okd_infra.errors import UserError
from okd_infra.remote.restoring import EtcdRestore
from tests.remote.stand_ins import NODES, Nodes
from tests.testbed.okd.cluster import etcd
from tests.testbed.okd.node import etcd_scripts

RELEASES = [(4, 17), (4, 18), (4, 22), (5, 0)]
VIPS = ["10.0.0.8", "10.0.0.9"]
FIRST, *OTHERS = NODES


def pack(tmp_path, snapshot=bytes(16) + etcd_scripts.DATABASE_MARK, pods=etcd.STATIC_PODS):
    (folder := tmp_path / "backup").mkdir()
    (folder / "snapshot_1.db").write_bytes(snapshot)
    with tarfile.open(folder / "static_kuberesources_1.tar.gz", "w:gz") as resources:
        for pod in pods:
            resources.addfile(tarfile.TarInfo(etcd_scripts.saved_manifest(pod)))
    with tarfile.open(path := tmp_path / "etcd.tar", "w") as content:
        content.add(folder, ".")
    return path


@pytest.fixture
def archive(tmp_path):
    return pack(tmp_path)


def restore(nodes, archive):
    restoring = EtcdRestore(nodes, nodes.release, lambda _: None, vips=VIPS)
    restoring.prepare(FIRST, archive)
    restoring.restore(FIRST, OTHERS)
    return restoring


def assert_only_the_restore_pod_can_start(nodes):
    guest = nodes.guests[FIRST.name]
    assert etcd.manifest(guest, "etcd").read_text() == etcd.BUMPING_RESTORE_POD
    assert nodes.files(FIRST, etcd.DATA) == []
    assert not guest.record.is_kubelet_stopped
    assert not any(nodes.runs(node.ip) for node in OTHERS)
    assert "okd-infra-restore" not in nodes.files(FIRST, "home/core")


@pytest.mark.parametrize("release", RELEASES)
def test_a_member_that_has_rejoined_once_is_restored_and_no_data_is_deleted(
    tmp_path, archive, release
):
    nodes = Nodes(tmp_path, release)
    root = nodes.guests[FIRST.name].root
    folders = f"{etcd.DATA}/member", f"{etcd.DATA}/member-removed-archive-1", f"{etcd.ASIDE}/member"
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "db").write_text(folder)
    for _ in range(2):
        restore(nodes, archive)
        assert_only_the_restore_pod_can_start(nodes)
    assert {file.read_text() for file in (root / etcd.ASIDE).rglob("db")} == set(folders)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["etcd", "etcd-metrics"])
def test_a_users_container_named_like_etcds_holds_up_no_script(tmp_path, archive, release, name):
    nodes = Nodes(tmp_path, release)
    for guest in nodes.guests.values():
        guest.record.containers.append(("tenant", name))
    restore(nodes, archive)
    assert_only_the_restore_pod_can_start(nodes)
    assert not any(guest.record.stopped_containers for guest in nodes.guests.values())


@pytest.mark.parametrize(("release", "stops"), [((4, 17), True), ((4, 18), False)])
def test_keepalived_stops_on_the_others_before_4_18_and_comes_back(
    tmp_path, archive, release, stops
):
    nodes = Nodes(tmp_path, release)

    def with_keepalived():
        return [node for node in NODES if "keepalived.yaml" in nodes.files(node, etcd.MANIFESTS)]

    restoring = restore(nodes, archive)
    assert with_keepalived() == ([FIRST] if stops else NODES)
    assert nodes.freed_vips == {(node.name, vip) for node in OTHERS for vip in VIPS if stops}
    restoring.start_keepalived(OTHERS)
    assert with_keepalived() == NODES


def note_index(nodes, index):
    file = nodes.guests[FIRST.name].root / etcd.DATA / etcd.REVISION
    file.write_text(json.dumps({"maxRaftIndex": index}))


def index_for_the_restore_pod(nodes):
    file = nodes.guests[FIRST.name].root / etcd.ASIDE / etcd.REVISION
    return json.loads(file.read_text())["maxRaftIndex"]


@pytest.mark.parametrize("release", RELEASES[1:])
@pytest.mark.parametrize(
    ("index", "stopped", "expected"),
    [(9000, [], 9000), (40, [], 5000), (40, OTHERS, 5000), (40, [FIRST], 5000), (40, NODES, 10**9)],
    ids=["never restored", "restored before", "no quorum", "only the others run", "none runs"],
)
def test_the_revision_does_not_go_back(tmp_path, archive, release, index, stopped, expected):
    nodes = Nodes(tmp_path, release)
    nodes.revision = 5000
    note_index(nodes, index)
    for node in stopped:
        etcd.manifest(nodes.guests[node.name], "etcd").unlink()
    restore(nodes, archive)
    assert index_for_the_restore_pod(nodes) == expected
    assert_only_the_restore_pod_can_start(nodes)


@pytest.mark.parametrize(("revision", "added"), [(5000, 10**9), (10**9 + 5, 2 * 10**9 + 5)])
def test_the_revision_does_not_go_back_before_4_18(tmp_path, archive, revision, added):
    nodes = Nodes(tmp_path, (4, 17))
    nodes.revision = revision
    restore(nodes, archive)
    pod = nodes.guests[FIRST.name].root / etcd.RESTORE_POD_SOURCE
    assert pod.read_text() == f"--bump-revision {added}"


def test_a_restore_that_runs_again_keeps_the_revision_that_it_has_noted(tmp_path, archive):
    nodes = Nodes(tmp_path)
    nodes.revision = 3 * 10**9
    note_index(nodes, 40)
    restore(nodes, archive)
    etcd.manifest(nodes.guests[FIRST.name], "etcd").unlink()
    restore(nodes, archive)
    assert index_for_the_restore_pod(nodes) == 3 * 10**9


def test_a_scripts_refusal_is_shown_and_leaves_no_backup_on_the_node(tmp_path):
    nodes = Nodes(tmp_path)
    with tarfile.open(empty := tmp_path / "empty.tar", "w") as content:
        content.addfile(tarfile.TarInfo("nothing"))
    with pytest.raises(UserError, match=r"(?s)cluster-restore.sh failed on m1.*does not exist"):
        restore(nodes, empty)
    assert "okd-infra-restore" not in nodes.files(FIRST, "home/core")


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ({"snapshot": b"text"}, "no database"),
        ({"pods": []}, "tar: "),
        ({"pods": ["etcd"]}, "no manifest of kube-apiserver"),
    ],
)
def test_a_backup_that_the_script_cannot_use_fails_the_restore(tmp_path, flaw, said):
    with pytest.raises(UserError, match=said):
        restore(Nodes(tmp_path, (4, 17)), pack(tmp_path, **flaw))


def test_a_node_whose_member_was_stopped_makes_no_backup(tmp_path, archive):
    restore(nodes := Nodes(tmp_path), archive)
    with pytest.raises(UserError, match="the etcd pod has no manifest"):
        nodes.run(["sudo", "/usr/local/bin/cluster-backup.sh", "/home/core/b"], node=OTHERS[0])


def test_the_restore_pod_is_not_taken_for_the_ordinary_one(tmp_path, archive):
    nodes = Nodes(tmp_path)
    restoring = restore(nodes, archive)
    for node in OTHERS:
        etcd.install_pods(nodes.guests[node.name], nodes.release, has_vips=False)
    with pytest.raises(UserError, match="has not replaced the restore pod on m1"):
        restoring.wait_for_regular_pod(FIRST, 0)
    etcd.install_pods(nodes.guests[FIRST.name], nodes.release, has_vips=False)
    restoring.wait_for_regular_pod(FIRST, 0)
