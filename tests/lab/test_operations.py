"""What holds for every verb that changes something. Each test goes on from the one before."""

import sys

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
SMALL = {
    "controlPlane.count": 1,
    "cluster.drainTimeout": "5m",
    "workers.data": {"count": 2, "extraDisks": [{"size": "8GiB"}]},
}
VERBS = [
    ["replace", "data-1", "--yes"],
    ["reinstall", "--yes"],
    ["restart", "data-1"],
    ["stop", "--force"],
    ["start"],
    ["backup"],
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SMALL) as lab:
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        yield lab


def from_elsewhere(lab, *arguments):
    """With a home of its own, so that only the helper's lock stands between the two."""
    home = lab.workstation.home
    variables = f"HOME={home}/elsewhere", f"PULUMI_HOME={home}/.pulumi"
    command = "env", *variables, sys.executable, "-m", "okd_infra", *arguments
    with lab.no_vm_touched():
        return lab.project.run(*command, check=False)


def stored(lab):
    files = [*lab.project.backend.rglob("*"), *lab.project.directory.glob("*")]
    return {file: file.is_file() and file.stat().st_mtime_ns for file in files}


def test_a_dry_run_says_what_would_change_and_changes_nothing(lab):
    lab.ssh(lab.helper, "sudo systemctl stop nginx")
    before = stored(lab)
    with lab.no_vm_touched():
        said = {verb[0]: lab.say(*verb, "--dry-run") for verb in [*VERBS, ["repair"], ["adopt"]]}
    assert all("This was a dry run" in output for output in said.values())
    assert "scsi1" in said["replace"]
    assert "shuts down data-1, data-2, control-plane-1, helper" in said["stop"]
    assert "start nginx" in said["repair"]
    assert stored(lab) == before
    assert not any(node["spec"].get("unschedulable") for node in lab.okd.api.list("Node"))
    assert "started nginx" in lab.say("repair")


def test_one_operation_runs_at_a_time_and_a_killed_one_leaves_no_lock(lab):
    lab.run_pod("database", "data-1", is_guarded=True)
    first = lab.start_verb("replace", "data-1", "--yes")
    first.wait_for("draining")
    assert "another operation is running: okd-infra replace" in lab.refused("stop", "--force")
    lab.cut_ssh()
    first.finish()

    first = lab.start_verb("replace", "data-1", "--yes")
    first.wait_for("draining")
    for verb in (["replace", "data-2", "--yes"], ["repair"], ["adopt", "--yes"]):
        assert "another operation is running: okd-infra replace" in from_elsewhere(lab, *verb)
    first.kill()
    assert "Nothing needed repair" in from_elsewhere(lab, "repair")
    lab.okd.api.delete("PodDisruptionBudget", "database", "default")


def test_a_verb_that_was_killed_in_its_update_goes_on_with_no_pulumi_cancel(lab):
    lab.expect_new_vms("data-1")
    with lab.okd.hold("join") as hold:
        first = lab.start_verb("replace", "data-1", "--yes")
        hold.wait()
        first.wait_for("converge updating")
        first.kill()
        before = stored(lab)
        assert "If it was killed" in lab.say("replace", "data-1", "--dry-run")
        assert stored(lab) == before
        second = lab.start_verb("replace", "data-1", "--yes")
        second.wait_for("has its blank VM already")  # once it has joined, it would get another
    output = second.finish()
    assert (second.returncode, "removed the lock" in output) == (0, True), output
    lab.assert_converged()


def test_the_lock_follows_a_helper_that_is_replaced(lab):
    old = lab.vm("helper")
    replacing = lab.start_verb("replace", "helper", "--yes")
    replacing.wait_for("configure updating")
    assert lab.vm("helper") is not old
    lock = "/run/okd-infra-operation.lock"
    wait_until(lambda: "replace" in lab.ssh(lab.helper, f"sudo cat {lock}", check=False), "it", 60)
    output = replacing.finish()
    assert replacing.returncode == 0, output


def test_the_lab_is_stopped_twice_and_started_with_no_helper_to_hold_a_lock(lab):
    for _ in range(2):
        lab.say("stop", "--force")
    assert not any(vm.running for vm in lab.proxmox.vms.values())
    lab.say("start")
    lab.assert_converged()


def test_a_revoked_token_is_named_and_repair_makes_no_stray_stack_file(lab):
    lab.proxmox.token.secret = "5e1f0c3a-0000-4000-8000-0123456789ab"
    lab.pulumi("config", "set", "--secret", "proxmoxToken", stdin=lab.proxmox.token.text)
    assert "401" in lab.failed_up("--refresh")
    for verb in ("status", "doctor"):
        assert "fails with 401 if that is revoked" in lab.say(verb, check=False)
    file = lab.project.stack_file
    moved = file.rename(file.with_name("elsewhere.yaml"))
    assert "the current credentials" in lab.say("repair", "--config-file", moved.name)
    assert not file.exists()
    moved.rename(file)
    assert "revoked" not in lab.say("status")
    with lab.no_vm_touched():
        lab.up("--refresh")


def test_reinstall_names_the_waiting_edits_and_keeps_the_helper(lab):
    with lab.edited({"workers.data.cores": 7}):
        assert "workers.data.cores" in lab.say("reinstall", "--dry-run")
    for key, value in (("helper.user", "keeper"), ("cluster.name", "other")):
        with lab.edited({key: value}):
            assert "would delete the helper" in lab.refused("reinstall", "--yes")


def test_no_verb_of_a_former_stack_touches_an_adopted_lab(lab):
    lab.pulumi("stack", "init", "heir", "--copy-config-from", "lab")
    lab.say("adopt", "--yes")
    lab.pulumi("stack", "select", "lab")
    lab.ssh(lab.helper, "sudo systemctl stop nginx")
    for verb in [*VERBS, ["restore", "latest", "--yes"], ["upgrade", "--yes"]]:
        assert "belongs to the stack okd-infra/heir" in lab.refused(*verb)
    with lab.no_vm_touched():
        assert "its helper was left alone" in lab.say("repair")
        lab.pulumi("destroy", "--skip-preview")
    assert "started nginx" in lab.say("repair", "--stack", "heir")
