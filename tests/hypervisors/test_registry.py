"""Which hypervisor is picked, and what a new one must provide."""

import json
import sys

import pytest

from okd_infra import hypervisors
from okd_infra.engine.state_file import secret
from okd_infra.hypervisors.base import Hypervisor
from okd_infra.hypervisors.none import NoHypervisor
from okd_infra.remote.access import Access
from tests.cli.terminal import run
from tests.components import engine
from tests.stacks import example_plan

METHODS = sorted(name for name in vars(Hypervisor) if not name.startswith("_"))


@pytest.mark.parametrize("forgotten", METHODS)
def test_a_back_end_that_forgets_a_method_cannot_be_made(forgotten):
    others = {name: vars(NoHypervisor)[name] for name in METHODS if name != forgotten}
    with pytest.raises(TypeError, match=forgotten):
        type("Incomplete", (Hypervisor,), others)(Access(example_plan("standard"), "", ""))


@pytest.mark.parametrize(
    ("example", "title"),
    [("standard", "Proxmox"), ("libvirt", "libvirt"), ("own-machines", "The lab")],
)
def test_the_stack_file_picks_the_hypervisor(example, title):
    assert hypervisors.for_lab(Access(example_plan(example), "", "")).title == title


def test_a_saved_request_with_no_login_names_no_disk_of_its_node():
    request = {"retire": {"name": "compute-1"}}
    assert hypervisors.for_request(request).data_disks(request) == []


def test_a_vm_in_the_state_is_read_by_its_type():
    on_proxmox = {"type": engine.VM, "id": "7021", "outputs": {"smbios": {"uuid": "a"}}}
    result = secret(json.dumps({"vm_id": 7022, "uuid": "b"}))
    on_libvirt = {"type": "command:local:Command", "id": "x", "outputs": {"stdout": result}}
    assert hypervisors.vm_identity(on_proxmox) == (7021, "a")
    assert hypervisors.vm_identity(on_libvirt) == (7022, "b")


@pytest.mark.parametrize("module", ["cli", "live.steps", "hypervisors", "plan", "remote.ssh"])
def test_the_command_and_the_steps_do_not_import_pulumi(module, tmp_path):
    script = f"import sys, okd_infra.{module}; print([m for m in sys.modules if m[:6] == 'pulumi'])"
    done = run([sys.executable, "-c", script], tmp_path)
    assert done.stdout == "[]\n", done.stderr
