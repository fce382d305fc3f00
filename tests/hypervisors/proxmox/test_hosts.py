"""`drain-host` and `resume-host` against the Proxmox stand-in. The helpers are a mock."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.power import Power
from okd_infra.hypervisors.proxmox import datacenter, drain_marks
from okd_infra.onhelper.protocol import ClusterView, Observation
from okd_infra.operations import status_report
from okd_infra.operations.consent import Consent, DryRunEnded
from okd_infra.operations.hosts import Drain, Resume
from okd_infra.preflight.drain_check import check_drains
from okd_infra.remote import ssh
from okd_infra.remote.access import Access
from tests.stacks import example_plan
from tests.testbed.proxmox.storages import disk_storage
from tests.testbed.waiting import wait_until

STACK = (
    "proxmox.hosts: [a, b, c], cluster.installer: agent, helper.count: 2, "
    "loadBalancer.vip: 192.168.7.250"
)
NODE = "control-plane-1"


class Helpers:
    """Stands for `ssh.shell`. A helper answers while its VM runs, and a node is then Ready."""

    def __init__(self, lab):
        self._lab, self.calls, self.on_drain = lab, [], lambda: None

    @contextmanager
    def shell(self, login, *_):
        def run(*_):
            if not vm(self._lab, login.name).running:
                raise ssh.Unreachable(f"no SSH to {login.name}")

        def call(rpc, request):
            run()
            self.calls.append(rpc.name)
            return self._answer(rpc.name)

        yield SimpleNamespace(run=run, run_once_up=run, call=call, follow=call)

    def _answer(self, name):
        if name == "drain":
            self.on_drain()
        if name != "observe":
            return {"claims": {}}
        up = [node for node in self._lab.plan.nodes if vm(self._lab, node.name).running]
        cluster = ClusterView(None, True, {node.name: None for node in up}, {"etcd": None})
        return Observation(True, False, True, True, {}, {}, [str(n.ip) for n in up], {}, cluster)


@pytest.fixture
def lab(make_lab, monkeypatch):
    def first_running(access):
        helpers = access.plan.helpers
        return next((helper for helper in helpers if vm(lab, helper.name).running), helpers[0])

    lab = make_lab(STACK)
    lab.server.storages["ceph"] = disk_storage("ceph")
    lab.server.endpoint_host, lab.server.migration_seconds = None, 0
    lab.create_own_vms()
    lab.helpers = Helpers(lab)
    monkeypatch.setattr(ssh, "shell", lab.helpers.shell)
    monkeypatch.setattr(Access, "managing_helper", first_running)
    monkeypatch.setattr(datacenter, "_POLL_SECONDS", 0.02)
    return lab


@pytest.fixture
def movable(lab):
    lab.server.token.grant("VM.Migrate")
    return lab


def vm(lab, name):
    return lab.server.vm(f"okd-{name}")


def layout(lab):
    return {v.name: (v.host, v.running, v.config["description"]) for v in lab.server.vms.values()}


def running_on(lab, host):
    return [each.name for each in lab.server.vms.values() if each.running and each.host == host]


def drain(lab, host="a", *accepted, migrates=True, copies_disks=False, is_dry_run=False):
    deployment = SimpleNamespace(access=lab.access, record=True)
    operation = Drain(deployment, Consent(True, is_dry_run), host)
    operation.run(accepted=accepted, migrates=migrates, copies_disks=copies_disks)


def resume(lab, host="a", *, migrates=True):
    deployment = SimpleNamespace(access=lab.access, record=True)
    Resume(deployment, Consent(True), host).run(migrates=migrates)


def refusal(lab, command, *arguments, **options):
    before = list(lab.server.journal)
    with pytest.raises(UserError) as raised:
        command(lab, *arguments, **options)
    assert lab.server.journal == before
    return str(raised.value)


def mobility(lab):
    return lab.access.hypervisor.datacenter().mobility(lab.plan.machine(NODE))


def test_without_the_privilege_vms_stop_and_the_printed_line_grants_it(lab, capsys):
    token, before = lab.server.token, layout(lab)
    token.roles["OkdInfra"], token.assigned["/"] = token.acl.pop("/"), {"OkdInfra": True}
    drain(lab)
    assert [e.name for e in lab.server.journal if e.action == "shutdown"] == [
        f"okd-{NODE}",
        "okd-helper",
    ]
    [line] = [line for line in capsys.readouterr().out.splitlines() if "pveum" in line]
    resume(lab)
    assert layout(lab) == before
    lab.server.shell(line.partition("host: ")[2])
    assert mobility(lab).obstacle is None


@pytest.mark.soak
def test_a_vm_that_was_off_stays_off_and_a_dry_run_changes_nothing(movable):
    vm(movable, "helper").cut_power()
    before = layout(movable)
    with pytest.raises(DryRunEnded):
        drain(movable, is_dry_run=True)
    assert layout(movable) == before
    drain(movable)
    assert vm(movable, NODE).running
    assert running_on(movable, "a") == []
    for _ in range(2):
        resume(movable)
    assert layout(movable) == before


@pytest.mark.soak
def test_each_cost_must_be_accepted_by_its_own_name(lab):
    drain(lab)
    told = refusal(lab, drain, "b").rpartition("add: ")[2].split()
    assert told[1::2] == ["etcd-quorum", "helper", "proxmox-quorum"]
    assert refusal(lab, drain, "b", *told[3::2]).endswith("add: --accept etcd-quorum")
    for _ in range(2):  # the second time, no helper answers
        drain(lab, "b", *told[1::2])
    resume(lab, "b")
    assert len(running_on(lab, "b")) == 2
    assert "rejoin" not in lab.helpers.calls  # it would wait for a's node


@pytest.mark.soak
def test_a_member_that_fails_during_the_drain_stops_it(lab):
    lab.helpers.on_drain = vm(lab, "control-plane-3").cut_power
    with pytest.raises(UserError, match=rf"(?s)Stopping before {NODE}.*not safe to reboot yet"):
        drain(lab)
    assert len(running_on(lab, "a")) == 2


@pytest.mark.soak
def test_drains_that_moved_a_vm_twice_are_undone_in_reverse(movable):
    before = layout(movable)
    drain(movable)
    second = vm(movable, NODE).host
    drain(movable, second, "proxmox-quorum")
    assert f"first run: okd-infra resume-host {second}" in refusal(movable, resume)
    resume(movable, second)
    resume(movable)
    assert layout(movable) == before


@pytest.mark.soak
def test_a_failed_migration_is_named_and_no_migrate_goes_on(movable):
    movable.server.fail("POST .*/migrate", "task", log=["no space"])
    with pytest.raises(UserError, match=r"(?s)no space.*--no-migrate"):
        drain(movable)
    drain(movable, migrates=False)
    assert running_on(movable, "a") == []


@pytest.mark.soak
def test_vms_can_stay_away_from_a_host_that_is_full_or_dead(movable):
    drain(movable)
    movable.server.hosts["a"].memory_mib = 12 << 10
    with pytest.raises(UserError, match=f"the rest is back, but {NODE} cannot migrate"):
        resume(movable)
    movable.server.cut_power("a")
    assert "add --no-migrate" in refusal(movable, resume)
    resume(movable, migrates=False)
    assert movable.access.hypervisor.datacenter().drains() == {}
    assert vm(movable, NODE).running


@pytest.mark.soak
def test_an_ha_guest_migrates_through_ha_and_a_request_that_ha_drops_is_named(movable, monkeypatch):
    ha, before = movable.server.ha, layout(movable)
    ha.round_seconds = 0.2
    ha.add(vm(movable, NODE))
    drain(movable)
    assert (running_on(movable, "a"), vm(movable, NODE).running) == ([], True)
    resume(movable)
    assert layout(movable) == before
    assert [task.kind for task in movable.server.tasks.values()].count("hamigrate") == 2

    monkeypatch.setattr(datacenter, "HA_REACTION_SECONDS", 0)
    ha.is_paused = True
    with pytest.raises(UserError, match=f"Proxmox HA did not migrate okd-{NODE}"):
        drain(movable)


def test_an_ha_rule_that_keeps_members_apart_rules_their_hosts_out(movable):
    members = [vm(movable, node.name) for node in movable.plan.control_plane]
    for member in members:
        movable.server.ha.add(member)
    rule = {"type": "resource-affinity", "affinity": "negative"}
    movable.server.ha.rules["etcd"] = rule | {"resources": {member.id for member in members}}
    wait_until(lambda: movable.server.ha.state_of(members[0].id), "HA's first round")
    assert mobility(movable).barred == dict.fromkeys("bc", "is ruled out by an HA rule")


def test_bad_hosts_locked_vms_and_other_hypervisors_are_refused(lab):
    assert "use one of: a, b, c" in refusal(lab, drain, "d")
    vm(lab, NODE).lock = "backup"
    assert f"{NODE} is locked (backup)" in refusal(lab, drain)
    lab.server.cut_power("c")
    assert "c does not answer" in refusal(lab, drain, "c")
    for example in ("libvirt", "own-machines"):
        other = SimpleNamespace(access=Access(example_plan(example), "", ""), server=lab.server)
        assert "run okd-infra stop" in refusal(other, drain)


@pytest.mark.soak
def test_the_other_commands_respect_a_drain(lab):
    drain(lab)
    power = Power(lab.access, Consent(), print)
    for command in (lambda _: power.start(), lambda _: power.restart(["control-plane-2"])):
        assert "okd-infra resume-host a" in refusal(lab, command)
    existing = {machine.name for machine in lab.plan.vms}
    assert [f.level for f in check_drains(lab.access, existing)] == ["warning"]
    assert [f.level for f in check_drains(lab.access, existing - {NODE})] == ["error"]


def test_status_shows_hosts_that_are_drained_or_offline(lab):
    def problems():
        status = status_report.report(lab.access)
        assert f"{NODE}  {lab.plan.machine(NODE).ip}  a  " in status_report.text(status)
        return [each["message"] for each in status["problems"] if each["kind"] == "host"]

    assert problems() == []
    drain(lab)
    assert problems() == ["host a is drained; run okd-infra resume-host a"]
    lab.server.cut_power("a")
    assert problems() == [f"host a is offline, with {NODE}, helper"]


@pytest.mark.soak
def test_local_disks_move_with_their_vm_unless_they_have_a_snapshot(movable):
    node = vm(movable, NODE)
    node.cut_power()
    node.configure({"scsi0": "local-lvm:8", "scsi1": "ceph:4", "scsi2": "local-lvm:cloudinit"})
    node.start()
    assert mobility(movable).needs.local_gib == {"local-lvm": 8}
    drain(movable, copies_disks=True)
    assert node.host != "a"
    node.snapshots["before"] = {}
    assert "has a snapshot" in mobility(movable).obstacle


@pytest.mark.parametrize(
    ("config", "obstacle"),
    [
        ({"hostpci0": "mapping=gpu"}, "this host's devices (hostpci0)"),
        ({"ide2": "local:iso/any.iso,media=cdrom"}, "the local CD local:iso/any.iso"),
        ({"scsi3": "local-lvm:vm-9999-pvc-1234"}, "does not belong to the VM"),
        ({"scsi3": "ceph:vm-9999-pvc-1234"}, None),
    ],
)
def test_what_ties_a_vm_to_its_host(movable, config, obstacle):
    vm(movable, NODE).config |= config
    found = mobility(movable).obstacle
    assert obstacle in found if obstacle else found is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda lab: lab.hosts["b"].cpu_flags.remove("aes"), "lacks the CPU flags aes"),
        (lambda lab: lab.hosts["b"].bridges.clear(), "has no active bridge vmbr0"),
        (lambda lab: setattr(lab.hosts["b"].bridges["vmbr0"], "mtu", 1400), "MTU 1400"),
        (lambda lab: setattr(lab.storages["ceph"], "hosts", {"a", "c"}), "lacks the storage ceph"),
    ],
)
def test_what_rules_a_host_out(movable, change, reason):
    vm(movable, NODE).config["scsi0"] = "ceph:vm-1-disk-0"
    change(movable.server)
    [(host, found)] = mobility(movable).barred.items()
    assert (host, reason in found) == ("b", True)


def test_a_mark_leaves_the_rest_of_a_description_alone():
    text = drain_marks.with_hosts("Mine.\n\nOwner: x", ["a", "b"]) + "\n\nA later note."
    assert drain_marks.hosts_in(text) == ("a", "b")
    assert drain_marks.with_hosts(text, []) == "Mine.\n\nOwner: x\n\nA later note."
