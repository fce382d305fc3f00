"""The HA stand-in has the habits of pve-ha-manager that a client must allow for."""

import pytest

from okd_infra.hypervisors.proxmox.api import Api, Refused
from tests.stacks import settings
from tests.testbed.proxmox import Proxmox
from tests.testbed.waiting import wait_until

APART = {"type": "resource-affinity", "affinity": "negative"}


@pytest.fixture
def proxmox(tmp_path):
    with Proxmox(settings("proxmox.hosts: [a, b, c]"), tmp_path) as proxmox:
        proxmox.ha.round_seconds, proxmox.ha.fence_seconds = 0.01, 0.05
        proxmox.token.grant("Sys.Console", "VM.Migrate")
        for vm_id, host in enumerate("abc", 101):
            proxmox.add_foreign_vm(vm_id, f"on-{host}", host=host)
        yield proxmox


def ask(proxmox, method, path, **parameters):
    api = Api(proxmox.endpoint, proxmox.token.text, insecure=True)
    api.change(path, lambda: api.send(method, *path.split("/"), **parameters))


def register(proxmox, *, apart=""):
    for vm_id in proxmox.vms:
        ask(proxmox, "post", "cluster/ha/resources", sid=f"vm:{vm_id}")
    if apart:
        wait_until(lambda: len(proxmox.ha.services) == 3, "the manager", 5)
        ask(proxmox, "post", "cluster/ha/rules", rule="apart", resources=apart, **APART)


def test_a_power_task_only_queues_and_a_delete_needs_purge(proxmox):
    register(proxmox, apart="vm:101,vm:102")
    proxmox.ha.is_paused = True
    ask(proxmox, "post", "nodes/a/qemu/101/status/shutdown")
    assert proxmox.vm(101).running
    proxmox.ha.is_paused = False
    wait_until(lambda: proxmox.ha.state_of(101) == "stopped", "the stop", 5)
    with pytest.raises(Refused, match="purge parameter not set"):
        ask(proxmox, "delete", "nodes/a/qemu/101")
    ask(proxmox, "delete", "nodes/a/qemu/101", purge=1)
    assert proxmox.ha.rules["apart"]["resources"] == {102}


def test_a_rule_is_refused_until_a_manager_knows_the_hosts(proxmox):
    proxmox.ha.is_paused = True
    register(proxmox)
    with pytest.raises(Refused, match="more resources than available nodes"):
        ask(proxmox, "post", "cluster/ha/rules", rule="apart", resources="vm:101,vm:102", **APART)


def test_a_dead_hosts_guest_is_recovered_where_the_rule_allows(proxmox):
    register(proxmox, apart="vm:101,vm:103")
    proxmox.cut_power("c")
    wait_until(lambda: proxmox.vm(103).running, "the recovery", 5)
    assert proxmox.vm(103).host == "b"


def test_with_a_member_on_every_host_none_can_move(proxmox):
    register(proxmox, apart="vm:101,vm:102,vm:103")
    with pytest.raises(Refused, match="cannot migrate resource 'vm:103' to node 'a'"):
        ask(proxmox, "post", "nodes/c/qemu/103/migrate", target="a", online=1)
    proxmox.cut_power("c")
    wait_until(lambda: proxmox.ha.state_of(103) == "recovery", "the fencing", 5)
    proxmox.power_on("c")
    wait_until(lambda: proxmox.vm(103).running, "its start", 5)
    assert proxmox.vm(103).host == "c"


def test_a_new_rule_migrates_both_of_two_that_share_a_host(proxmox):
    proxmox.vm(102).migrate("a")
    register(proxmox, apart="vm:101,vm:102")
    wait_until(lambda: proxmox.vm(101).host + proxmox.vm(102).host == "bc", "the migrations", 5)


def test_guests_wait_for_a_host_that_reboots(proxmox):
    register(proxmox)
    proxmox.reboot("c", off_for=0.2)
    wait_until(lambda: proxmox.vm(103).running, "its start", 5)
    assert proxmox.actions(103) == ["shutdown", "start"]
