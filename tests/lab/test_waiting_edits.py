"""A verb applies no edit that waits, and works all the same. Each test goes on from the last."""

import json

import pytest

from okd_infra.config.keys import new_private_key
from tests.lab.support import Rehearsal

pytestmark = [pytest.mark.lab, pytest.mark.soak]
NEWER = "4.22.0-okd-scos.7"
SETTINGS = {
    "controlPlane.count": 1,
    "workers": {"data": {"count": 2}},
    "finish.admins": ["ada"],
    "addons": {"notes": {"manifests": "notes"}},
}
PROGRAM = """\
from pulumi_command import local
from okd_infra import Cluster

local.Command("own", create="echo {text} >own.txt", delete="rm own.txt")
Cluster("{name}", {{"dns": {{"records": {{"{text}.lab.example": "api"}}}}}}).export()
"""
NOTE = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n"


def write(lab, text, name="cluster"):
    folder = lab.project.directory
    (folder / "__main__.py").write_text(PROGRAM.format(text=text, name=name))
    (folder / "notes").mkdir(exist_ok=True)
    (folder / "notes/note.yaml").write_text(NOTE.format(name=text))
    lab.pulumi(
        "config", "set", "--secret", "--path", "adminPasswords.ada", stdin=f"{text} password"
    )


def deployed(lab):
    """Something of each kind of edit."""
    notes = [c["metadata"] for c in lab.okd.api.list("ConfigMap")]
    return {
        "VMs": lab.proxmox.vm_names,
        "own resource": (lab.project.directory / "own.txt").read_text(),
        "notes": [
            note["name"]
            for note in notes
            if note["namespace"] == "notes" and note["name"] in ("first", "second")
        ],
        "names": lab.ssh(
            lab.helper, "sudo grep -rhoE '(first|second).lab.example' /etc/okd-infra | sort -u"
        ),
        "passwords": [
            s["data"] for s in lab.okd.api.list("Secret") if "htpasswd" in s.get("data", {})
        ],
        "keys": lab.ssh(lab.helper, "cat .ssh/authorized_keys"),
    }


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SETTINGS) as lab:
        lab.okd.publish(NEWER)
        write(lab, "first")
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        lab.okd.cluster.spread_etcd()
        lab.say("backup", "--out", "saved")
        lab.before = deployed(lab)
        assert all(lab.before.values())

        write(lab, "second")
        lab.set_secret("sshPrivateKey", new_private_key())
        lab.edit("workers.data.count", 1)
        lab.edit("workers.more.count", 1)
        yield lab


def test_replace_makes_one_vm_and_no_typo_stops_it(lab):
    with lab.edited({"controlPlane.memroy": "20GiB"}), lab.vms_touched() as touched:
        lab.say("replace", "data-1", "--yes")
    assert {name for name, _ in touched} == {"data-1"}
    assert deployed(lab) == lab.before


def test_a_new_helper_and_a_restore_get_what_was_deployed(lab):
    lab.say("replace", "helper", "--yes")
    assert deployed(lab) == lab.before
    lab.say("restore", "saved", "--yes")
    assert deployed(lab) == lab.before


def test_a_program_that_has_lost_the_cluster_is_refused_before_a_vm_goes(lab):
    program = lab.project.directory / "__main__.py"
    for text, said in (("", "no longer has the Cluster"), ("1 / 0", "ZeroDivisionError")):
        program.write_text(text)
        with lab.no_vm_touched():
            output = lab.say("replace", "data-1", "--yes", check=False)
        assert (output.returncode, said in output) == (2, True), output
    write(lab, "second")


def test_upgrade_takes_the_version_alone(lab):
    lab.edit("cluster.version", NEWER)
    lab.say("upgrade", "--yes", "--allow-not-recommended", "--force")
    assert deployed(lab) == lab.before
    record = json.loads(lab.outputs()["okdInfra:cluster"])
    assert record["version"] == record["settings"]["cluster"]["version"] == NEWER


def test_the_edits_still_wait_and_an_update_applies_them(lab):
    assert "workers.data.count" in lab.status()["notes"][-1]
    lab.set_secret("sshPrivateKey", lab.secrets["sshPrivateKey"])
    lab.up()
    changed = {kind for kind, now in deployed(lab).items() if now != lab.before[kind]}
    assert changed == lab.before.keys() - {"keys"}
    lab.up("--expect-no-changes")
