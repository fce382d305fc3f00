"""A destroy that is refused or that fails leaves every VM guarded. CI runs this on two engines."""

import pytest

from tests.lab.support import Rehearsal

pytestmark = pytest.mark.lab
SMALL = {"controlPlane.count": 1, "workers.compute.count": 1, "protect": True}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SMALL) as lab:
        lab.up()
        yield lab


def urns(lab):
    """Without the engine's built-in provider, which stands for nothing and has no dependents."""
    resources = lab.state()["resources"]
    return {each["urn"] for each in resources if each["type"] != "pulumi:providers:pulumi"}


def take_over(lab, name):
    """Somebody deletes the VM by hand, and makes another with its id."""
    vm = lab.vm(name)
    vm.cut_power()
    vm.destroy()
    return lab.proxmox.add_foreign_vm(vm.id, f"after-{name}")


def test_a_protected_destroy_deletes_nothing(lab):
    before, outputs = urns(lab), lab.outputs()
    with lab.no_vm_touched():
        assert "protect" in lab.pulumi("destroy", "--skip-preview", check=False)
    assert urns(lab) == before
    assert lab.outputs() == outputs


def test_an_update_spares_whoever_has_the_id_of_a_vm_whose_removal_failed(lab):
    lab.edit("protect", False)
    lab.edit("workers.compute.count", 0)
    lab.vm("compute-1").lock = "backup"
    assert "okd-compute-1 stays, because it is locked (backup)" in lab.failed_up()
    lab.vm("compute-1").lock = None
    lab.proxmox.fail("DELETE .*/qemu/.*", "task", times=9)
    assert "task failed" in lab.failed_up()
    lab.proxmox.clear_faults()

    stranger = take_over(lab, "compute-1")
    assert "run okd-infra repair" in lab.failed_up()
    lab.say("repair")
    lab.up()
    assert stranger.running


def test_so_does_a_destroy_and_it_leaves_a_volume_that_only_bears_a_vms_id(lab):
    helper, storage = lab.vm("helper"), lab.proxmox.storages["local-lvm"]
    stray = storage.allocate(helper.host, helper.id, 1 << 30, name="archive")
    lab.proxmox.fail(f"DELETE .*/qemu/{lab.vm('control-plane-1').id}/?", "task", times=9)
    assert "task failed" in lab.pulumi("destroy", "--skip-preview", check=False)
    lab.proxmox.clear_faults()

    stranger = take_over(lab, "control-plane-1")
    lab.assert_destroy_leaves_nothing(foreign=["after-compute-1", stranger.name])
    assert lab.proxmox.actions(stranger.name) == []
    assert list(storage.volumes(helper.host)) == [stray.id]
