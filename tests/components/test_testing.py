"""`okd_infra.testing`, as a user meets it."""

import re
import shutil
import subprocess
import sys

import pulumi
import pytest

from okd_infra import Cluster, testing
from tests.stacks import EXAMPLES, example_plan, settings
from tests.testbed.tools import CHECKOUT


def test_the_documented_test_passes_in_a_users_project(tmp_path):
    page = (CHECKOUT / "docs/python.md").read_text()
    [code] = (b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "testing" in b)
    assert len(code.splitlines()) <= 15
    (tmp_path / "test_lab.py").write_text(code)
    shutil.copy(CHECKOUT / "Pulumi.yaml", tmp_path)
    encrypted = "  okd-infra:proxmoxToken:\n    secure: v1:c2FsdA==:c2VjcmV0\n"
    stack = (CHECKOUT / "Pulumi.lab.yaml").read_text()
    (tmp_path / "Pulumi.lab.yaml").write_text(stack + encrypted)
    argv, environment = [sys.executable, "-m", "pytest"], {"PYTHONPATH": str(CHECKOUT)}
    done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("example", ["standard", "libvirt"])
def test_the_vms_are_those_of_the_plan_on_either_hypervisor(example):
    plan = example_plan(example)
    update = testing.up(testing.stack_file(EXAMPLES[0].with_stem(example)))
    assert list(update.vms.values()) and sorted(update.vms.values()) == sorted(
        (plan.vm_name(m), m.mac.lower(), m.cores, m.memory_mib, [d.size_gib for d in m.disks])
        for m in plan.vms
    )


def test_a_refusal_is_raised_by_up_and_returned_by_attempt():
    wrong = settings("network.cidr: nonsense")
    assert "network.cidr" in str(testing.attempt(wrong).error)
    with pytest.raises(pulumi.RunError, match=r"network\.cidr"):
        testing.up(wrong)


def test_a_programs_own_resources_and_config_go_to_its_own_mocks():
    class Own(pulumi.runtime.Mocks):
        def new_resource(self, args):
            return "its-id", args.inputs

        def call(self, args):
            return {}

    def program():
        target = {"target": Cluster("cluster").api_url, "zone": pulumi.Config("dns").get("zone")}
        pulumi.export("id", pulumi.CustomResource("dns:index:Record", "api", target).id)

    update = testing.up(settings() | {"dns:zone": "home"}, program, mocks=Own())
    assert update.outputs["id"] == "its-id"
    assert update.resources["api"].inputs == {
        "target": "https://api.okd.lab.test:6443",
        "zone": "home",
    }
