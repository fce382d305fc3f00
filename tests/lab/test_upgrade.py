"""What users stored with each release opens in this one. The keys in it opened only a rehearsal."""

import json
import shutil

import pytest

from okd_infra.onhelper import paths
from okd_infra.onhelper.host import state
from tests.lab.save_release import RELEASES
from tests.lab.support import Rehearsal
from tests.testbed.providers.install import REAL_PLUGINS

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


@pytest.mark.lab
def test_its_stack_previews_with_no_vm_changed_and_nothing_replaced(release, tmp_path):
    with Rehearsal("standard", tmp_path) as lab:
        shutil.copy(release / "Pulumi.lab.yaml", lab.project.stack_file)
        lab.pulumi("stack", "import", "--file", release / "state.json")
        output = lab.pulumi("preview", "--json", "--show-sames")
    steps = json.loads(output[output.index("{") :])["steps"]  # the CLI's warnings come first
    assert {step["op"] for step in steps} <= {"same", "update", "create", "delete", "discard"}
    for dropped in (step["oldState"] for step in steps if step["op"] == "delete"):
        assert dropped["type"].startswith("command:") and "delete" not in dropped["inputs"]
    assert all("StackReference" in step["urn"] for step in steps if step["op"] == "discard")
    created = {step["newState"]["type"] for step in steps if step["op"] == "create"}
    assert all(kind.startswith(("command:", "okd-infra:index:Files")) for kind in created)
    vms = [step for step in steps if "VmLegacy" in step["urn"]]
    if REAL_PLUGINS:
        # The stand-in saved these states without the real provider's defaults, which it now adds.
        diffs = [diff for vm in vms for diff in (vm.get("detailedDiff") or {}).values()]
        assert len(vms) == 8 and {diff["kind"] for diff in diffs} <= {"add"}
    else:
        assert [vm["op"] for vm in vms] == ["same"] * 8


def test_its_helpers_state_opens_whole(release, monkeypatch):
    monkeypatch.setattr(paths, "STATE", release / "helper-state.json")
    saved = json.loads((release / "helper-state.json").read_text())
    assert saved["is_installed"]
    assert state.as_stored(state.load()).items() >= saved.items()
