"""Which of two helpers runs a job. Each is a folder, and their cluster is a dictionary."""

import json
import shutil
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from okd_infra.distros import DISTROS
from okd_infra.onhelper import paths, protocol
from okd_infra.onhelper.addons import certificates, for_timers
from okd_infra.onhelper.cluster import backups, kube, peer
from okd_infra.onhelper.handlers import apply_addons, heartbeat, standby
from okd_infra.onhelper.handlers import backups as backup_handlers
from okd_infra.onhelper.host import notes
from okd_infra.onhelper.host.system import Failure, write
from okd_infra.operations import backup as commands
from okd_infra.render import facts, timers
from tests.onhelper.test_backups import DAY, TO, Bed
from tests.stacks import plan_of

TWO = {"helper.count": 2, "loadBalancer.vip": "192.168.7.5"}
FIRST, SECOND = 0, 1


class Cluster:
    def __init__(self):
        self.objects, self.is_reachable = {}, True

    def answers(self):
        return self.is_reachable

    def find(self, path):
        if not self.is_reachable:
            raise kube.ApiError("no answer")
        return self.objects.get(path)

    def apply(self, collection, wanted):
        self.find(path := f"{collection}/{wanted['metadata']['name']}")
        self.objects[path] = wanted


class Pair(Bed):
    """`on` gives the program the files of one helper or the other."""

    def __init__(self, helper, monkeypatch):
        super().__init__(helper, monkeypatch)
        self.machine, self.cluster, self._current = helper, Cluster(), FIRST
        backups.time.localtime = time.gmtime
        for name in ("client", "await_api"):
            monkeypatch.setattr(kube, name, lambda _: self.cluster)
        helper.program("ping", "test -e pingable")
        helper.program("ssh-keygen", 'for last; do :; done; echo secret | tee "$last"')
        self.plan = plan_of(TWO | {"backup": {"keep": 2, "to": TO}})
        self.lab = facts.lab(self.plan)
        for index in (SECOND, FIRST):
            self.on(index)
            for part in timers.parts(self.plan, self.plan.helpers[index], DISTROS["debian"]):
                write(Path(part.files[0].path), part.files[0].content.encode())
        backups.reconcile(Mock(), self.lab, facts.backup(self.plan))
        self.copy_state()
        self.beat(FIRST).beat(SECOND)

    def on(self, index):
        for folder in (paths.HOME, paths.JOBS, paths.CONFIG) if index != self._current else ():
            folder.mkdir(parents=True, exist_ok=True)
            folder.rename(f"{folder}.{self._current}")
            (other := folder.with_name(f"{folder.name}.{index}")).mkdir(exist_ok=True)
            other.rename(folder)
        self._current = index
        return self

    def copy_state(self):
        self.on(FIRST).install("0a1b2c3d4e5f6071")
        stored = json.loads((file := paths.STATE).read_text())
        file.write_text(json.dumps(stored | {"is_installed": True}))
        request = {"lab": self.lab, "files": standby.export_state({"lab": self.lab})}
        self.on(SECOND)
        return standby.import_state(request | {"backup": facts.backup(self.plan)})

    def beat(self, index, times=1):
        self.on(index)
        for _ in range(times):
            heartbeat.heartbeat(peer.config())
        return self

    def take_over(self):
        return self.beat(SECOND, peer.MISSED_HEARTBEATS + 1)

    def back_up(self, *helpers):
        """Runs these helpers' timers, and returns those that made a backup."""
        made = []
        for index in helpers:
            before = self.on(index).local
            request = (paths.CONFIG / f"{protocol.BACK_UP.name}.json").read_text()
            backup_handlers.back_up(json.loads(request))
            made += [index] if self.local != before else []
        return made

    @property
    def access(self):
        return SimpleNamespace(plan=self.plan, shell=self._shell, absent_helpers=list)

    def _shell(self, helper):
        self.on(self.plan.helpers.index(helper))
        return self.shell


@pytest.fixture
def pair(helper, monkeypatch):
    return Pair(helper, monkeypatch)


@pytest.mark.parametrize("order", [(FIRST, SECOND), (SECOND, FIRST)])
def test_while_both_are_up_only_the_first_backs_up(pair, order):
    for _ in range(2 * peer.MISSED_HEARTBEATS):
        pair.beat(FIRST).beat(SECOND, 2)
    pair.wait(DAY)
    assert pair.back_up(*order) == [FIRST]


def test_each_period_has_one_backup_through_a_takeover_and_a_return(pair):
    pair.wait(DAY)
    assert pair.back_up(SECOND) == []  # the first has only just gone down
    pair.machine.calls()
    pair.take_over()
    assert pair.machine.calls().count("systemctl start --no-block okd-infra-back-up.service") == 1
    assert pair.back_up(SECOND, SECOND) == [SECOND]
    made = backups.last()
    assert pair.back_up(FIRST, SECOND) == []
    pair.on(FIRST)
    assert backups.newest() == made
    pair.wait(DAY)
    assert pair.back_up(SECOND, FIRST) == [FIRST]
    assert pair.take_over().back_up(SECOND) == []


@pytest.mark.parametrize(
    ("schedule", "begins"),
    [("hourly", "13T14:00"), ("daily", "13T00:00"), ("02:30", "13T02:30"), ("weekly", "11T00:00")],
)
def test_a_period_begins_when_the_timer_fires(pair, schedule, begins):
    plan = plan_of(TWO | {"backup.schedule": schedule})
    *_, part = timers.parts(plan, plan.helpers[0], DISTROS["debian"])
    request = json.loads(part.files[0].content)
    began = datetime.fromisoformat(f"2027-01-{begins}").replace(tzinfo=UTC).timestamp()
    pair.now = began + request["period_seconds"] - 1
    for made_at, is_covered in ((began - 1, False), (began, True), (pair.now + DAY, False)):
        notes.write("peer-backup", {"made_at": made_at})
        assert (
            backups.is_covered(request["period_seconds"], request["offset_seconds"]) is is_covered
        )


def test_a_second_helper_that_is_cut_off_takes_no_job(pair):
    pair.wait(DAY)
    pair.cluster.is_reachable = False
    with pytest.raises(kube.ApiError):
        pair.take_over().back_up(SECOND)
    pair.cluster.is_reachable = True
    assert pair.back_up(FIRST, SECOND) == [FIRST]


def test_an_outage_of_the_api_is_no_takeover(pair):
    (pair.root / "pingable").touch()
    pair.cluster.is_reachable = False
    pair.take_over()
    assert not peer.is_on_duty()


def test_the_first_waits_for_a_job_that_the_second_has_begun(pair, monkeypatch):
    pair.take_over()
    with ExitStack() as running:
        assert running.enter_context(peer.job())
        waits = []

        def end_the_job(_):
            waits.append(pair.on(SECOND))
            running.close()
            pair.on(FIRST)

        monkeypatch.setattr(time, "sleep", end_the_job)
        pair.on(FIRST)
        with peer.job() as is_ours:
            assert is_ours and len(waits) == 1


def test_old_backups_of_a_helper_that_is_back_displace_no_newer_copy(pair, capsys):
    pair.take_over()
    for _ in range(2):
        pair.wait(DAY)
        pair.back_up(SECOND)
    older, newer = pair.copies()
    [oldest] = pair.on(FIRST).local
    backups.reconcile(Mock(), pair.lab, facts.backup(pair.plan))
    assert pair.copies() == [older, newer]
    commands.list_scheduled(pair.deployment)
    assert capsys.readouterr().out.splitlines() == [
        f"{oldest}  helper",
        *(f"{name}  helper-2, backup.to" for name in (older, newer)),
    ]
    shutil.rmtree(pair.root / "nas/tank/backup" / pair.plan.zone)
    assert pair.fetch("latest") == newer


def test_an_export_that_the_second_cannot_reach_is_reported(pair):
    assert pair.copy_state() == {"copy_error": None}
    pair.toggle_server()
    assert "mount" in pair.copy_state()["copy_error"]


def test_a_helper_that_missed_an_update_renews_nothing_until_the_next(pair, monkeypatch):
    def apply(name):
        wanted = {"names": [name], "published": []}
        pair.on(FIRST)
        for_timers.save(pair.cluster, {"lab": {}, "web": {}, "certificates": wanted, "login": None})

    monkeypatch.setattr(certificates, "renew", renew := Mock(return_value={}))
    apply("old")
    pair.copy_state()
    apply("new")
    pair.take_over()
    with pytest.raises(Failure, match="missed an update"):
        apply_addons.renew(None)
    assert "run pulumi up" in notes.read("certificates") and not renew.called
    pair.copy_state()
    apply_addons.renew(None)
    assert renew.call_args.args[2]["names"] == ["new"] and not notes.read("certificates")
