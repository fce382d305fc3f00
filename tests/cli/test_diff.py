"""`okd-infra diff` with the real Pulumi, whose state a run against mocks has made."""

import json

import pytest

from tests.cli.test_deployed import Stack
from tests.components import engine
from tests.testbed import tools


@pytest.fixture
def stack(tmp_path):
    tools.require("pulumi")
    return Stack(tmp_path)


def test_diff_lists_the_edits_and_changes_nothing(stack):
    stack.edit("")
    assert "Creates 5 VMs" in stack.say("diff").stdout

    stack.hold(engine.up(""))
    assert stack.say("diff", "--no-drift").stdout == "No changes.\n"

    stack.edit("bootstrap: false, addonSecrets.db: hunter2")
    files = [*stack.folder.glob("*.yaml"), *stack.folder.glob("backend/**/lab.json")]
    before = [file.read_bytes() for file in files]
    done = stack.say("diff", "--no-drift", "--json")
    found = json.loads(done.stdout)["changes"]
    assert [(each["setting"], each["new"], each["impact"]) for each in found] == [
        ("bootstrap", "false", "deletion"),
        ("addonSecrets.db", "(hidden)", "none"),
    ]
    assert done.returncode == 0
    assert [file.read_bytes() for file in files] == before

    stack.edit("network.mtu: 9000")
    refused = stack.say("diff", "--no-drift")
    assert "~ network.mtu: 1500 -> 9000  [refused]" in refused.stdout
    assert (refused.returncode, "revert it" in refused.stderr) == (2, True)
