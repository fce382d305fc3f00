"""What a release has installed, today's code updates, grows and destroys."""

import pytest

from okd_infra.onhelper import paths
from tests.lab import extras, recovery, released
from tests.lab.support import Rehearsal
from tests.lab.test_libvirt import WAIVED, WORKER

pytestmark = [pytest.mark.lab, pytest.mark.soak]
every_release = pytest.mark.parametrize("version", released.COMMITS)
EXISTING = {"helper": {"existing": True, "ip": "192.168.40.15", "user": "admin"}}
LABS = {
    "upi": ("minimal", {"workers.compute.count": 1}, "192.168.40.90"),
    # For static addresses, those releases download an nmstatectl that was never published.
    "iso": ("single-node", {"network.addressing": "dhcp"}, "192.168.90.40"),
    "existing helper": ("minimal", EXISTING, "192.168.40.90"),
}
WITH_EVERYTHING = {
    "controlPlane.count": 1,
    "workers.compute": {"count": 1, "extraDisks": [{"size": "8GiB"}]},
    "certificates.mode": "private",
    "addons.notes.manifests": "notes",
    "finish.snapshot": True,
    "protect": True,
}
NOTE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}\n"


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


@every_release
@pytest.mark.parametrize("shape", LABS)
def test_its_lab_is_marked_in_place_and_grows(version, shape, tmp_path):
    example, changes, free_address = LABS[shape]
    with Rehearsal(example, tmp_path, changes) as lab:
        install(version, lab)
        kubeconfig, files = lab.outputs()["kubeconfig"], lab.proxmox.files()
        assert "replace" not in lab.pulumi("preview")
        with lab.vms_touched() as touched:
            assert "drained" not in lab.up()
        assert {action for _, action in touched} == ({"configure"} if version == "0.1.0" else set())
        assert all("Owner:" in vm.config["description"] for vm in lab.proxmox.vms.values())
        assert (lab.outputs()["kubeconfig"], lab.proxmox.files()) == (kubeconfig, files)

        lab.edit("bootstrap", False)
        lab.edit("workers.late", {"count": 1, "firstIp": free_address})
        lab.up()
        lab.assert_converged()
        assert_nothing_left(lab)


@every_release
@pytest.mark.parametrize("shape", ["iso", "existing helper"])
def test_the_destroy_steps_that_it_stored_replay(version, shape, tmp_path):
    example, changes, _ = LABS[shape]
    with Rehearsal(example, tmp_path, changes) as lab:
        install(version, lab)
        assert_nothing_left(lab)


@every_release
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


@every_release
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


def kept(lab):
    """What an upgrade of okd-infra must leave as it is."""
    outputs, api = lab.outputs(), lab.okd.api
    return {
        "outputs": [outputs[key] for key in ("kubeconfig", "certificateAuthority")],
        "add-on": api.get("ConfigMap", "note", "default")["metadata"]["uid"],
        "pod": api.get("Pod", "tenant", "default")["metadata"]["uid"],
        "nodes": [(node["metadata"]["uid"], node["spec"]) for node in api.list("Node")],
    }


def test_its_protected_lab_keeps_its_add_ons_its_ca_and_its_disks(tmp_path):
    with Rehearsal("minimal", tmp_path, WITH_EVERYTHING) as lab:
        lab.serve_addons()
        extras.write(lab, {"notes/note.yaml": NOTE})
        install("0.2.0", lab)
        lab.run_pod("tenant", "compute-1")
        before = kept(lab)
        lab.vm("compute-1").snapshots.clear()
        lab.edit("workers.compute.extraDisks", [{"size": "9GiB"}])
        assert "replace" not in lab.pulumi("preview")
        with lab.vms_touched() as touched:
            lab.up()
        assert touched == {("compute-1", "resize")}
        assert kept(lab) == before
        with lab.no_vm_touched():
            assert "protect" in lab.pulumi("destroy", "--skip-preview", check=False)

        lab.edit("protect", False)
        lab.edit("bootstrap", False)
        lab.edit("workers.compute.count", 2)
        lab.up()
        assert not lab.vm("compute-1").snapshots
        lab.assert_converged()
        assert_nothing_left(lab)


def test_its_lab_on_libvirt_keeps_its_domains_and_grows(tmp_path):
    # The lab's router plays the stack's forwarders. It does not play 0.2.0's default ones.
    with Rehearsal("libvirt", tmp_path, WAIVED | {"dns.forwarders": ["9.9.9.9"]}) as lab:
        with released.running("0.2.0", lab):
            lab.up()
        before = lab.kvm.uuids()
        assert "replace" not in lab.pulumi("preview")
        lab.up()
        assert lab.kvm.uuids() == before
        lab.edit(lambda settings: settings["workers"]["worker"]["nodes"].append(WORKER))
        lab.up()
        assert lab.kvm.uuids().items() > before.items()
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


def test_an_install_and_an_edit_that_it_left_half_done_are_finished(tmp_path):
    changes = {"controlPlane.count": 1, "workers.compute.count": 2}
    with Rehearsal("minimal", tmp_path / "install", changes) as lab:
        with released.running("0.2.0", lab), lab.okd.hold("bootstrap") as hold:
            update = lab.start_up()
            hold.wait(600)
            update.wait_for("bootstrap: nodes")
            lab.kill(update)
        with lab.no_vm_touched():
            lab.up()
        lab.assert_converged()
        assert_nothing_left(lab)

    with Rehearsal("minimal", tmp_path / "edit", changes | {"cluster.drainTimeout": "5s"}) as lab:
        install("0.2.0", lab)
        lab.run_pod("stubborn", "compute-2", is_guarded=True)
        with released.running("0.2.0", lab), lab.edited({"workers.compute.count": 1}):
            assert "stubborn" in lab.failed_up()
        with lab.no_vm_touched():
            lab.up()
        assert not lab.okd.api.get("Node", "compute-2")["spec"].get("unschedulable")
        lab.assert_converged()
        assert_nothing_left(lab)
