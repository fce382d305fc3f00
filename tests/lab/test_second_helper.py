"""A second helper that comes after the install, and goes again."""

import json

import pytest

from tests.lab import released
from tests.lab.support import Rehearsal
from tests.testbed.okd.node import daemons
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
FIRST, SECOND, SHARED = "192.168.40.10", "192.168.40.11", "192.168.40.5"
HOSTS = {"proxmox.hosts": ["pve1", "pve2"]}
AGENT = {"cluster.installer": "agent", "controlPlane.count": 1}
SHAPES = {
    "upi": {},
    "agent with DHCP": AGENT,
    "agent with static addresses": AGENT | {"cluster.boot": "iso", "network.addressing": "static"},
}


def set_helpers(lab, count):
    lab.edit("helper.count", count)
    lab.edit("loadBalancer.vip", SHARED if count == 2 else None)


def members(lab):
    return [node.name for node in lab.plan.control_plane + lab.plan.workers]


def servers_of(lab, names):
    return {(lab.node(name).resolvers, lab.node(name).time_servers) for name in names}


def named_reboots(lab):
    found = json.loads(lab.say("diff", "--json", "--no-drift"))["changes"]
    return sorted(name for each in found if each["impact"] == "reboot" for name in each["machines"])


def reboots_in_update(lab):
    (events := lab.okd.cluster.machine_config.events).clear()
    lab.up()
    return sorted(name for name, event in events if event == "reboot")


def assert_nodes_outlast_the_first_helper(lab):
    cluster, api = lab.okd.cluster, f"api-int.{lab.plan.zone}"
    lab.vm("helper").cut_power()
    for name in members(lab):
        guest = cluster.kubelets[name]
        assert guest.resolve(api) == [SHARED]
        wait_until(lambda guest=guest: daemons.time_sources(guest) == [SECOND], "the time", 30)

    name = members(lab)[0]
    boot_before = cluster.kubelets[name].boot_id
    cluster.kubelets[name].obey("reboot")

    def has_rejoined():
        node = cluster.find("Node", name)
        return node["status"]["nodeInfo"]["bootID"] != boot_before and name in lab.ready_nodes()

    wait_until(has_rejoined, f"{name} to rejoin", 90)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_nodes_use_it_from_its_update_until_before_it_is_deleted(shape, tmp_path):
    with Rehearsal("minimal", tmp_path, HOSTS | SHAPES[shape]) as lab:
        lab.up()
        assert servers_of(lab, members(lab)) == {((FIRST,), (FIRST,))}

        set_helpers(lab, 2)
        assert "* DNS and time servers  [reboot]" in lab.pulumi("preview")
        assert named_reboots(lab) == reboots_in_update(lab) == members(lab)
        assert lab.vm("helper").host != lab.vm("helper-2").host
        assert servers_of(lab, members(lab)) == {((SHARED, FIRST, SECOND), (FIRST, SECOND))}
        lab.assert_converged()
        assert_nodes_outlast_the_first_helper(lab)

        lab.vm("helper").start()
        lab.wait_for_ssh(FIRST)
        lab.edit("workers.late.count", 1)
        assert reboots_in_update(lab) == []
        names = members(lab)
        assert servers_of(lab, names) == {((SHARED, FIRST, SECOND), (FIRST, SECOND))}

        set_helpers(lab, 1)
        at_shutdown = set()
        lab.proxmox.just_before(
            "POST .*/status/(shutdown|stop)", lambda: at_shutdown.update(servers_of(lab, names))
        )
        assert named_reboots(lab) == reboots_in_update(lab) == names
        assert at_shutdown == {((FIRST,), (FIRST,))}
        assert lab.vm_name("helper-2") not in lab.proxmox.vm_names
        lab.assert_converged()


def test_one_that_0_2_0_has_added_reboots_no_upi_node_until_a_preview_has_said_so(tmp_path):
    with Rehearsal("minimal", tmp_path, HOSTS | {"controlPlane.count": 1}) as lab:
        with released.running("0.2.0", lab):
            lab.up()
            set_helpers(lab, 2)
            lab.up()
        assert named_reboots(lab) == reboots_in_update(lab) == []
        assert "the cluster does not have DNS and time servers" in lab.printed[-1]
        assert servers_of(lab, members(lab)) == {((FIRST,), (FIRST,))}

        assert named_reboots(lab) == reboots_in_update(lab) == members(lab)
        lab.assert_converged()
        assert_nodes_outlast_the_first_helper(lab)
