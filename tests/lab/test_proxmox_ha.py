"""A lab of 0.2.0 gets Proxmox HA and the guest agent. Each test goes on from the one before."""

import re

import pytest

from tests.lab import extras, released
from tests.lab.recovery import MEMBERS
from tests.lab.support import Rehearsal

pytestmark = [pytest.mark.lab, pytest.mark.soak]
CHANGES = {
    "proxmox.hosts": ["pve1", "pve2", "pve3"],
    "proxmox.storage": "ceph",
    "helper.count": 2,
    "loadBalancer.vip": "192.168.40.9",
    "workers.compute.count": 1,
}
HELPERS = ["helper", "helper-2"]
ALL = ["compute-1", *MEMBERS, *HELPERS]
RULES = [list(MEMBERS), HELPERS]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("ha"), CHANGES) as lab:
        with released.running("0.2.0", lab):
            lab.up()
        yield lab


def names(lab, vm_ids):
    return sorted(lab.proxmox.vm(vm_id).name.removeprefix(lab.vm_name("")) for vm_id in vm_ids)


def in_ha(lab):
    ha = lab.proxmox.ha
    return names(lab, ha.resources), sorted(names(lab, r["resources"]) for r in ha.rules.values())


def with_agent(lab):
    return names(lab, [vm.id for vm in lab.proxmox.vms.values() if vm.agent_enabled])


def test_it_is_turned_on_with_the_printed_grant_and_touches_no_vm(lab):
    with lab.no_vm_touched():
        lab.edit("proxmox.ha", True)
        refusal = lab.failed_up()
        extras.follow_fixes(lab, refusal)
        lab.up()
    assert "proxmox.ha needs Sys.Console on /" in refusal
    assert in_ha(lab) == (ALL, RULES)
    assert with_agent(lab) == HELPERS


def test_the_bootstrap_node_goes_and_a_new_worker_gets_ha_and_the_agent(lab):
    lab.edit("bootstrap", False)
    lab.edit("workers.compute.count", 2)
    lab.up()
    assert in_ha(lab) == (sorted([*ALL, "compute-2"]), RULES)
    assert with_agent(lab) == ["compute-2", *HELPERS]


def test_a_missing_agent_fails_no_check_and_a_restart_brings_it(lab):
    checked = lab.say("status", "--check", check=False)
    planned = re.findall(r"restarts (\S+)\.", lab.say("restart", "--dry-run"))
    assert planned == ["compute-1", *MEMBERS]
    with lab.vms_touched() as touched:
        lab.say("restart", "compute-1")
    assert touched == {("compute-1", action) for action in ("shutdown", "configure", "start")}
    assert lab.vm("compute-1").agent_enabled and lab.node("compute-1").power_cuts == 0
    assert checked.returncode == 0, checked


def test_a_stopped_lab_stays_off_and_starts_with_the_agent(lab):
    lab.say("stop", "--force")
    assert not any(vm.running for vm in lab.proxmox.vms.values())
    assert {each["state"] for each in lab.proxmox.ha.resources.values()} == {"stopped"}
    lab.say("start")
    assert len(with_agent(lab)) == len(lab.proxmox.vms)
    with lab.no_vm_touched():
        lab.pulumi("refresh", "--skip-preview")
        lab.up("--expect-no-changes")


def test_a_removed_worker_leaves_ha(lab):
    lab.edit("workers.compute.count", 1)
    lab.up()
    assert in_ha(lab) == (ALL, RULES)


@pytest.mark.parametrize("name", ["helper-2", MEMBERS[1]])
def test_a_replaced_vm_is_registered_again(lab, name):
    if name in MEMBERS:
        lab.okd.cluster.spread_etcd()
    with lab.vms_touched() as touched:
        lab.say("replace", name, "--yes")
    assert (name, "destroy") in touched
    assert in_ha(lab) == (ALL, RULES)


@pytest.mark.parametrize("may_migrate", [False, True])
def test_a_host_is_drained_through_ha_rebooted_and_resumed(lab, may_migrate):
    def layout():
        return {name: (lab.vm(name).host, lab.vm(name).running) for name in ALL}

    before, host = layout(), lab.vm("helper").host
    if may_migrate:
        lab.proxmox.token.grant("VM.Migrate")
    lab.say("drain-host", host, "--yes")
    # HA's rule keeps the member from joining another, so it is shut down either way.
    stopped = {name for name, (_, is_running) in layout().items() if not is_running}
    assert len(stopped & set(MEMBERS)) == 1 and ("helper" in stopped) != may_migrate
    lab.proxmox.reboot(host, off_for=2)
    lab.say("resume-host", host, "--yes")
    assert (layout(), in_ha(lab)) == (before, (ALL, RULES))
    lab.assert_etcd_is_whole()


def test_repair_registers_a_vm_that_was_taken_out_by_hand(lab):
    lab.proxmox.ha.remove(lab.vm("helper").id)
    assert "Proxmox HA does not manage it" in lab.say("status", "--check", check=False)
    lab.say("repair", "--yes")
    assert in_ha(lab) == (ALL, RULES)


def test_it_is_turned_off_but_for_an_entry_that_was_made_by_hand(lab):
    lab.proxmox.ha.resources[lab.vm("compute-1").id]["comment"] = "mine"
    with lab.no_vm_touched():
        lab.edit("proxmox.ha", False)
        lab.up()
    assert in_ha(lab) == (["compute-1"], [])


def test_a_destroy_leaves_nothing_even_where_proxmox_keeps_the_rules(lab):
    lab.proxmox.version = "9.0.10"
    lab.edit("proxmox.ha", True)
    lab.up()
    assert in_ha(lab) == (ALL, RULES)
    lab.assert_destroy_leaves_nothing()
    assert (lab.proxmox.ha.resources, lab.proxmox.ha.rules) == ({}, {})
