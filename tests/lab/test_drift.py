"""Drift and `status --check` in a whole lab. Each test goes on from the last."""

import json

import pytest

from okd_infra.config.keys import new_private_key, public_half
from tests.lab import extras
from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
SETTINGS = {
    "controlPlane.count": 1,
    "workers": {"data": {"count": 1}},
    "cluster.sshKeys": [public_half(new_private_key())],
    "finish.admins": ["ada"],
    "certificates.mode": "private",
    "addons": {"notes": {"manifests": "notes"}},
}
NOTE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: %s}}\n"
SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {key: '${secret:db}'}}\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SETTINGS) as lab:
        extras.write(lab, {"notes/note.yaml": NOTE % "first", "notes/db.yaml": SECRET})
        lab.set_secret("addonSecrets.db", "hunter2-hunter2")
        lab.set_secret("adminPasswords.ada", "the first password")
        lab.up()
        yield lab


def problems(lab):
    said = lab.say("status", "--check", check=False)
    assert said.returncode == (0 if "no problems" in said else 1), said
    return said


def test_a_new_cluster_has_no_drift_and_no_problem(lab):
    assert "no problems" in problems(lab)
    assert lab.say("diff").endswith("No changes.\n\nNo drift.\n")
    findings = json.loads(lab.say("doctor", "--json"))["findings"]
    assert ("files", "ok") in {(each["check"], each["level"]) for each in findings}


def test_repair_puts_back_what_was_applied_and_not_what_waits(lab):
    lab.ssh(lab.helper, "echo '10.0.0.1 stray' | sudo tee -a /etc/okd-infra/hosts")
    lab.okd.api.delete("ConfigMap", "note", "notes")
    lab.okd.oc("patch", "secret/db", "-n", "notes", "-p", '{"stringData": {"key": "swordfish"}}')
    lab.vm("data-1").configure({"onboot": "0"})
    extras.write(lab, {"notes/note.yaml": NOTE % "second"})

    edits, drift = lab.say("diff").split("\n\n")
    assert "addons.notes" in edits
    assert [line for line in drift.splitlines() if line.startswith("!")] == [
        "! data-1: onboot is 0, not 1",
        "! helper: /etc/okd-infra/hosts was edited or deleted",
        "! addons.notes: Secret notes/db was changed at data.key",
        "! addons.notes: ConfigMap notes/note was deleted",
    ]
    assert "5 problems" in problems(lab)
    assert lab.say("repair", "--dry-run").count("This will") == 4
    assert not lab.okd.api.get("ConfigMap", "note", "notes")

    lab.say("repair")
    assert lab.okd.api.get("ConfigMap", "note", "notes")["data"] == {"text": "first"}
    said = problems(lab)
    assert "1 problem\n" in said
    assert "edits that wait for pulumi up: addons.notes" in said
    assert not any("hunter2" in text or "swordfish" in text for text in lab.printed)


def test_the_nodes_get_their_ssh_key_back_after_a_question(lab):
    config = lab.okd.api.get("MachineConfig", "99-worker-ssh")["spec"]["config"]
    [key], keys = SETTINGS["cluster.sshKeys"], config["passwd"]["users"][0]["sshAuthorizedKeys"]
    keys[:] = [line for text in keys for line in text.splitlines() if key not in line]
    lab.okd.api.patch("MachineConfig", "99-worker-ssh", {"spec": {"config": config}})
    said = lab.say("repair", check=False, typed="n\n")
    assert (said.returncode, "cluster.sshKeys" in said) == (2, True), said
    assert "nodes: put back cluster.sshKeys" in lab.say("repair", "--yes")
    assert key in json.dumps(lab.okd.api.get("MachineConfig", "99-worker-ssh"))


def test_a_restart_is_due_after_an_update_of_the_memory(lab):
    lab.edit("workers.data.memory", "12GiB")
    lab.up()
    said = problems(lab)
    assert "1 problem\n" in said
    assert "A restart is due for data-1" in said
    lab.say("restart")
    wait_until(lambda: "no problems" in problems(lab), "a healthy cluster", 60)


def test_a_dead_node_and_a_dead_helper_need_a_person(lab):
    lab.vm("data-1").cut_power()
    assert "node data-1" in problems(lab)
    lab.vm("helper").cut_power()
    assert "no SSH to helper" in problems(lab)
    assert "Drift of helper, the add-ons and the nodes is unknown" in lab.say("diff")
