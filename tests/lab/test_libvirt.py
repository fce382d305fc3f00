"""A lab under a real libvirtd. The tests of one lab run in order."""

import re

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.helper.vm import accelerator
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
soak = pytest.mark.soak
# The paused domains use none of their memory, and run no instruction.
WAIVED = {"preflight.skip": ["memory", "cpu"]}
WORKER = {"name": "worker2", "ip": "192.168.126.106"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kvm")
    with Rehearsal("libvirt", directory, WAIVED, real_firmware=["worker1"]) as lab:
        yield lab
        assert lab.guests.errors == []


def installed(lab):
    if not lab.okd.cluster:
        lab.up()
    return lab


def renewed(lab, before):
    return sorted(name for name, uuid in lab.kvm.uuids().items() if before.get(name) != uuid)


def test_a_name_that_is_taken_stops_the_update_before_anything_is_made(lab):
    lab.kvm.add_foreign("ocp4-master1")
    assert "names a VM ocp4-master1, which is taken" in lab.failed_up()
    assert lab.kvm.leftovers() == ["ocp4-master1"]
    lab.kvm.virsh("domrename", "ocp4-master1", "stranger")


def test_up_installs_on_a_network_of_its_own(lab):
    installed(lab).assert_converged()
    planned = sorted(map(lab.plan.vm_name, lab.plan.machines))
    assert lab.kvm.domains("--autostart") == planned
    assert ":67 " not in lab.kvm.namespace.run("ss", "-Hlun").stdout  # libvirt serves no DHCP
    assert "error" not in lab.say("doctor")
    assert {machine["power"] for machine in lab.status()["machines"]} == {"on"}


def test_the_flag_a_new_worker_and_a_lost_one_change_only_their_vms(lab):
    before = installed(lab).kvm.uuids()
    lab.kvm.virsh("destroy", "ocp4-worker0")
    lab.kvm.virsh("undefine", "ocp4-worker0")
    lab.expect_new_vms("worker0")
    lab.edit("bootstrap", False)
    lab.edit(lambda settings: settings["workers"]["worker"]["nodes"].append(WORKER))
    lab.up("--refresh")
    assert renewed(lab, before) == ["ocp4-worker0", "ocp4-worker2"]
    assert not [name for name in lab.kvm.leftovers() if "bootstrap" in name]
    lab.assert_converged()


@soak
def test_disks_change_at_once_and_sizes_by_a_restart(lab):
    before = installed(lab).kvm.uuids()
    node = {"name": "worker0", "ip": "192.168.126.104", "cores": 3, "disk": "130GiB"}
    node["extraDisks"] = [{"size": "210GiB"}, {"size": "5GiB"}]
    lab.edit(lambda settings: settings["workers"]["worker"]["nodes"].__setitem__(0, node))
    assert "replace" not in lab.pulumi("preview")
    lab.up()
    sizes = lab.kvm.virsh("domblkinfo", "ocp4-worker0", "--all")
    assert re.findall(r"[vs]d\w +(\d+)", sizes) == [str(gib << 30) for gib in (130, 210, 5)]
    assert lab.kvm.described("ocp4-worker0").findtext("vcpu") == "2"
    assert "Restarted worker0." in lab.say("restart")
    assert lab.kvm.described("ocp4-worker0").findtext("vcpu") == "3"
    assert "No change is waiting" in lab.say("restart")
    assert renewed(lab, before) == []
    lab.assert_converged()


@soak
def test_a_control_plane_vm_resists_replace_and_a_worker_is_drained(lab):
    before = installed(lab).kvm.uuids()
    assert "master0 was not deleted" in lab.failed_up(
        "--replace", lab.urn("cluster-node-master0-vm")
    )
    lab.run_pod("app", "worker0")
    replace = "--replace", lab.urn("cluster-node-worker0-vm")
    assert "worker0 has the disks" in lab.failed_up(*replace)
    lab.edit("workers.worker.deleteData", True)
    lab.expect_new_vms("worker0")
    lab.up(*replace)
    assert not lab.okd.api.get("Pod", "app", "default")
    assert renewed(lab, before) == ["ocp4-worker0"]
    lab.assert_converged()


@soak
def test_replace_stop_and_start(lab):
    before = installed(lab).kvm.uuids()
    lab.expect_new_vms("worker0")
    lab.say("replace", "worker0", "--yes")
    lab.say("replace", "helper", "--yes")
    assert renewed(lab, before) == ["ocp4-helper", "ocp4-worker0"]
    lab.say("stop", "--force")
    assert lab.kvm.domains("--state-paused", "--state-running") == []
    lab.pulumi("refresh")
    lab.say("start")
    lab.assert_converged()


@soak
def test_a_twin_stack_is_refused_and_adopt_takes_the_lab_over(lab):
    before = installed(lab).kvm.uuids()
    lab.pulumi("stack", "init", "twin", "--copy-config-from", "lab")
    lab.project.stack_file = lab.project.stack_file.with_stem("Pulumi.twin")
    with lab.edited({}):
        lab.pulumi("config", "set", "okd-infra:bootstrap", "true")
        assert "belong to the stack okd-infra/lab" in lab.failed_up()
        lab.pulumi("destroy", "--skip-preview")
    lab.say("adopt", "--yes")
    lab.pulumi("destroy", "--skip-preview", "--stack", "lab")
    assert lab.kvm.uuids() == before
    lab.assert_converged()


def test_destroy_leaves_nothing(lab):
    foreign = [name for name in installed(lab).kvm.domains() if name == "stranger"]
    lab.assert_destroy_leaves_nothing(foreign)


@soak
@pytest.mark.timeout(3000)  # without KVM, each boot of the helper takes minutes
def test_a_real_helper_serves_a_node_that_boots_by_real_uefi(tmp_path):
    changes = WAIVED | {"libvirt.firmware": "uefi", "workers": None}
    if accelerator() != "kvm":
        changes["helper"] = {"cores": 1}
    with Rehearsal("libvirt", tmp_path, changes, helper="vm", real_firmware=["master2"]) as lab:
        lab.up()
        assert lab.kvm.domains("--state-running") == ["ocp4-helper"]
        wait_until(lambda: lab.kvm.virsh("guestinfo", "ocp4-helper"), "the guest agent", 60)
        lab.assert_converged()
        lab.say("restart", "helper")
        lab.assert_destroy_leaves_nothing()


@soak
def test_iso_boot_a_killed_update_and_reinstall(tmp_path):
    changes = WAIVED | {"bootstrapNode": None, "workers": None, "controlPlane.memory": "20GiB"}
    changes |= {"cluster.installer": "agent", "cluster.boot": "iso", "network.addressing": "static"}
    with Rehearsal("libvirt", tmp_path, changes) as lab:
        update = lab.start_up()
        wait_until(lambda: len(lab.kvm.domains()) > 1, "a node's domain", 300, interval=0.01)
        lab.kill(update)
        lab.say("repair")
        lab.up()
        lab.edit("workers.late", {"count": 1})
        lab.up()
        assert lab.node("late-1").boots[0] == "cdrom"
        assert [file.name for file in lab.kvm.pool.glob("*.iso") if "seed" not in file.name] == []
        lab.assert_converged()
        lab.say("reinstall", "--confirm", "ocp4")
        assert len(lab.okd.clusters) == 2
        lab.assert_destroy_leaves_nothing()
