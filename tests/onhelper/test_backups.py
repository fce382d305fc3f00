"""Scheduled backups, through the helper's RPCs and the workstation's commands."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from okd_infra.errors import UserError
from okd_infra.onhelper import paths, snapshots
from okd_infra.onhelper.cluster import backups
from okd_infra.onhelper.handlers import backups as handlers
from okd_infra.onhelper.handlers import remove, reset
from okd_infra.onhelper.host import backup_store, notes, state
from okd_infra.onhelper.host.system import Failure
from okd_infra.operations import backup as commands
from okd_infra.remote import backup_guard, ssh
from okd_infra.remote import backups as live_backups
from okd_infra.render import facts
from tests.onhelper.local_shell import LocalShell
from tests.stacks import plan_of

DAY, HELPER = 24 * 3600, plan_of({}).helpers[0]
TO = "nas.lab.test:/tank/backup"
# An export is a folder under nas/, and a link stands for the mount.
MOUNT = 'test -d "nas${5#*:}" && rmdir "$6" && ln -s "$PWD/nas${5#*:}" "$6"'
UMOUNT = 'test -L "$2" && rm "$2" && mkdir "$2"'


def etcd_archive(version):
    """The least that passes for one. test_snapshots.py reads real etcd's."""
    about = {"spec": {"clusterID": "ours"}, "status": {"desired": {"version": version}}}
    value, key = json.dumps(about).encode(), snapshots._VERSION_KEY
    page = (key + b"\x10\x01\x18\x01\x20\x01\x2a" + bytes([len(value)]) + value).ljust(512, b"\0")
    files = {
        "snapshot_1.db": page + hashlib.sha256(page).digest(),
        "static_kuberesources_1.tar.gz": gzip.compress(b"pods"),
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Bed:
    """A helper with a control plane to back up, an NFS server, and two clocks."""

    def __init__(self, helper, monkeypatch):
        self.root, self.now, self.uptime = helper.root, 1_800_000_000, 0
        clocks = SimpleNamespace(
            time=lambda: self.now,
            monotonic=lambda: self.uptime,
            gmtime=time.gmtime,
            strftime=time.strftime,
        )
        for module in (backups, backup_store):
            monkeypatch.setattr(module, "time", clocks)
        monkeypatch.setattr(backup_store.os, "sync", lambda: None)
        helper.program("ssh", 'case "$*" in *" tar "*) cat etcd.tar ;; esac')
        helper.program("mount", MOUNT)
        helper.program("umount", UMOUNT)
        self.export("/tank/backup")
        self.run_release("4.21.0")
        self.install("0a1b2c3d4e5f6071")
        self.shell = LocalShell(helper)

    def install(self, token):
        with state.changing() as saved:
            saved.identity = {"token": token, "kubeconfig": "k", "kubeadmin_password": "p"}
            saved.finished = {"backup": "a digest"}

    def run_release(self, version):
        (self.root / "etcd.tar").write_bytes(etcd_archive(version))

    def export(self, path):
        (self.root / f"nas{path}").mkdir(parents=True)

    def toggle_server(self):
        here, away = self.root / "nas", self.root / "away"
        here.rename(away) if here.exists() else away.rename(here)

    def wait(self, seconds):
        self.now, self.uptime = self.now + seconds, self.uptime + seconds

    def update(self, **settings):
        self.plan = plan_of({"backup": settings} if settings else {})
        self.request = {"lab": facts.lab(self.plan), "backup": facts.backup(self.plan)}
        self.wait(60)
        backups.reconcile(Mock(), *self.request.values())

    def timer(self, after=DAY, times=1):
        for _ in range(times):
            self.wait(after)
            handlers.back_up({**self.request, "period_seconds": DAY})

    @property
    def local(self):
        return backup_store.local().names()

    def copies(self, path="/tank/backup"):
        return backup_store.BackupStore(self.root / f"nas{path}" / self.plan.zone).names()

    @property
    def access(self):
        return SimpleNamespace(plan=self.plan, shell=lambda _=None: self.shell, absent_helpers=list)

    @property
    def deployment(self):
        return SimpleNamespace(access=self.access, require_helper=lambda: self.access)

    def fetch(self, name):
        with (self.root / "fetched").open("wb") as archive:
            name = live_backups.fetch_scheduled(self.access, name, archive)
        snapshots.verify(self.root / "fetched")
        return name


@pytest.fixture
def bed(helper, monkeypatch):
    return Bed(helper, monkeypatch)


def test_the_timer_displaces_the_oldest_in_both_stores_and_nothing_else(bed):
    bed.update(keep=2, to=TO)
    others = [paths.BACKUPS / name for name in ("20250101-000000-ffffffff", "notes")]
    for other in others:
        other.mkdir()
    bed.timer()
    _, second = bed.local
    bed.timer()
    assert bed.local == bed.copies() == [second, backups.last()["name"]]
    assert all(other.exists() for other in others)


def test_no_edit_and_no_restore_makes_or_prunes_one(bed):
    bed.update(keep=3, to=TO)
    bed.timer(times=2)
    made = bed.local
    bed.update(keep=3, to=TO)  # as after a restore
    bed.update(keep=1, to=TO)
    bed.export("/other")
    bed.update(keep=1, to="nas.lab.test:/other")
    bed.update()
    assert len(made) == 3 and bed.local == bed.copies() == bed.copies("/other") == made


def test_while_the_server_is_away_only_the_copy_is_retried_until_the_next_is_due(bed):
    bed.update(keep=3, to=TO)
    bed.timer()
    bed.toggle_server()

    def fail(after):
        with pytest.raises(Failure, match="was not copied"):
            bed.timer(after)

    fail(DAY)
    made = bed.local
    for _ in range(7):
        fail(1800)
        with pytest.raises(Failure, match="was not copied"):
            bed.update(keep=3, to=TO)
    assert len(made) == 3 and bed.local == made
    fail(DAY)
    assert bed.local[:2] == made[1:]
    made = bed.local
    bed.toggle_server()
    bed.timer(1800)
    assert bed.local == bed.copies() == made
    assert (backups.last()["is_copied"], backups.last()["error"]) == (True, None)


@pytest.mark.parametrize("jump", [3000 * DAY, -3000 * DAY, -DAY])
def test_a_clock_that_jumps_changes_neither_what_is_pruned_nor_what_is_latest(bed, jump):
    bed.update(keep=3, to=TO)
    made = [backups.last()["name"]]
    for step in (jump, 0, -jump, 0, 0):
        bed.now += step
        bed.timer()
        made.append(backups.last()["name"])
        assert bed.local == bed.copies() == made[-3:]
        assert bed.fetch("latest") == made[-1]


def test_the_backups_of_0_2_0_are_the_oldest_by_their_names(bed):
    bed.update(keep=3)
    bed.timer(times=2)
    old = bed.local
    for file in paths.BACKUPS.glob("*/sequence"):
        file.unlink()
    bed.timer()
    assert bed.local[:2] == old[1:]


def test_a_new_helper_and_a_retrieved_copy_displace_nothing(bed):
    bed.update(keep=2, to=TO)
    bed.timer()
    copies = bed.copies()
    shutil.rmtree(paths.HOME)
    paths.HOME.mkdir()
    bed.install("0a1b2c3d4e5f6071")
    bed.update(keep=2, to=TO)
    before = set(paths.HOME.rglob("*"))
    bed.fetch(copies[0])
    assert set(paths.HOME.rglob("*")) == before
    assert bed.copies() == [*copies, bed.fetch("latest")]


def test_an_upgrade_ends_with_one_backup_of_its_release_and_prunes_none(bed):
    bed.update(keep=1, to=TO)
    bed.run_release("4.22.0")
    bed.toggle_server()
    for _ in range(2):
        commands.ensure_scheduled_backup(bed.deployment, "4.22.0")
    assert len(bed.local) == 2 and backups.last()["version"] == "4.22.0"
    assert "was not copied" in backups.last()["error"]


def test_a_damaged_backup_gets_no_name_and_displaces_none(bed):
    bed.update(keep=1)
    (bed.root / "etcd.tar").write_text("half")
    made = bed.local
    with pytest.raises(Failure, match="damaged"):
        bed.timer()
    assert [path.name for path in paths.BACKUPS.iterdir()] == made


def test_one_that_has_rotted_since_does_not_hold_up_the_copies(bed):
    bed.update(keep=3)
    bed.timer()
    (paths.BACKUPS / bed.local[0] / snapshots.ARCHIVE).write_text("rot")
    bed.update(keep=3, to=TO)
    assert bed.copies() == bed.local[1:]


def test_after_a_reinstall_the_old_ones_are_listed_as_another_clusters(bed, capsys):
    bed.update(keep=1, to=TO)
    [old] = bed.local
    reset.reset(None)
    commands.list_scheduled(bed.deployment)
    assert f"{old}  helper, backup.to  (of another cluster)" in capsys.readouterr().out
    bed.install("ffffffff00000000")
    bed.update(keep=1, to=TO)
    bed.timer()
    commands.list_scheduled(bed.deployment)
    assert capsys.readouterr().out.splitlines() == [
        f"{old}  helper, backup.to  (of another cluster)",
        f"{bed.fetch('latest')}  helper, backup.to",
    ]


def test_leaving_an_existing_helper_leaves_its_backups_and_nothing_else(bed):
    bed.update(keep=1)
    [name] = bed.local
    remove.remove(None)
    assert list(paths.HOME.iterdir()) == [paths.BACKUPS]
    snapshots.verify(paths.BACKUPS / name / snapshots.ARCHIVE)


def test_the_only_copy_keeps_the_helpers_vm_until_it_is_downloaded(bed, tmp_path):
    bed.update(keep=3)
    bed.install("ffffffff00000000")
    bed.timer()
    bed.update()
    with pytest.raises(UserError, match=r"(?s)only copy of 2 backups.*backup --scheduled"):
        backup_guard.before_replacing(bed.access, HELPER, None, is_running=True)
    commands.download_scheduled(bed.deployment, tmp_path / "saved")
    assert backup_guard.before_replacing(bed.access, HELPER, None, is_running=True) == []
    saved = list(tmp_path.glob("saved/*/etcd.tar"))
    assert len(saved) == 2 and all(map(snapshots.verify, saved))


def test_a_helper_that_is_only_off_is_not_given_up(bed):
    bed.update(keep=3)
    bed.shell.fails_on = "sudo"
    with pytest.raises(UserError, match="is off, and may hold the only copy"):
        backup_guard.before_replacing(bed.access, HELPER, None, is_running=False)


def test_a_former_volumes_data_keeps_the_helpers_vm_and_the_fix_works(bed):
    bed.update()
    for name in ("okd-infra-nfs-1", "okd-infra-nfs-2"):
        (paths.VOLUMES / name).mkdir(parents=True)
    (paths.VOLUMES / "okd-infra-nfs-2/table").write_text("rows")
    with pytest.raises(UserError, match=r"rm -r \S+nfs-2$") as refusal:
        backup_guard.before_replacing(bed.access, HELPER, None, is_running=True)
    subprocess.run(str(refusal.value).rpartition("sudo ")[2], shell=True, check=True)
    assert backup_guard.before_replacing(bed.access, HELPER, None, is_running=True) == []


def test_a_server_that_is_away_holds_up_no_restore(bed):
    bed.update(keep=3, to=TO)
    bed.toggle_server()
    notes.write("restored", True)
    bed.update(keep=4, to=TO)
    assert notes.read("backup")["error"]


def test_copies_count_only_while_they_can_be_seen(bed):
    bed.update(keep=3, to=TO)
    assert backup_guard.before_replacing(bed.access, HELPER, None, is_running=True) == []
    bed.toggle_server()
    with pytest.raises(UserError, match="only copy of 1 backup,"):
        backup_guard.before_replacing(bed.access, HELPER, None, is_running=True)


def test_a_download_that_fails_counts_for_nothing_and_can_be_repeated(bed, tmp_path):
    bed.update(keep=3)
    bed.shell.fails_on = "cat"
    with pytest.raises(ssh.Unreachable):
        commands.download_scheduled(bed.deployment, tmp_path / "saved")
    with pytest.raises(UserError, match="only copy"):
        backup_guard.before_replacing(bed.access, HELPER, None, is_running=True)
    bed.shell.fails_on = None
    commands.download_scheduled(bed.deployment, tmp_path / "saved")
    with pytest.raises(UserError, match="saved cannot be made: File exists"):
        commands.download_scheduled(bed.deployment, tmp_path / "saved")
    assert list(tmp_path.glob("saved/*/etcd.tar"))


def test_a_silent_helper_stops_the_hook_and_is_named_in_the_question(bed, monkeypatch):
    bed.update(keep=3)
    bed.shell.fails_on = "sudo"
    monkeypatch.setattr(ssh, "unpacked", lambda _: bed.shell)
    request = {"login": {"name": "helper"}, "stores": {}, "may_have_backups": True}
    with pytest.raises(UserError, match="if it is dead, run: okd-infra replace helper"):
        backup_guard.guard_backups(request)
    assert backup_guard.guard_backups(request | {"may_have_backups": False}) == {}
    bed.update()
    record = SimpleNamespace(finished={"backup": "off"})
    with pytest.raises(UserError, match="is off, and may hold the only copy of a backup"):
        backup_guard.before_replacing(bed.access, HELPER, record, is_running=False)
    [line] = backup_guard.before_replacing(bed.access, HELPER, record, is_running=True)
    assert "are lost" in line
    never = SimpleNamespace(finished={})
    assert backup_guard.before_replacing(bed.access, HELPER, never, is_running=False) == []
