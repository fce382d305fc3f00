"""`proxmox.ha`, and power and deletion of HA guests, against Proxmox alone."""

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import power_state
from okd_infra.hypervisors.proxmox.ha_config import comment_of
from tests.hypervisors.proxmox.datacenter import Lab
from tests.stacks import plan_of
from tests.testbed.waiting import wait_until

OFF = {
    "proxmox.hosts": ["a", "b", "c"],
    "proxmox.storage": "ceph",
    "workers.compute.count": 1,
    "bootstrap": False,
}
ON = OFF | {"proxmox.ha": True}
MEMBERS = ["control-plane-1", "control-plane-2", "control-plane-3"]
ALL = ["compute-1", *MEMBERS, "helper"]


@pytest.fixture
def ha_lab(make_lab, monkeypatch):
    def make(changes=(), *, version="9.2.11", may=True):
        lab = make_lab(ON | dict(changes))
        lab.server.version, lab.server.ha.round_seconds = version, 0.01
        lab.server.ha.fence_seconds = 0
        if may:
            lab.server.token.grant("Sys.Console")
        lab.create_own_vms()
        for machine in lab.plan.vms:
            storage = lab.server.storages[machine.disks[0].storage]
            volume = storage.allocate(machine.host, machine.vm_id, 1 << 30)
            lab.server.vm(machine.vm_id).config["scsi0"] = volume.id
        return lab

    monkeypatch.setattr(power_state, "POLL_SECONDS", 0.01)
    return make


def apply(lab, changes=None, *, was_on=False):
    edited = Lab(lab.server, plan_of(changes)) if changes else lab
    return edited.access.hypervisor.datacenter().apply_ha(was_on=was_on)


def vm(lab, name):
    return lab.server.vm(f"okd-{name}")


def names(lab, vm_ids):
    return sorted(lab.server.vm(vm_id).name.removeprefix("okd-") for vm_id in vm_ids)


def rules(lab):
    return {
        name.removeprefix(f"{lab.plan.tag}-"): names(lab, rule["resources"])
        for name, rule in lab.server.ha.rules.items()
    }


def drift(lab, name):
    hypervisor, machine = lab.access.hypervisor, lab.plan.machine(name)
    guest = hypervisor.list_guests([machine.vm_id])[machine.vm_id]
    found = hypervisor.differences(lab.plan, machine, guest)
    return [each for each in found if each.aspect.startswith("HA")]


def ha_findings(lab):
    return [each for each in lab.findings(before_install=False) if each.check == "ha"]


@pytest.mark.parametrize("version", ["8.4.21", "9.0.10", "9.2.11"])
def test_on_and_off_changes_no_power_and_leaves_nothing(ha_lab, version):
    lab = ha_lab({"bootstrap": True}, version=version)
    vm(lab, "compute-1").cut_power()
    lab.server.journal.clear()
    assert apply(lab) == []
    assert names(lab, lab.server.ha.resources) == ALL
    assert rules(lab) == ({} if version < "9" else {"etcd": MEMBERS})
    lab.server.requests.clear()
    apply(lab)
    assert all(request.startswith("GET") for request in lab.server.requests)
    apply(lab, OFF)
    assert (lab.server.ha.resources, rules(lab), lab.server.journal) == ({}, {}, [])


def test_what_others_made_stays_as_it_is(ha_lab):
    lab = ha_lab()
    ha, helper, worker = lab.server.ha, vm(lab, "helper"), vm(lab, "compute-1")
    ha.add(helper, comment="by hand", max_restart="5")
    twins = [lab.server.add_foreign_vm(vm_id, "twin", host="a") for vm_id in (900, 901)]
    for twin in twins:
        ha.add(twin, comment=comment_of(lab.plan.tag))
    ha.rules["pin"] = {"type": "node-affinity", "resources": {worker.id}, "nodes": "a"}
    ha.rules["twin"] = {"type": "resource-affinity", "affinity": "positive"}
    ha.rules["twin"] |= {"resources": {900, 901}, "comment": comment_of(lab.plan.tag)}
    before = repr((ha.resources, ha.rules))
    apply(lab)
    assert worker.id in ha.resources
    apply(lab, OFF)
    assert repr((ha.resources, ha.rules)) == before


def test_a_rule_that_conflicts_with_the_users_is_a_warning(ha_lab):
    lab = ha_lab()
    pair = {vm(lab, name).id for name in MEMBERS[:2]}
    lab.server.ha.rules["x"] = {"type": "resource-affinity", "affinity": "positive"}
    lab.server.ha.rules["x"]["resources"] = pair
    [warning] = apply(lab)
    assert "with a positive resource affinity rule" in warning.message
    [difference] = drift(lab, MEMBERS[0])
    with pytest.raises(UserError, match="is not in force"):
        difference.put_back()
    del lab.server.ha.rules["x"]
    difference.put_back()
    assert rules(lab) == {"etcd": MEMBERS}


def test_changes_by_hand_are_drift_that_a_repair_undoes(ha_lab):
    lab = ha_lab()
    apply(lab)
    assert drift(lab, MEMBERS[0]) == []
    ha, first = lab.server.ha, vm(lab, MEMBERS[0])
    ha.remove(vm(lab, "helper").id)
    ha.resources[first.id]["state"] = "ignored"
    ha.rules[f"{lab.plan.tag}-etcd"]["disable"] = 1
    vm(lab, "compute-1").config["usb0"] = "host=1234:5678"
    found = [each for name in ("helper", MEMBERS[0], "compute-1") for each in drift(lab, name)]
    assert [each.message for each in found] == [
        "Proxmox HA does not manage it",
        "Proxmox HA does not manage it",
        f"its HA rule {lab.plan.tag}-etcd is missing, disabled or changed",
        "Proxmox HA manages it, but it uses a PCI or USB device",
    ]
    found[0].put_back()
    assert [each for name in ("helper", MEMBERS[0], "compute-1") for each in drift(lab, name)] == []


def test_a_dead_host_keeps_its_entries(ha_lab):
    lab = ha_lab()
    apply(lab)
    lab.server.cut_power("c")
    assert apply(lab) == []
    assert (names(lab, lab.server.ha.resources), rules(lab)) == (ALL, {"etcd": MEMBERS})


def test_doctor_names_the_privilege_and_its_grant_opens_no_shell(ha_lab):
    lab = ha_lab(may=False)
    [off] = ha_findings(Lab(lab.server, plan_of(OFF)))
    assert off.level == "ok" and "opt-in, because it needs Sys.Console" in off.message
    lacking, _ = ha_findings(lab)
    assert (lacking.level, lacking.is_waivable) == ("error", False)
    lab.follow(lacking)
    [no_spare] = ha_findings(lab)
    assert no_spare.level == "ok" and "no spare host" in no_spare.message
    assert not lab.server.token.may("/nodes/a", "Sys.Console")
    assert apply(lab) == []


def test_turning_it_off_without_the_privileges_names_the_grant(ha_lab):
    lab = ha_lab()
    apply(lab)
    lab.server.token.revoke("Sys.Console", "Sys.Audit")
    assert apply(lab, OFF) == []
    with pytest.raises(UserError, match="403") as refused:
        apply(lab, OFF, was_on=True)
    lab.server.shell(str(refused.value).partition("Proxmox host: ")[2])
    apply(lab, OFF, was_on=True)
    assert lab.server.ha.resources == {}


def test_a_vm_that_is_tied_to_its_host_is_left_out_until_its_disk_moves(ha_lab):
    lab = ha_lab({"workers.compute.storage": "local-lvm"})
    warning = ha_findings(lab)[0]
    assert warning.level == "warning" and "leaves out compute-1" in warning.message
    apply(lab)
    worker = vm(lab, "compute-1")
    assert worker.id not in lab.server.ha.resources and drift(lab, "compute-1") == []
    worker.config["scsi0"] = lab.server.storages["ceph"].allocate("a", worker.id, 1 << 30).id
    drift(lab, "compute-1")[0].put_back()
    assert names(lab, lab.server.ha.resources) == ALL


@pytest.mark.parametrize(
    ("changes", "version", "level", "words"),
    [
        ({"proxmox.storage": "local-lvm"}, "9.2.11", "error", "not shared (local-lvm)"),
        ({"storage.fast.proxmox": "local-lvm"}, "9.2.11", "warning", "leaves out compute-1, co"),
        ({"proxmox.hosts": ["a", "b"]}, "9.2.11", "error", "HA needs 3 hosts"),
        ({"proxmox.hosts": ["a", "b"]}, "9.2.11", "warning", "no rule keeps control-plane-1"),
        ({}, "8.4.21", "warning", "Proxmox 8 has no rule"),
    ],
)
def test_doctor_names_what_ha_lacks(ha_lab, changes, version, level, words):
    found = ha_findings(ha_lab(changes, version=version))
    assert [each.level for each in found if words in each.message] == [level]


def test_doctor_names_a_host_on_which_a_recovery_would_fail(ha_lab):
    lab = ha_lab()
    lab.server.hosts["d"] = type(lab.host)("d", {})
    lab.server.storages["ceph"].hosts = {"a", "b", "c"}
    [warning] = ha_findings(lab)
    assert warning.message == "HA may restart a VM on d, which lacks ceph, vmbr0"


@pytest.mark.parametrize("version", ["9.0.10", "9.2.11"])
def test_deleting_the_vms_leaves_no_resource_and_no_rule(ha_lab, version):
    lab = ha_lab(version=version)
    apply(lab)
    hypervisor = lab.access.hypervisor
    for guest in hypervisor.list_guests([], lab.plan.tag).values():
        hypervisor.destroy(guest)
    assert (lab.server.vms, lab.server.ha.resources, lab.server.ha.rules) == ({}, {}, {})


def by_hand(lab, name):
    lab.server.ha.add(guest := vm(lab, name))
    wait_until(lambda: lab.server.ha.state_of(guest.id) == "started", "the manager", 5)
    return guest, lab.access.hypervisor.vms()[name]


def test_power_waits_for_a_vm_that_was_registered_by_hand_and_follows_it(ha_lab):
    lab = ha_lab({"proxmox.ha": False}, may=False)
    lab.server.ha.round_seconds = 0.2
    guest, control = by_hand(lab, "compute-1")
    guest.migrate("c")
    control.shut_down(60)
    assert not guest.running and lab.server.actions(guest.id)[-1] == "shutdown"
    control.start()
    assert guest.running


def test_a_vm_that_ha_is_about_to_restart_is_stopped_for_good(ha_lab):
    lab = ha_lab()
    guest, control = by_hand(lab, "helper")
    lab.server.ha.is_paused = True
    guest.cut_power()
    lab.server.just_before("POST .*/shutdown", lambda: setattr(lab.server.ha, "is_paused", False))
    control.shut_down(60)
    assert lab.server.ha.resources[guest.id]["state"] == "stopped" and not guest.running


def test_a_start_that_ha_gives_up_names_the_way_out(ha_lab):
    lab = ha_lab()
    guest, control = by_hand(lab, "helper")
    control.shut_down(60)
    guest.config["cores"] = "999"
    with pytest.raises(UserError, match="is in the state error") as refused:
        control.start()
    del guest.config["cores"]
    lab.server.shell(str(refused.value).rpartition(": ")[2])
    wait_until(lambda: lab.server.ha.state_of(guest.id) == "stopped", "the manager", 5)
    control.start()
    assert guest.running


def test_a_manager_that_does_nothing_is_named(ha_lab, monkeypatch):
    monkeypatch.setattr(power_state, "HA_SECONDS", 0)
    lab = ha_lab()
    lab.server.ha.is_paused = True
    with pytest.raises(UserError, match="the HA manager has not taken on vm:"):
        apply(lab)
    with pytest.raises(UserError, match="HA did not shut down okd-helper"):
        lab.access.hypervisor.vms()["helper"].shut_down(0)
    lab.server.ha.is_paused = False
    monkeypatch.setattr(power_state, "HA_SECONDS", 5)
    assert apply(lab) == []
