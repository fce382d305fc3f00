"""Hosts are drained, rebooted and resumed under a running cluster."""

import json
import sys

import pytest

from tests.bench import hosts as bench
from tests.lab.test_data_consent import bind
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
RATE = 4  # a second; the benchmark's rate would swamp a machine that runs other labs too


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with bench.installed(tmp_path_factory.mktemp("lab")) as lab:
        lab.proxmox.add_foreign_vm(900, "neighbour", host="pve2")
        yield lab


@pytest.fixture
def lab(installed):
    """Each test leaves the lab as it was, and has touched no other guest."""
    lab, before = installed, layout(installed)
    yield lab
    after = layout(lab), cordoned(lab)
    if after != (before, []):  # so that this failure hides no other
        for host in lab.proxmox.hosts:
            lab.proxmox.power_on(host)
            lab.say("resume-host", host, "--yes", check=False)
    lab.proxmox.token.revoke("VM.Migrate")
    assert after == (before, [])
    assert lab.okd.cluster.quorum_losses == 0
    assert set(lab.proxmox.actions("neighbour")) <= {"shutdown"}  # by its host's reboot


def layout(lab):
    ours = (vm for vm in lab.proxmox.vms.values() if vm.name != "neighbour")
    return {vm.name: (vm.host, vm.running, vm.config["description"].strip()) for vm in ours}


def cordoned(lab):
    nodes = lab.okd.api.list("Node")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]


def running_on(lab, host):
    return [name for name, (at, is_on, _) in layout(lab).items() if at == host and is_on]


def from_another_laptop(lab, *arguments):
    home = lab.workstation.home
    variables = f"HOME={home}/elsewhere", f"PULUMI_HOME={home}/.pulumi"
    return lab.project.run("env", *variables, sys.executable, "-m", "okd_infra", *arguments)


def assert_none_lost(answers):
    seconds_of_losses = {
        service: [number / RATE for number, is_answered in enumerate(each) if not is_answered]
        for service, each in answers.items()
    }
    assert all(answers.values())
    assert seconds_of_losses == {service: [] for service in bench.PORTS}, seconds_of_losses


def test_the_active_helpers_host_reboots_and_no_request_is_lost(lab):
    assert "survives the loss of any one host" in lab.say("doctor", check=False)
    with bench.under_traffic(lab, RATE) as answers:
        bench.patch(lab, "pve1")
    assert_none_lost(answers)


def test_a_drained_host_is_shown_and_respected_until_another_laptop_resumes_it(lab):
    assert "left alone: neighbour" in lab.say("drain-host", "pve2", "--yes")
    with lab.no_vm_touched():
        assert "No VM of this cluster runs on pve2" in lab.say("drain-host", "pve2")
        lab.say("repair", check=False)
    assert "--accept etcd-quorum --accept helper" in lab.refused("drain-host", "pve1", "--yes")
    assert "okd-infra resume-host pve2" in lab.refused("start")
    assert "host pve2 is drained" in lab.say("status", "--check", check=False)

    lab.proxmox.shut_down("pve2")
    status = json.loads(lab.say("status", "--json"))
    assert [host["name"] for host in status["hosts"] if not host["isOnline"]] == ["pve2"]
    assert "pve2 does not answer" in lab.refused("resume-host", "pve2")
    lab.proxmox.power_on("pve2")
    assert "pve2 is resumed" in from_another_laptop(lab, "resume-host", "pve2")
    lab.assert_etcd_is_whole()


def test_a_killed_drain_is_undone_or_finished_and_a_killed_resume_is_finished(lab):
    def kill_at(text, *arguments):
        command = lab.start_verb(*arguments, "--yes")
        command.wait_for(text)
        command.kill()

    lab.run_pod("database", "control-plane-3", is_guarded=True)
    kill_at("draining control-plane-3", "drain-host", "pve3")
    lab.okd.api.delete("PodDisruptionBudget", "database", "default")
    lab.say("resume-host", "pve3")
    assert cordoned(lab) == []
    backends = lab.status()["machines"][-1]["backends"]
    assert (backends["api"], backends["machine-config"]) == ("UP", "UP")

    kill_at("shutting down control-plane-3", "drain-host", "pve3")
    assert "pve3 is safe to reboot" in lab.say("drain-host", "pve3", "--yes")
    lab.edit("dns.records", {"nas.lab.example": "192.168.1.9"})
    lab.up()
    assert running_on(lab, "pve3") == []
    kill_at("starting control-plane-3", "resume-host", "pve3")
    lab.say("resume-host", "pve3")
    lab.assert_etcd_is_whole()


def test_a_pods_only_volume_is_refused(lab):
    bind(lab, "data", "control-plane-3")
    assert "add: --accept default/data" in lab.refused("drain-host", "pve3", "--yes")
    assert "Accepted" in lab.say("drain-host", "pve3", "--accept", "default/data", "--dry-run")
    lab.okd.api.delete("PersistentVolumeClaim", "data", "default")
    lab.okd.api.delete("PersistentVolume", "data")


def test_vms_migrate_away_and_back_without_a_restart_or_a_lost_request(lab):
    lab.proxmox.token.grant("VM.Migrate")
    lab.proxmox.migration_seconds = 5
    with lab.vms_touched() as touched, bench.under_traffic(lab, RATE) as answers:
        killed = lab.start_verb("drain-host", "pve2", "--yes")
        killed.wait_for("migrating control-plane-2")
        wait_until(lambda: lab.vm("control-plane-2").lock, "the migration", 60)
        killed.kill()
        assert "several etcd members" in killed.output
        bench.patch(lab, "pve2")
    assert {action for name, action in touched if name != "neighbour"} == {"configure", "migrate"}
    assert_none_lost(answers)


def test_a_stopped_cluster_starts_and_runs_pods_with_one_host_dead(lab):
    lab.say("stop", "--force")
    lab.proxmox.cut_power("pve3")
    assert "the rest is on, but control-plane-3" in lab.say("start", check=False)
    assert cordoned(lab) == ["control-plane-3"]
    lab.proxmox.power_on("pve3")
    lab.say("start")
    lab.okd.cluster.quorum_losses -= 1  # the stop's own


def test_an_update_afterwards_has_nothing_to_do(lab):
    with lab.no_vm_touched():
        lab.assert_converged()
        assert "no problems" in lab.say("status", "--check")
