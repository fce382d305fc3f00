"""A new sshPrivateKey, and the secrets that outlast it."""

import json

import pytest

from okd_infra.config.keys import new_private_key, public_half
from tests.components import engine
from tests.components.engine import RECORD, SECRETS, VM, attempt, succeeded
from tests.stacks import settings

WITH_CAS = {"certificates.mode": "private", "helper.imageCache": True, "finish.nfs": True}
NEW_KEY = {"sshPrivateKey": new_private_key()}


@pytest.mark.parametrize("example", ["minimal", "compact-ha", "libvirt"])
def test_a_new_key_replaces_no_vm(first_up, example):
    first = first_up(example)
    second = succeeded(attempt(engine.example(example) | NEW_KEY, after=first))
    assert not {name for name in second.changed_since(first) if name.endswith("-vm")}
    former = second.phase("converge")["keys"]["former"]
    assert former == [public_half(SECRETS["sshPrivateKey"])]
    third = succeeded(attempt(engine.example(example) | NEW_KEY, after=second))
    assert not third.changed_since(second)


def test_a_new_key_keeps_both_cas_and_no_output_holds_a_key():
    first = succeeded(attempt(settings(WITH_CAS)))
    second = succeeded(attempt(settings(WITH_CAS) | NEW_KEY, after=first))
    assert second.outputs["certificateAuthority"] == first.outputs["certificateAuthority"]
    assert not engine.is_secret(first.sent_outputs["certificateAuthority"])
    assert second.files() == first.files()
    for task in ("finish", "addons"):
        assert second.phase("converge")[task] == first.phase("converge")[task]
    assert "PRIVATE KEY" not in json.dumps([first.outputs, second.outputs])


def test_every_login_waits_until_its_helper_takes_the_key(first_up):
    update = first_up("compact-ha")
    for name, resource in update.resources.items():
        logs_in = resource.type == engine.REMOTE or '"login"' in resource.inputs.get("stdin", "")
        if logs_in and resource.type != VM:
            assert any(step.endswith("-check") for step in update.before(name)), name
    assert {"cluster-helper-check", "cluster-helper-2-check"} <= update.before("cluster-prepare")


def test_a_former_key_that_is_listed_in_ssh_keys_stays(first_up):
    listed = {"cluster.sshKeys": [f"{public_half(SECRETS['sshPrivateKey'])} ada"]}
    first = succeeded(attempt(settings(listed)))
    second = succeeded(attempt(settings(listed) | NEW_KEY, after=first))
    assert second.phase("converge")["keys"]["former"] == []


def test_a_record_that_pulumi_cannot_decrypt_is_refused_and_not_overwritten(first_up):
    elided = first_up("minimal").sent_outputs[RECORD] | {"value": {}}
    refused = attempt(engine.example("minimal"), after=engine.Update(sent_outputs={RECORD: elided}))
    assert "could not decrypt" in str(refused.error)
    assert not refused.resources and not refused.sent_outputs
