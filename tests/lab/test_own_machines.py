"""Machines of the user's, which try the network first: alone, and beside VMs."""

import re
import shlex
import sys

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.own_machine import OwnMachine
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
soak = pytest.mark.soak
GPU = {"name": "gpu", "existing": True, "mac": "00:15:5d:02:00:01", "installDisk": "/dev/nvme0n1"}


def machine_for(lab, name, **options):
    node = lab.plan.machine(name)
    return OwnMachine(lab, lab.vm_name(name), node.mac, node.install_disk, **options)


def follow(lab, process, machines, asked="boot {} from the network"):
    """Switches each on once it is asked for."""
    for name, machine in machines.items():
        process.wait_for(asked.format(name))
        machine.switch_on()
    output = process.finish()
    assert process.returncode == 0, output + lab.okd.describe()
    return output


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    directory = tmp_path_factory.mktemp("own")
    with Rehearsal("own-machines", directory, real_firmware=["master-3"]) as lab:
        lab.start_unmanaged_machine(lab.helper)
        lab.machines = {node.name: machine_for(lab, node.name) for node in lab.plan.nodes}
        lab.first_update = follow(lab, lab.start_up(), lab.machines)
        yield lab


def test_each_machine_is_asked_for_and_installed_once_on_its_named_disk(lab):
    assert "by its NIC 00:15:5d:01:00:03. This erases /dev/nvme0n1" in lab.first_update
    assert "clears the boot sector of every other bootable disk" in lab.first_update
    lab.assert_converged()
    for name, machine in lab.machines.items():
        assert (lab.node(name).boots, machine.written_disks) == (["network", "disk"], ["scsi0"])
    assert not [r for r in lab.state()["resources"] if "proxmox" in r["type"]]
    assert "error" not in lab.say("doctor")


def test_a_restart_goes_by_ssh_and_falls_through_to_the_disk(lab):
    assert "Restarted master-2." in lab.say("restart", "master-2")
    assert lab.node("master-2").boots == ["network", "disk", "disk"]


@soak
def test_stop_goes_by_ssh_and_start_asks_for_the_buttons(lab):
    lab.say("stop", "--force")
    wait_until(lambda: not any(machine.running for machine in lab.machines.values()), "power-off")
    follow(lab, lab.start_verb("start"), lab.machines, "Switch on master-1, master-2, master-3")
    lab.assert_converged()


def test_destroy_erases_nothing(lab):
    lab.assert_destroy_leaves_nothing()
    assert all(machine.running for machine in lab.machines.values())
    assert lab.ssh(lab.helper, "sudo find /var -xdev -path '*okd-infra*'") == ""


@soak
def test_a_machine_beside_vms_joins_is_replaced_and_leaves(tmp_path):
    changes = {"workers.mixed": {"memory": "9GiB", "nodes": [{"name": "virtual"}]}}
    with Rehearsal("minimal", tmp_path, changes, real_firmware=["gpu"]) as lab:
        lab.edit("workers.mixed.nodes", [{"name": "virtual"}, GPU | {"installDisk": "/dev/sdq"}])
        gpu = OwnMachine(lab, "okd-gpu", GPU["mac"], GPU["installDisk"], firmware="ovmf")
        update = lab.start_up()
        update.wait_for("boot gpu from the network")
        gpu.switch_on()
        wait_until(
            lambda: lab.node("gpu").errors == ["there is no disk /dev/sdq"], "its failure", 300
        )
        lab.kill(update)
        lab.node("gpu").errors.clear()
        lab.edit("workers.mixed.nodes", [{"name": "virtual"}, GPU])
        follow(lab, lab.start_up(), {"gpu": gpu})
        assert "okd-gpu" not in lab.proxmox.vm_names
        lab.assert_converged()

        lab.expect_new_vms("gpu")
        with lab.no_vm_touched():
            follow(lab, lab.start_verb("replace", "gpu", "--yes"), {"gpu": gpu})
        lab.assert_converged()

        with lab.edited({"workers.mixed.nodes": [{"name": "virtual"}, {"name": "gpu"}]}):
            assert "gpu is an existing machine" in lab.refusal()
        lab.run_pod("app", "gpu")
        lab.edit("workers.mixed.nodes", [{"name": "virtual"}])
        lab.up()
        assert not lab.okd.api.get("Pod", "app", "default")
        assert (gpu.running, gpu.written_disks, lab.node("gpu").installs) == (True, ["scsi0"], 1)
        gpu.cut_power()
        lab.assert_destroy_leaves_nothing()


@soak
def test_a_new_helper_erases_no_machine_whose_node_was_deleted(tmp_path):
    changes = {"workers.metal.nodes": [GPU]}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        follow(lab, lab.start_up(), {"gpu": (gpu := machine_for(lab, "gpu"))})
        gpu.cut_power()
        lab.okd.oc("delete", "node", "gpu")
        lab.vm("helper").destroy()
        update = lab.start_pulumi("up", "--refresh", "--skip-preview", "--suppress-outputs")
        update.wait_for("gpu is installed already")
        gpu.switch_on()
        wait_until(lambda: "gpu" in lab.ready_nodes(), "its old system's Node", 60)
        assert lab.node("gpu").boots == ["network", "disk", "disk"]


@soak
def test_a_restore_keeps_nodes_that_were_replaced_since_the_backup(tmp_path):
    changes = {
        "controlPlane.count": 1,
        "cluster.installTimeout": "2m",
        "workers.mixed.nodes": [{"name": "virtual"}, GPU],
    }
    with Rehearsal("minimal", tmp_path, changes) as lab:
        follow(lab, lab.start_up(), machines := {"gpu": machine_for(lab, "gpu")})
        lab.okd.cluster.spread_etcd()
        lab.say("backup", "--out", "saved")
        lab.expect_new_vms("virtual", "gpu")
        lab.say("replace", "virtual", "--yes")
        follow(lab, lab.start_verb("replace", "gpu", "--yes"), machines)
        with lab.no_vm_touched():
            output = lab.say("restore", "saved", "--yes")
        # The backup's Nodes are of the former installs. Each machine registers a new one.
        assert output.count("deleted the Node") == output.count("an earlier machine had") == 2
        lab.assert_converged()


@soak
def test_an_iso_is_fetched_by_the_printed_line(tmp_path):
    with Rehearsal("single-node", tmp_path) as lab:
        lab.up()
        lab.edit("workers.metal.nodes", [GPU | {"ip": "192.168.90.41"}])
        gpu, update = machine_for(lab, "gpu"), lab.start_up()
        update.wait_for("> join-gpu.iso")
        line = re.search("To get that file: okd-infra (.*)", update.output)[1]
        lab.project.run("sh", "-c", f"{shlex.quote(sys.executable)} -m okd_infra {line}")
        gpu.drive["cd"] = lab.project.directory / "join-gpu.iso"
        gpu.switch_on()
        wait_until(lambda: lab.node("gpu").boots, "its boot", interval=0.01)
        gpu.drive.clear()
        follow(lab, update, {})
        lab.assert_converged()
