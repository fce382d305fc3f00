"""What storage classes change in the steps of an update."""

import base64
import json

from tests.components import engine

STACK = "storage.fast.proxmox: local-lvm, finish: {snapshot: true, registry: claim}"


def test_the_snapshot_comes_before_the_driver_and_the_registrys_claim_after():
    update = engine.up(STACK)
    assert "cluster-helper-finish" in update.before("cluster-snapshot")
    assert "cluster-snapshot" in update.before("cluster-helper-extras")
    assert "cluster-helper-extras" in update.before("cluster-helper-await-registry")
    assert "cluster-helper-await-registry" in update.before("cluster-helper-conclude")


def test_without_the_driver_the_snapshot_holds_the_add_ons():
    update = engine.up("storage.files.nfs: 'nas:/a', finish.snapshot: true")
    assert "cluster-helper-extras" in update.before("cluster-snapshot")


def test_the_driver_gets_the_authorities_that_the_first_step_found(monkeypatch):
    usual = engine._Providers._stdout

    def stdout(providers, inputs):
        text = usual(providers, inputs)
        is_first = inputs.get("create") == "check-hosts"
        return json.dumps(json.loads(text) | {"authorities": "its CA"}) if is_first else text

    monkeypatch.setattr(engine._Providers, "_stdout", stdout)
    [driver] = engine.up(STACK)["cluster-helper-extras"].request["addons"]
    [secret] = (each for each in driver["first"] if each["kind"] == "Secret")
    assert base64.b64decode(secret["data"]["authorities.crt"]) == b"its CA"
