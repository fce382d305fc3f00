"""Edits to an installed cluster's settings, compared with its record."""

import pytest

from okd_infra.config.keys import new_private_key, public_half
from okd_infra.state import edits
from okd_infra.state.facts import frozen_facts
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.record import Record
from tests.stacks import plan_of

PRIVATE_KEY = new_private_key()
KEY = public_half(PRIVATE_KEY)
VERSION = "4.21.0-okd-scos.11"
IDENTITY = {"token": "t", "kubeconfig": "k", "kubeadmin_password": "p"}
COMPARED = {"is_compared": True, "waiting": [], "warnings": [], "revoked_keys": []}
AGENT = "cluster.installer: agent"
VIPS = f"{AGENT}, loadBalancer: {{mode: cluster, ingressVip: 192.168.7.4, apiVip: 192.168.7.%d}}"
WORKER = "workers.a.nodes: [{name: w1, %s}]"


def recorded(plan, earlier=None, helper="first helper", key=PRIVATE_KEY, **told):
    about = {"cluster_id": "ours", "version": VERSION}
    told = {"identity": IDENTITY, "attempt": "1", "about": about, "outcome": COMPARED} | told
    told["keys"] = earlier.keys if earlier else KeyMaterial.generate(key)
    record = Record.after_update(plan, public_half(key), earlier, helper=helper, **told)
    return Record.parse(record.text())


def edited(record, changes):
    return plan_of(changes, record.history)


def review(before, after, key=KEY):
    record = recorded(plan_of(before))
    return edits.review(edited(record, after), key, record)


@pytest.mark.parametrize(
    ("before", "after", "key", "words"),
    [
        ("", "cluster.name: other", "cluster.name", "installed with okd"),
        ("", "cluster.baseDomain: other.test", "cluster.baseDomain", "installed with lab.test"),
        ("", AGENT, "cluster.installer", "installed with upi"),
        (AGENT, f"{AGENT}, cluster.boot: iso", "cluster.boot", "installed with pxe"),
        ("", "cluster.podNetwork: 10.132.0.0/14", "cluster.podNetwork", "10.128.0.0/14"),
        ("", "cluster.hostPrefix: 24", "cluster.hostPrefix", "installed with 23"),
        ("", "cluster.serviceNetwork: 172.31.0.0/16", "cluster.serviceNetwork", "172.30.0.0/16"),
        ("", "network.cidr: 192.168.8.0/24", "network.cidr", "192.168.7.0/24"),
        ("", "network.gateway: 192.168.7.254", "network.gateway", "installed with 192.168.7.1"),
        ("", "network.mtu: 9000", "network.mtu", "installed with 1500"),
        (
            f"{AGENT}, cluster.boot: iso",
            f"{AGENT}, cluster.boot: iso, network.addressing: static",
            "network.addressing",
            "installed with dhcp",
        ),
        ("", "proxmox.firmware: uefi", "proxmox.firmware", "installed with bios"),
        ("", "helper: {existing: true, ip: 192.168.7.10}", "helper.existing", "with false"),
        (AGENT, VIPS % 3, "loadBalancer", "installed with a load balancer outside it"),
        (VIPS % 3, VIPS % 5, "loadBalancer", "192.168.7.3"),
        (AGENT, f"{AGENT}, controlPlane.count: 5", "controlPlane.count", "installed with 3"),
        (
            "",
            "controlPlane.nodes: [{name: m1}, {name: m2}, {name: m3}]",
            "controlPlane.nodes",
            "control-plane-1",
        ),
        ("", "controlPlane.firstIp: 192.168.7.101", "controlPlane.firstIp", "has 192.168.7.21"),
        ("", "helper.ip: 192.168.7.9", "helper.ip", "has 192.168.7.10"),
        (WORKER % "", WORKER % "ip: 192.168.7.250", "workers.a.nodes[0].ip", "the address"),
        (WORKER % "", WORKER % "mac: 02-00-00-00-00-01", "workers.a.nodes[0].mac", "the MAC"),
        (WORKER % "", WORKER % "vmId: 900", "workers.a.nodes[0].vmId", "the VM id 900"),
        ("", "controlPlane.disk: 110GiB", "controlPlane.disk", "cannot shrink"),
        (
            WORKER % "extraDisks: [{size: 50GiB}]",
            WORKER % "extraDisks: [{size: 40GiB}]",
            "workers.a.nodes[0].extraDisks",
            "cannot shrink",
        ),
        (
            WORKER % "extraDisks: [{size: 50GiB}]",
            WORKER % "",
            "workers.a.nodes[0].extraDisks",
            "drops a disk of 50 GiB",
        ),
        (
            WORKER % "ip: 192.168.7.250",
            "workers.a.nodes: [{name: w2, ip: 192.168.7.250}]",
            "workers.a.nodes[0].ip",
            "that w1 still has",
        ),
        ("", "dns: {mode: external, servers: [192.168.7.2]}", "dns", "removes 192.168.7.10"),
        ("finish.nfs: true", "finish.nfs: true, helper.os: rocky", "helper", "holds the volumes"),
        ("finish.nfs: true", "helper.disk: 120GiB, helper.user: me", "helper", "holds the volumes"),
    ],
)
def test_an_edit_that_cannot_apply_is_refused_once(before, after, key, words):
    [problem] = review(before, after)
    assert (problem.key, problem.is_warning) == (key, False)
    assert words in problem.message


def test_another_distribution_is_refused():
    problems = review("", "cluster.distribution: openshift, cluster.version: 4.20.2")
    assert [problem.key for problem in problems if not problem.is_warning] == [
        "cluster.distribution"
    ]


def test_another_version_warns():
    [problem] = review("", "cluster.version: 4.22.0-okd-scos.7")
    assert (problem.key, problem.is_warning) == ("cluster.version", True)


def test_a_record_does_not_show_a_proxys_password():
    plan = plan_of("cluster.proxy.http: 'http://me:hunter2@proxy.lab.test:3128'")
    assert "hunter2" not in repr(recorded(plan))


def test_a_new_ssh_key_costs_no_helper():
    assert review("finish.nfs: true", "finish.nfs: true", "ssh-ed25519 second") == []


@pytest.mark.parametrize(
    ("before", "after", "leaving"),
    [
        ("workers.a.count: 2", "workers.a.count: 1", "a-2"),
        ("certificates.mode: private", "", "the last add-on, certificate or login"),
        ("", "helper.user: other", "the helper's VM"),
    ],
)
def test_a_new_ssh_key_waits_for_a_removal_that_needs_the_old(before, after, leaving):
    [problem] = review(before, after, "ssh-ed25519 second")
    assert (problem.key, problem.is_warning) == ("sshPrivateKey", False)
    assert problem.message.endswith(leaving)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("", "bootstrap: false"),
        ("", "controlPlane: {cores: 8, memory: 32GiB}"),
        ("", "controlPlane.disk: 200GiB"),
        ("", "controlPlane: {disk: 130GiB, cores: 6}"),
        ("finish.nfs: true", ""),
        ("", "controlPlane.extraDisks: [{size: 50GiB}]"),
        ("", "network.gateway: 192.168.7.1, controlPlane.firstIp: 192.168.7.21"),
        ("", "helper: {os: rocky, vmId: 900, name: bastion}"),
        ("", "helper.count: 2, loadBalancer.vip: 192.168.7.5"),
        ("", "loadBalancer.mode: dns"),
        ("workers.a.count: 2", "workers.a.count: 3, workers.b.count: 1"),
        ("workers.a.count: 3", ""),
        ("finish.nfs: true", "finish.nfs: true, helper.memory: 8GiB"),
    ],
)
def test_an_edit_that_can_apply_passes_in_silence(before, after):
    assert review(before, after) == []


def test_the_flag_is_refused_without_a_record():
    [problem] = edits.review(plan_of("bootstrap: false"), KEY, None)
    assert (problem.key, problem.is_warning) == ("bootstrap", False)
    assert edits.review(plan_of(f"bootstrap: false, {AGENT}"), KEY, None) == []


def test_a_retired_bootstrap_node_stays_retired():
    record = recorded(plan_of("bootstrap: false"))
    plan = edited(record, "bootstrap: true")
    assert plan.machine("bootstrap") is None
    assert [(p.key, p.is_warning) for p in edits.review(plan, KEY, record)] == [("bootstrap", True)]


def test_masters_that_have_run_workloads_stay_schedulable():
    assert not plan_of("workers.a.count: 3").masters_schedulable
    assert edited(recorded(plan_of()), "workers.a.count: 3").masters_schedulable


def hosts(plan):
    return {machine.name: machine.host for machine in plan.machines}


def test_vms_stay_on_their_hosts_when_one_is_added():
    first, more = plan_of("proxmox.hosts: [b, c]"), "proxmox.hosts: [a, b, c]"
    assert hosts(plan_of(more)) != hosts(first)
    assert hosts(edited(recorded(first), more)) == hosts(first)


def test_only_the_helper_leaves_a_host_that_goes():
    first = plan_of("proxmox.hosts: [a, b]")
    assert hosts(first)["helper"] == "a"
    assert hosts(edited(recorded(first), "proxmox.hosts: [b]")) == hosts(first) | {"helper": "b"}


@pytest.mark.parametrize(
    ("wanted", "fix"),
    [
        (VERSION, None),
        ("4.21.0-okd-scos.12", "run: okd-infra upgrade"),
        ("4.22.0-okd-scos.ec.1", "run: okd-infra upgrade"),
        ("4.21.0-okd-scos.9", f"set it to {VERSION}"),
        ("4.21.0-okd-scos.ec.15", f"set it to {VERSION}"),
    ],
)
def test_a_version_is_compared_with_the_one_that_runs(wanted, fix):
    record = recorded(
        plan_of("cluster.version: 4.22.0-okd-scos.7"), about={"cluster_id": "1", "version": VERSION}
    )
    problems = edits.review(edited(record, {"cluster.version": wanted}), KEY, record)
    assert [fix in problem.fix for problem in problems] == ([True] if fix else [])


def test_the_helper_is_told_what_is_frozen_and_nothing_else():
    facts = frozen_facts(plan_of())
    assert facts["the address of control-plane-1"] == "192.168.7.21"
    assert frozen_facts(plan_of("helper.vmId: 900, controlPlane.cores: 8")) == facts


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ("", "proxmox.bridge: vmbr4", "proxmox.bridge"),
        ("", "controlPlane.storage: nvme", "controlPlane.storage"),
        (WORKER % "", WORKER % "host: pve2", "workers.a.nodes[0].host"),
    ],
)
def test_an_edit_that_proxmox_must_see_first_warns(before, after, key):
    [problem] = review(f"proxmox.hosts: [pve], {before}", f"proxmox.hosts: [pve, pve2], {after}")
    assert (problem.key, problem.is_warning) == (key, True)


OWN = "existing: true, installDisk: /dev/sda, mac: '00:15:5d:01:00:0%d'"
ON_LIBVIRT = "proxmox: , libvirt.uri: 'qemu:///system'"


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("", ON_LIBVIRT, "libvirt: is set, but this lab's VMs were made on proxmox"),
        (ON_LIBVIRT, "", "proxmox: is set, but this lab's VMs were made on libvirt"),
        (ON_LIBVIRT, f"{ON_LIBVIRT}, libvirt.firmware: uefi", "libvirt.firmware: is uefi"),
        (WORKER % "", WORKER % OWN % 1, "existing: has changed, but w1 is a VM"),
        (WORKER % OWN % 1, WORKER % "", "existing: has changed, but w1 is an existing machine"),
        (
            WORKER % OWN % 1,
            WORKER % OWN % 2,
            "warning: workers.a.nodes[0].mac: is 00:15:5D:01:00:02",
        ),
    ],
)
def test_a_machine_keeps_its_kind(before, after, said):
    [problem] = review(before, after)
    assert said in str(problem)
