"""The record from one update to the next, and from one release to the next."""

import base64
import hashlib
import hmac
import json
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from okd_infra.config.keys import new_private_key, public_half
from okd_infra.config.stackfile import read_stack_file
from okd_infra.errors import UserError
from okd_infra.plan.load import load
from okd_infra.state import edits
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.record import FORMAT, Record
from tests.stacks import plan_of
from tests.state.test_edits import IDENTITY, KEY, PRIVATE_KEY, VERSION, edited, recorded

RELEASED = Path(__file__).parents[1] / "lab/releases/0.1.0"


def test_a_record_reads_back_as_it_was_written():
    record = Record.after_update(
        plan_of(),
        KEY,
        None,
        keys=KeyMaterial.generate(PRIVATE_KEY),
        identity=IDENTITY,
        helper="h",
        attempt="1",
    )
    assert Record.parse(record.text()) == record


def test_a_newer_format_is_refused():
    newer = json.loads(recorded(plan_of()).text()) | {"format": FORMAT + 1, "news": 1}
    with pytest.raises(UserError, match="a newer okd-infra"):
        Record.parse(json.dumps(newer))


def test_later_records_keep_what_only_the_first_can_know():
    first = recorded(plan_of())
    plan = edited(first, "helper.count: 2, loadBalancer.vip: 192.168.7.5")
    later = recorded(plan, first, key=new_private_key(), about=None)
    assert later.version == VERSION
    assert (later.keys.seed, later.keys.serial_key) == (first.keys.seed, KEY)
    assert len(later.keys.public_keys) == 2
    assert "PRIVATE KEY" not in later.text()


def test_a_helper_is_always_told_what_the_one_before_it_had_finished():
    first = recorded(plan_of(), finished={"registry": "a"})
    assert first.to_inherit("first helper") is None
    second = recorded(plan_of(), first, helper="second", finished={"registry": "b"})
    assert first.to_inherit("second") == second.to_inherit("second") == {"registry": "a"}
    assert second.to_inherit("third") == {"registry": "b"}


def test_an_update_of_some_steps_records_only_the_disks_that_grew():
    record = recorded(plan_of()).with_disks({"helper": [60], "control-plane-1": [200]}, "helper")
    assert edited(record, "").helpers[0].disk_gib == 60
    [problem] = edits.review(edited(record, ""), KEY, record)
    assert "control-plane-1 has 200 GiB" in problem.message


@pytest.fixture(scope="module")
def released():
    return saved_by("0.1.0")


def saved_by(release):
    """The record and the SSH key of the stack that a release saved, as Pulumi decrypts them."""
    folder = RELEASED.with_name(release)
    stack = yaml.safe_load((folder / "Pulumi.lab.yaml").read_text())
    salt = base64.b64decode(stack["encryptionsalt"].split(":")[1])
    cipher = AESGCM(hashlib.pbkdf2_hmac("sha256", b"rehearsal", salt, 1_000_000))

    def decrypted(text):
        return cipher.decrypt(*map(base64.b64decode, text.split(":")[1:]), None).decode()

    state = json.loads((folder / "state.json").read_text())["deployment"]
    text = json.loads(decrypted(state["resources"][0]["outputs"]["okdInfra:cluster"]["ciphertext"]))
    return text, decrypted(stack["config"]["okd-infra:sshPrivateKey"]["secure"])


def test_format_1_opens_whole_and_guards_the_same(released, tmp_path):
    text, key = released
    old, record = json.loads(text), Record.parse(text).with_keys([key])
    del old["has_finishing"]  # every stack has that step now
    assert old["format"] == 1
    kept = json.loads(record.text())
    kept |= kept["history"] | {"born_on": record.helper, "format": 1}
    assert kept.items() >= old.items()
    assert Record.parse(record.text()) == record

    document = read_stack_file(RELEASED / "Pulumi.lab.yaml")
    assert edits.review(load(document, record.history).plan, public_half(key), record) == []
    document.values["controlPlane"]["disk"] = "110GiB"
    [problem] = edits.review(load(document, record.history).plan, public_half(key), record)
    assert "cannot shrink" in problem.message


def test_the_first_update_fills_in_what_format_1_lacked(released):
    text, key = released
    old = Record.parse(text).with_keys([key])
    plan = load(read_stack_file(RELEASED / "Pulumi.lab.yaml"), old.history).plan
    new = recorded(plan, old, helper=old.helper, key=key)
    assert (new.keys.serial_key, new.version, new.history) == (
        public_half(key),
        VERSION,
        old.history,
    )
    assert new.settings["workers"]["compute"]["count"] == 3
    assert new.inherited is None and not new.names_images


def as_format_2(record, node_key):
    saved = json.loads(record.text()) | {"format": 2, "node_key": node_key, "has_finishing": False}
    del saved["keys"]
    return Record.parse(json.dumps(saved))


def test_format_2_keeps_the_cas_of_its_install_and_the_serial_of_its_last_key():
    second = new_private_key()
    old = as_format_2(recorded(plan_of(), key=second), PRIVATE_KEY)
    keys = old.with_keys([second]).keys
    assert hmac.digest(bytes.fromhex(keys.seed), b"seal", "sha256") == hmac.digest(
        PRIVATE_KEY.encode(), b"seal", "sha256"
    )
    assert keys.serial_key == public_half(second)
    assert set(keys.public_keys) == {KEY, public_half(second)}
    # A command saves the record before any update has taken that key off the nodes.
    assert Record.parse(old.with_keys([second]).text()).node_key == PRIVATE_KEY


def test_format_2_takes_a_new_key_only_if_it_knows_the_last():
    second, third = new_private_key(), new_private_key()
    known = as_format_2(recorded(plan_of()), PRIVATE_KEY).with_keys([third])
    assert known.keys.serial_key == KEY
    assert edits.review(edited(known, ""), public_half(third), known) == []

    unknown = as_format_2(recorded(plan_of(), key=second), PRIVATE_KEY).with_keys([third])
    [problem] = edits.review(edited(unknown, ""), public_half(third), unknown)
    assert "set it back and run pulumi up" in problem.fix
    set_back = unknown.with_keys([second])
    assert edits.review(edited(set_back, ""), public_half(second), set_back) == []
