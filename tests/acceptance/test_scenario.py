"""What an acceptance run decides before it asks, and what it sees of Proxmox."""

from types import SimpleNamespace

import pytest

from okd_infra.acceptance import scenario
from okd_infra.acceptance.datacenter import Datacenter
from okd_infra.acceptance.scenario import Scenario
from okd_infra.config.stackfile import Document
from okd_infra.errors import UserError
from okd_infra.remote.access import Access
from tests.stacks import example_plan, plan_of, settings
from tests.testbed.proxmox import Proxmox

SINGLE = {"controlPlane.count": 1, "cluster.installer": "agent"}
CLUSTER = "urn:pulumi:lab::okd-infra::okd-infra:index:Cluster"


@pytest.fixture
def proxmox(tmp_path):
    with Proxmox(settings(), tmp_path) as proxmox:
        yield proxmox


def scenario_on(proxmox, changes=()):
    changes = {"proxmox.endpoint": proxmox.endpoint, "proxmox.insecure": True, **dict(changes)}
    access = Access(plan_of(changes), proxmox.token.text, "")
    document = Document("stack", settings(changes))
    return Scenario.of(SimpleNamespace(access=access, document=document))


@pytest.mark.parametrize(
    ("changes", "edits"),
    [
        ({}, {"finish.nfs": "true"}),
        ({"finish.nfs": True, "finish.registry": "claim"}, {}),
        ({"finish.nfs": True, "bootstrap": False, **SINGLE}, {}),
        (
            {"finish.nfs": True, "bootstrap": False, "protect": True},
            {"bootstrap": "true", "protect": "false"},
        ),
        (
            {"storage.a.nfs": "nas:/a", "finish.registry": "claim", "backup.to": "nas:/b"},
            {"finish.registry": "emptyDir", "backup.to": None},
        ),
    ],
)
def test_only_what_the_run_needs_is_set(changes, edits):
    assert {e.key: e.value for e in scenario.edits_before_install(plan_of(changes))} == edits


def test_a_single_node_gets_a_worker_and_that_is_replaced(proxmox):
    found = scenario_on(proxmox, SINGLE)
    assert found.worker.name == found.replaced.name == "compute-1"


def test_the_users_own_pool_is_left_alone_and_an_etcd_member_is_replaced(proxmox):
    found = scenario_on(proxmox, {"workers.compute.count": 2})
    assert (found.worker.name, found.replaced.name) == ("acceptance-1", "control-plane-3")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"dns.mode": "external", "dns.servers": ["192.168.7.2"]}, "your own DNS servers"),
        ({"network.range": "192.168.7.10-12"}, "has 3 of the 4 addresses"),
    ],
)
def test_a_shape_that_cannot_grow_says_why(proxmox, changes, reason):
    found = scenario_on(proxmox, SINGLE | changes)
    assert (found.worker, found.replaced) == (None, None)
    assert reason in found.why_no_worker


def test_a_host_with_no_room_for_a_worker_is_named_before_the_install(proxmox):
    proxmox.hosts["pve"].memory_mib = 33 << 10
    assert "needs 36 GiB on pve" in scenario_on(proxmox, SINGLE).why_no_worker


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda: example_plan("libvirt"), "needs a Proxmox host"),
        (lambda: plan_of({"helper.existing": True, "helper.ip": "192.168.7.5"}), "make: helper"),
    ],
)
def test_a_stack_with_machines_that_are_no_proxmox_vms_is_refused(plan, message):
    with pytest.raises(UserError, match=message):
        scenario.refuse_unless_all_vms(plan())


def test_a_program_that_makes_more_or_other_than_the_stack_file_is_refused():
    plan = plan_of(SINGLE)
    node = f"{CLUSTER}$okd-infra:index:OkdNode::cluster-node-"
    urns = "urn:pulumi:lab::okd-infra::pulumi:pulumi:Stack::lab", f"{node}control-plane-1"
    steps = [{"urn": urn} for urn in urns]
    scenario.refuse_other_program(plan, steps)
    for urn, message in (
        ("urn:pulumi:lab::okd-infra::aws:route53/zone:Zone::home", "also has home"),
        (f"{node}gpu-1", "not the stack file's: control-plane-1, gpu-1"),
    ):
        with pytest.raises(UserError, match=message):
            scenario.refuse_other_program(plan, [*steps, {"urn": urn}])


def test_proxmox_is_asked_for_all_that_is_the_labs_and_nothing_else(proxmox):
    found = scenario_on(proxmox, SINGLE)
    plan, disks = found.plan, proxmox.storages["local-lvm"]
    proxmox.add_foreign_vm(100, "mail")
    proxmox.add_foreign_vm(101, "stray", tags=plan.tag)
    proxmox.add_foreign_vm(found.worker.vm_id, "okd-compute-1")
    disks.allocate("pve", 100, 1)
    disks.allocate("pve", f"{found.worker.vm_id}0", 1)
    ours = [
        disks.allocate("pve", found.worker.vm_id, 1),
        disks.allocate("pve", plan.volume_owner_id, 1, name="pvc-1"),
    ]
    datacenter = Datacenter(found, proxmox.token.text)
    assert datacenter.vms() == {"stray", "okd-compute-1"}
    assert datacenter.volumes() == {f"{volume.id} on pve" for volume in ours}
    assert datacenter.versions() == "9.2.11 on pve"
