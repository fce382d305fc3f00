"""No path through Pulumi takes or deletes another's VM. Each test goes on from the one before."""

import re

import pytest
import yaml

from tests.lab.support import Rehearsal

pytestmark = pytest.mark.lab
SMALL = {"controlPlane.count": 1, "workers.compute.count": 1, "proxmox.pool": "okd"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SMALL) as lab:
        yield lab


def test_a_strangers_id_is_refused_even_when_the_check_is_waived(lab):
    stranger = lab.proxmox.add_foreign_vm(lab.plan.workers[0].vm_id, "stranger")
    with lab.edited({"preflight.skip": ["ids"]}), lab.no_vm_touched():
        assert f"{stranger.id}, which is taken by stranger" in lab.failed_up()
        lab.assert_destroy_leaves_nothing(foreign=["stranger"])
    stranger.cut_power()
    stranger.destroy()


def test_so_it_is_in_a_stack_with_no_config_at_all(tmp_path):
    with Rehearsal("minimal", tmp_path, SMALL | {"preflight.skip": ["ids"]}) as lab:
        stranger = lab.proxmox.add_foreign_vm(lab.plan.workers[0].vm_id, "stranger")
        lab.write_program(f'Cluster("cluster", {lab.stack.settings | lab.secrets!r})')
        saved = yaml.safe_load(lab.project.stack_file.read_text())
        lab.project.stack_file.write_text(
            yaml.safe_dump({"encryptionsalt": saved["encryptionsalt"]})
        )
        with lab.no_vm_touched():
            assert f"{stranger.id}, which is taken by stranger" in lab.failed_up()


def test_a_helper_whose_first_resize_failed_gets_its_size_and_a_late_stranger_stays(lab):
    lab.proxmox.fail("PUT .*/resize", "task", times=9, log=["no space left"])
    assert "no space left" in lab.failed_up()
    lab.proxmox.clear_faults()

    update = lab.start_up()
    update.wait_for("contact creating")
    stranger = lab.proxmox.add_foreign_vm(lab.plan.workers[0].vm_id, "latecomer")
    assert "taken by latecomer" in update.finish()
    assert lab.proxmox.vm_names == ["latecomer", "okd-helper"]
    assert lab.proxmox.actions("latecomer") == []
    assert lab.proxmox.actions("okd-helper")[-1] == "start"
    assert "size=40G" in lab.vm("helper").config["scsi0"]
    stranger.cut_power()
    stranger.destroy()

    lab.up()


def test_a_second_update_changes_nothing_and_starts_no_vm(lab):
    lab.edit("bootstrap", False)
    lab.edit("workers.compute.disk", "130GiB")
    lab.edit("workers.compute.extraDisks", [{"size": "8GiB"}])
    lab.up()
    worker = lab.vm("compute-1")
    assert "size=130G" in worker.config["scsi0"]
    assert "size=8G" in worker.config["scsi1"]

    worker.cut_power()
    with lab.no_vm_touched():
        lab.up("--expect-no-changes")
        lab.up("--refresh")
    worker.start()


def test_a_renamed_component_is_refused_and_the_printed_alias_is_harmless(lab):
    kubeconfig = lab.outputs()["kubeconfig"]
    lab.write_program('Cluster("lab")')
    with lab.no_vm_touched():
        assert 'belong to the component "cluster"' in lab.refusal()
        output = lab.failed_up()
    [alias] = set(re.findall(r"opts=pulumi.ResourceOptions\(.*\)", output))

    lab.write_program(f'Cluster("lab", {alias})')
    with lab.vms_touched() as touched:
        lab.up()
    assert {action for _, action in touched} == {"configure"}
    assert 'component "lab"' in lab.vm("helper").config["description"]
    assert lab.outputs()["kubeconfig"] == kubeconfig


def test_a_twin_stack_is_refused_and_its_destroy_deletes_nothing(lab):
    files = lab.proxmox.files()
    lab.pulumi("stack", "init", "twin", "--copy-config-from", "lab")
    with lab.no_vm_touched():
        lab.pulumi("config", "set", "okd-infra:bootstrap", "true")
        assert "belong to the stack okd-infra/lab" in lab.failed_up()
        lab.pulumi("destroy", "--skip-preview", "--remove")
    assert lab.proxmox.files() == files
    lab.pulumi("stack", "select", "lab")


def test_replace_drains_a_worker_and_spares_the_control_plane_and_data(lab):
    with lab.no_vm_touched():
        output = lab.failed_up("--replace", lab.urn("lab-node-control-plane-1-vm"))
    assert "control-plane-1 was not deleted" in output

    lab.run_pod("web", "compute-1")
    with lab.no_vm_touched():
        output = lab.failed_up("--replace", lab.urn("lab-node-compute-1-vm"))
    assert "compute-1 has the disks scsi1" in output
    assert lab.okd.api.get("Pod", "web", "default")

    lab.edit("workers.compute.deleteData", True)
    del lab.okd.nodes[lab.vm_name("compute-1")]
    with lab.vms_touched() as touched:
        output = lab.up("--replace", lab.urn("lab-node-compute-1-vm"))
    assert {name for name, _ in touched} == {"compute-1"}
    assert lab.proxmox.actions("okd-compute-1")[-4:] == ["stop", "destroy", "create", "start"]
    assert lab.okd.api.get("Pod", "web", "default") is None
    lab.assert_converged()


def test_a_renamed_stack_keeps_its_vms_and_is_told_of_a_pool_that_it_has_unset(lab):
    lab.project.rename_stack("home")
    assert "okdInfra:" not in lab.pulumi("preview", "--refresh", "--diff")
    lab.edit("proxmox.pool", None)
    with lab.vms_touched() as touched:
        output = lab.up()
    assert {action for _, action in touched} == {"configure"}
    assert "the stack okd-infra/home" in lab.vm("compute-1").config["description"]

    lab.proxmox.shell(re.search(r"pveum pool modify [\w ,-]+", output)[0])
    assert {vm.pool for vm in lab.proxmox.vms.values()} == {None}


def test_adopt_takes_the_cluster_back_when_the_state_is_lost(lab):
    kubeconfig = lab.outputs()["kubeconfig"]
    lab.pulumi("stack", "rm", "--force", "--preserve-config", "--yes")
    lab.pulumi("stack", "init", "home")
    assert "docs/ownership.md#lost-state" in lab.refusal()
    with lab.vms_touched() as touched:
        lab.say("adopt", "--yes")
    assert {action for _, action in touched} <= {"configure", "resize"}
    assert lab.outputs()["kubeconfig"] == kubeconfig
    assert len(lab.proxmox.files()) == 1
    lab.assert_converged()


def test_destroy_spares_a_stranger_who_has_the_id_of_a_vm_that_was_deleted_by_hand(lab):
    worker = lab.vm("compute-1")
    worker.cut_power()
    worker.destroy()
    lab.proxmox.add_foreign_vm(worker.id, "successor")
    lab.assert_destroy_leaves_nothing(foreign=["successor"])
    assert lab.proxmox.actions("successor") == []
