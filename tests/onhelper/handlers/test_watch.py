"""When the helper reports trouble. The cluster and the clock are stand-ins; the webhook is HTTP."""

import errno
import fcntl
import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from okd_infra.onhelper import paths
from okd_infra.onhelper.cluster import peer
from okd_infra.onhelper.handlers import watch
from okd_infra.onhelper.host import notes, outbox, planned_work, security_updates, state
from okd_infra.onhelper.protocol import ClusterView
from okd_infra.render import alerts
from tests.stacks import plan_of
from tests.testbed.site.webhook import TOKEN, Webhook

TWO_HELPERS = "helper.count: 2, loadBalancer.vip: 192.168.7.5"
NODE, DAY = "control-plane-2", 24 * 3600
NODE_DOWN, NODE_BACK = ("firing", "OkdInfraNodeDown", NODE), ("resolved", "OkdInfraNodeDown", NODE)


class World:
    def __init__(self, webhook, monkeypatch):
        self.webhook, self.now = webhook, 1_800_000_000
        self.off, self.unready, self.rebooting = set(), set(), {}
        self.api_error, self.expiries, self.free, self.has_peer = None, {}, 50, True
        self.backup = {"name": "b", "made_at": self.now, "is_copied": False, "error": None}
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        disk = SimpleNamespace(disk_usage=lambda _: SimpleNamespace(total=100, free=self.free))
        monkeypatch.setattr(watch, "time", clock)
        monkeypatch.setattr(planned_work, "time", clock)
        monkeypatch.setattr(watch, "shutil", disk)
        monkeypatch.setattr(watch.kube, "client", lambda _: None)
        monkeypatch.setattr(watch.vitals, "add_to", self._observe)
        monkeypatch.setattr(watch, "_haproxy_answers", lambda _: self.has_peer)
        self.peer = peer.Peer()
        monkeypatch.setattr(peer, "last_seen", lambda: self.peer)

    def install(self, changes="", helper=0):
        plan = plan_of(f"backup.keep: 1, {changes}")
        [part] = alerts.parts(plan, plan.helpers[helper], self.webhook.url)
        self._request = json.loads(part.files[0].content)
        with state.changing() as saved:
            saved.is_installed, saved.finished = True, {"backup": "a digest"}
            saved.members = {node.name: "vm" for node in plan.control_plane}
        self.reboot()

    def reboot(self):
        self._watcher = watch.Watcher(self._request)

    def after(self, seconds=30):
        """The alerts that arrive in that time."""
        self.webhook.deliveries.clear()
        for _ in range(min(seconds // 10, 6)):
            self._watcher.check()
            self.now += max(10, seconds // 6)
        return self.webhook.alerts()

    def _observe(self, observed, _, lab):
        observed.answering = [n["ip"] for n in lab["nodes"] if n["name"] not in self.off]
        observed.last_backup, observed.cluster = self.backup, ClusterView(self.api_error)
        if not self.api_error:
            names = [node["name"] for node in lab["nodes"]]
            observed.cluster.nodes = {n: "not Ready" if n in self.unready else None for n in names}
            observed.cluster.rebooting = dict(self.rebooting)
            observed.age, observed.expiries = 2 * DAY, dict(self.expiries)


@pytest.fixture
def world(helper, monkeypatch):
    with closing(Webhook()) as webhook:
        (world := World(webhook, monkeypatch)).install()
        yield world


def test_a_node_is_reported_once_through_its_whole_outage_and_a_reboot_of_the_helper(world):
    assert world.after() == []
    world.off = {NODE}
    assert world.after() == [NODE_DOWN]
    [begun] = world.webhook.deliveries[0].message["alerts"]
    world.unready = {NODE}
    world.reboot()
    assert world.after(DAY // 2) == []
    world.off = set()
    assert world.after() == []
    world.unready = set()
    assert world.after() == [NODE_BACK]
    [ended] = world.webhook.deliveries[0].message["alerts"]
    assert ended == begun | {"status": "resolved", "endsAt": ended["endsAt"]}
    assert ended["endsAt"] > ended["startsAt"]


def test_a_blip_is_no_alert(world):
    for _ in range(3):
        world.api_error = "no leader"
        assert world.after(20) == []
        world.api_error = None
        assert world.after(10) == []


@pytest.mark.parametrize("status", [500, 404, 302])
def test_alerts_wait_in_order_for_the_webhook_across_a_reboot(world, status, capsys):
    world.webhook.status, world.off = status, {NODE}
    world.after()
    world.off = set()
    assert world.after() == []
    assert f"HTTP status {status}" in notes.read("alertsWebhook")
    assert TOKEN not in capsys.readouterr().err + paths.ALERTS.read_text()
    world.reboot()
    world.webhook.status = 200
    assert world.after() == [NODE_DOWN, NODE_BACK]
    assert notes.read("alertsWebhook") is None


def test_a_webhook_that_is_gone_is_named_without_its_address(world):
    world.webhook.close()
    world.off = {NODE}
    world.after()
    assert notes.read("alertsWebhook").endswith("the webhook fails: connection refused")


def test_nothing_clears_because_it_can_no_longer_be_seen(world):
    world.unready, world.expiries = {NODE}, {"the routers": world.now + DAY}
    assert world.after() == [("firing", "OkdInfraCertificateExpiring", "the routers"), NODE_DOWN]
    world.api_error = "refused"
    assert world.after() == [("firing", "OkdInfraApiDown", "cluster")]
    world.api_error, world.expiries, world.rebooting = None, {}, {NODE: world.now}
    assert world.after() == [("resolved", "OkdInfraApiDown", "cluster")]
    world.expiries = {"the routers": world.now + 90 * DAY}
    assert world.after() == [("resolved", "OkdInfraCertificateExpiring", "the routers")]


def test_a_backup_that_fails_is_overdue_and_succeeds(world):
    world.backup["error"] = "no route to the NAS"
    assert world.after() == [("firing", "OkdInfraBackupMissing", "failed")]
    assert world.after(2 * DAY) == [("firing", "OkdInfraBackupMissing", "overdue")]
    world.backup |= {"error": None, "made_at": world.now}
    assert [status for status, *_ in world.after()] == ["resolved", "resolved"]


def test_a_full_disk_is_reported_once_though_nothing_can_be_written(world, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(outbox, "write_json", refuse)
        world.free = 0
        assert world.after(60) == [("firing", "OkdInfraDiskFilling", "helper")]
    world.free = 11
    assert world.after() == []
    world.reboot()
    world.free = 20
    assert world.after() == [("resolved", "OkdInfraDiskFilling", "helper")]


def test_it_is_quiet_during_the_install_and_about_what_an_update_still_adds(world):
    world.install("workers.new.count: 1")
    world.backup["made_at"], world.off, world.api_error = None, {"new-1"}, "refused"
    with state.changing() as saved:
        saved.is_installed, saved.finished = False, {}
    assert world.after(60) == []
    world.api_error = None
    with state.changing() as saved:
        saved.is_installed = True
    assert world.after(60) == []


def test_it_is_quiet_while_a_command_runs_and_reports_what_that_leaves(world):
    with paths.OPERATION_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        world.off = {NODE}
        assert world.after(60) == []
    assert world.after() == [NODE_DOWN]


def test_it_is_quiet_after_a_stop_and_gives_the_missed_backup_an_hour(world):
    planned_work.set_stopped(True)
    world.off, world.api_error = {NODE}, "refused"
    world.reboot()
    assert world.after(9 * DAY) == []
    planned_work.set_stopped(False)
    world.api_error = None
    assert world.after(60) == [NODE_DOWN]
    assert world.after(7200) == [("firing", "OkdInfraBackupMissing", "overdue")]


def test_a_stop_ends_when_somebody_switches_the_machines_on(world):
    planned_work.set_stopped(True)
    world.off = {NODE}
    assert world.after(300) == []
    assert world.after(900) == [NODE_DOWN]


def test_a_single_nodes_planned_reboot_is_excused_for_a_while(world):
    world.install("controlPlane.count: 1, cluster.installer: agent")
    world.rebooting = {"control-plane-1": world.now}
    world.after()
    world.off, world.api_error = {"control-plane-1"}, "refused"
    assert world.after(600) == []
    assert {name for _, name, _ in world.after(1800)} == {"OkdInfraApiDown", "OkdInfraNodeDown"}


def test_the_second_helper_reports_only_itself_and_the_first(world):
    world.install(TWO_HELPERS, helper=1)
    world.off, world.has_peer = {NODE}, False
    assert world.after() == []  # the first is still being set up
    world.has_peer = True
    world.after()
    world.reboot()
    world.has_peer = False
    assert world.after() == [("firing", "OkdInfraHelperDown", "helper")]
    assert world.webhook.deliveries[0].message["commonLabels"]["helper"] == "helper-2"


def test_the_second_helper_reports_the_cluster_in_the_first_ones_place_and_ends_that(world):
    world.install(TWO_HELPERS, helper=1)
    world.peer.missed, world.off = peer.MISSED_HEARTBEATS, {NODE}
    assert world.after() == [NODE_DOWN]
    world.peer.missed, world.off = 0, {NODE, "control-plane-3"}
    assert world.after() == []
    world.off = {"control-plane-3"}
    assert world.after() == [NODE_BACK]


@pytest.mark.parametrize("helper_index", [0, 1])
def test_what_the_other_helper_has_reported_is_new_only_once_it_has_cleared(world, helper_index):
    world.install(TWO_HELPERS, helper_index)
    world.peer = peer.Peer(missed=peer.MISSED_HEARTBEATS, reported=[f"node/{NODE}"])
    for off in ({NODE}, set()):
        world.off = off
        assert world.after() == []
    world.off = {NODE}
    assert world.after() == [NODE_DOWN]


def test_helpers_without_haproxy_ping_each_other(world, helper):
    helper.program("ping", "test ! -e down")
    world.install("helper.count: 2, loadBalancer.mode: dns")
    assert world.after() == []
    (helper.root / "down").touch()
    assert world.after() == [("firing", "OkdInfraHelperDown", "helper-2")]


def test_updates_are_reported_after_their_retries_and_a_reboot_until_it_is_done(world):
    notes.write("helper.securityUpdates", "the last run failed")
    security_updates.ask_for_reboot("a new kernel is installed")
    assert world.after(60) == [("firing", "OkdInfraRebootDue", "helper")]
    assert world.after(7200) == [("firing", "OkdInfraUpdatesFailing", "helper")]
    (paths.JOBS / "reboot-due").unlink()
    assert world.after() == [("resolved", "OkdInfraRebootDue", "helper")]


def test_it_is_quiet_about_a_drained_hosts_machines_for_four_hours(world):
    planned_work.set_drained("pve2", [NODE])
    world.off = {NODE, "control-plane-3"}
    assert world.after(3 * 3600) == [("firing", "OkdInfraNodeDown", "control-plane-3")]
    assert world.after(3 * 3600) == [NODE_DOWN]


def test_a_resumed_hosts_machines_are_watched_again(world):
    planned_work.set_drained("pve2", [NODE])
    planned_work.set_drained("pve2", [])
    world.off = {NODE}
    assert world.after() == [NODE_DOWN]
