"""What a release has installed, today's code updates, grows and destroys."""

import pytest

from okd_infra.onhelper import paths
from tests.lab import recovery, released
from tests.lab.support import Rehearsal

pytestmark = [
    pytest.mark.lab,
    pytest.mark.soak,
    pytest.mark.parametrize("version", released.COMMITS),
]
EXISTING = {"helper": {"existing": True, "ip": "192.168.40.15", "user": "admin"}}
LABS = {
    "upi": ("minimal", {"workers.compute.count": 1}, "192.168.40.90"),
    # For static addresses, those releases download an nmstatectl that was never published.
    "iso": ("single-node", {"network.addressing": "dhcp"}, "192.168.90.40"),
    "existing helper": ("minimal", EXISTING, "192.168.40.90"),
}


def install(version, lab):
    if lab.stack.get("helper.existing"):
        lab.start_unmanaged_machine(lab.helper)
    with released.running(version, lab):
        lab.up()
    marked = {"Owner:" in vm.config["description"] for vm in lab.proxmox.vms.values()}
    assert marked == {version != "0.1.0"}


def assert_nothing_left(lab):
    lab.assert_destroy_leaves_nothing()
    if lab.stack.get("helper.existing"):
        assert lab.ssh(lab.helper, "sudo find / -xdev -path '*okd-infra*'", check=False) == ""


@pytest.mark.parametrize("shape", LABS)
def test_its_lab_is_marked_in_place_and_grows(version, shape, tmp_path):
    example, changes, free_address = LABS[shape]
    with Rehearsal(example, tmp_path, changes) as lab:
        install(version, lab)
        kubeconfig, files = lab.outputs()["kubeconfig"], lab.proxmox.files()
        with lab.vms_touched() as touched:
            lab.up()
        assert {action for _, action in touched} == ({"configure"} if version == "0.1.0" else set())
        assert all("Owner:" in vm.config["description"] for vm in lab.proxmox.vms.values())
        assert (lab.outputs()["kubeconfig"], lab.proxmox.files()) == (kubeconfig, files)

        lab.edit("bootstrap", False)
        lab.edit("workers.late", {"count": 1, "firstIp": free_address})
        lab.up()
        lab.assert_converged()
        assert_nothing_left(lab)


@pytest.mark.parametrize("shape", ["iso", "existing helper"])
def test_the_destroy_steps_that_it_stored_replay(version, shape, tmp_path):
    example, changes, _ = LABS[shape]
    with Rehearsal(example, tmp_path, changes) as lab:
        install(version, lab)
        assert_nothing_left(lab)


def test_its_vms_are_neither_lost_to_a_rename_nor_taken_by_a_twin(version, tmp_path):
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1}) as lab:
        install(version, lab)
        with lab.no_vm_touched():
            lab.write_program('Cluster("lab")')
            assert 'belong to the component "cluster"' in lab.failed_up()
            lab.pulumi("stack", "init", "twin", "--copy-config-from", "lab")
            assert "this lab's VMs exist" in lab.failed_up()
            lab.pulumi("destroy", "--skip-preview")
        assert len(lab.proxmox.files()) == 1


def test_its_cluster_is_restored_with_no_update_first(version, tmp_path):
    with Rehearsal("minimal", tmp_path) as lab:
        with released.running(version, lab):
            lab.up()
            lab.edit("bootstrap", False)
            lab.up()
        lab.okd.cluster.spread_etcd()
        which_program = f"readlink -f {paths.PROGRAM}"
        of_the_timers = lab.ssh(lab.helper, which_program)
        assert all(condition["holds"] for condition in lab.status()["conditions"])
        assert lab.outputs()["consoleUrl"] in lab.say("console")
        recovery.write(lab, "before")
        lab.say("backup", "--out", "saved")
        assert lab.ssh(lab.helper, which_program) == of_the_timers

        recovery.lose(lab, *recovery.MEMBERS[:2])
        lab.say("restore", "saved", "--yes")
        assert recovery.written(lab) == {"before"}
        lab.assert_etcd_is_whole()
