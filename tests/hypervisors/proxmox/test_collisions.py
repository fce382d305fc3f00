"""Ids, MACs and addresses that other guests have."""

from ipaddress import IPv4Address

import pytest

from okd_infra.findings import as_text
from okd_infra.hypervisors.owner_tags import REPAIR_FIRST
from okd_infra.hypervisors.proxmox.client import ListedVm
from okd_infra.hypervisors.proxmox.collisions import NicAddress, OtherGuest
from tests.stacks import plan_of

ELSEWHERE = (
    "helper.ip: 192.168.7.110, bootstrapNode.ip: 192.168.7.119, controlPlane.firstIp: 192.168.7.121"
)


def test_an_id_or_a_mac_of_another_guest_is_named(make_lab):
    lab = make_lab("helper: {vmId: 500, mac: 'BC:24:11:0A:00:01'}")
    lab.server.add_foreign_vm(500, "nas")
    lab.server.add_foreign_vm(101, "web", net1="virtio=bc:24:11:0a:00:01,bridge=vmbr0")
    assert [(f.message, f.fix) for f in lab.faults()] == [
        (
            "VM id 500 of helper is taken by nas on pve",
            f"set helper.vmId to a free id, such as 102; {REPAIR_FIRST}",
        ),
        ("MAC BC:24:11:0A:00:01 of helper is taken by web (101)", "set helper.mac to another"),
    ]
    assert "preflight.skip" not in as_text(lab.faults())
    lab.plan = plan_of("helper: {vmId: 102, mac: 'BC:24:11:0A:00:02'}")
    assert lab.faults() == []


def test_a_counted_node_gets_another_id_by_its_name(make_lab):
    lab = make_lab("workers.a.count: 1")
    lab.server.add_foreign_vm(lab.plan.workers[0].vm_id, "nas")
    assert [f.fix for f in lab.faults()] == [
        "name the nodes in workers.a.nodes instead of count, "
        f"and set a-1's vmId to a free id, such as 100; {REPAIR_FIRST}"
    ]
    lab.plan = plan_of("workers.a.nodes: [{name: a-1, vmId: 100}]")
    assert lab.faults() == []


def test_ids_that_the_token_cannot_see_are_neither_planned_nor_advised(make_lab):
    lab = make_lab("proxmox.pool: lab, helper.vmId: 500")
    lab.server.version = "8.4.21"
    lab.server.add_foreign_vm(500, "nas")
    lab.server.add_foreign_vm(100, "web")
    lab.server.token.acl["/vms"] = set()
    assert [f.fix for f in lab.faults()] == [
        f"set helper.vmId to a free id, such as 102; {REPAIR_FIRST}"
    ]


def test_a_lab_that_is_off_keeps_its_addresses(make_lab):
    lab = make_lab()
    first = plan_of("cluster.name: first")
    lab.create_own_vms(first, running=False)
    faults = lab.faults()
    assert [(f.check, f.level) for f in faults] == [("addresses", "error")] * 5
    assert faults[0].message == (
        f"192.168.7.10 of helper is taken by first-helper ({first.helpers[0].vm_id})"
    )
    assert {f.fix.split()[1] for f in faults} == {
        "helper.ip",
        "bootstrapNode.ip",
        "controlPlane.firstIp",
    }
    for changes in (ELSEWHERE, "proxmox.vlan: 20"):
        lab.plan = plan_of(changes)
        assert lab.faults() == []


def test_a_lab_on_a_host_that_is_off_is_mentioned(make_lab):
    lab = make_lab("proxmox.hosts: [pve, pve2]")
    lab.create_own_vms(plan_of("cluster.name: first, proxmox.hosts: [pve2]"))
    lab.server.hosts["pve2"].online, lab.plan = False, plan_of()
    assert lab.levels() == [("addresses", "warning")]


def test_a_shared_address_and_the_hosts_own_count_too(make_lab):
    lab = make_lab("helper.count: 2, loadBalancer.vip: 192.168.7.5")
    lab.host.bridges["vmbr0"].address = "192.168.7.10/24"
    nic = "virtio=BC:24:11:00:00:01,bridge=vmbr0"
    lab.server.add_foreign_vm(100, "nas", net0=nic, ipconfig0="gw=192.168.7.1,ip=192.168.7.5/24")
    assert [f.message for f in lab.faults()] == [
        "192.168.7.10 of helper is taken by the host pve",
        "192.168.7.5 of loadBalancer.vip is taken by nas (100)",
    ]


def test_a_clash_of_an_installed_node_does_not_keep_the_cluster_from_growing(make_lab):
    lab = make_lab()
    lab.create_own_vms()
    lab.host.bridges["vmbr0"].address = "192.168.7.21/24"
    lab.plan = plan_of("workers.a.count: 1")
    assert lab.levels(before_install=False) == [("addresses", "warning")]


@pytest.mark.parametrize(
    ("config", "nics"),
    [
        ({"net0": "name=eth0,bridge=b,ip=10.0.0.5/24,tag=7,type=veth"}, [("b", 7, "10.0.0.5")]),
        ({"net1": "bridge=b", "ipconfig1": "ip=10.0.0.5/8,ip6=auto"}, [("b", None, "10.0.0.5")]),
        ({"net0": "bridge=b", "ipconfig0": "ip=dhcp"}, []),
        ({"net0": "bridge=b", "ipconfig0": "ip=10.0.0.5/8", "template": 1}, []),
        ({"net0": "bridge=b", "description": "The NAS at 10.0.0.5."}, []),
    ],
)
def test_addresses_in_a_config(config, nics):
    guest = OtherGuest.of(ListedVm(100, "guest", "pve", False, frozenset(), 512, 0), config)
    assert guest.nics == {NicAddress(bridge, vlan, IPv4Address(ip)) for bridge, vlan, ip in nics}
