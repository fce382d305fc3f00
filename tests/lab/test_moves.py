"""A cluster whose VMs migrate behind Pulumi's back. Each test goes on from the one before."""

import json
import re
import shlex

import pytest

from tests.lab import extras
from tests.lab.support import Rehearsal

pytestmark = [pytest.mark.lab, pytest.mark.soak]
CHANGES = {
    "controlPlane.count": 1,
    "workers.compute.count": 2,
    "cluster.installTimeout": "4m",
    "proxmox.hosts": ["pve1", "pve2", "pve3"],
    "proxmox.storage": "ceph",
    "helper.host": "pve3",
    "storage.fast": {"proxmox": "ceph"},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab:
        lab.serve_addons()
        lab.proxmox.endpoint_host = None
        program = 'from okd_infra import Cluster\nCluster("cluster").export(details=True)\n'
        (lab.project.directory / "__main__.py").write_text(program)
        extras.make_storage_token(lab)
        extras.follow_fixes(lab, lab.say("doctor", check=False))
        lab.up()
        yield lab


def move(lab, *names):
    """Migrates each VM to the first of the other hosts."""
    for vm in map(lab.vm, names):
        vm.migrate(min(set(lab.proxmox.hosts) - {vm.host}))


def zone(lab, name):
    return lab.okd.api.get("Node", name)["metadata"]["labels"]["topology.kubernetes.io/zone"]


def assert_follows(lab):
    machines = {each["name"]: each for each in lab.outputs()["machines"]}
    assert {lab.vm_name(name) for name in machines} == set(lab.proxmox.vm_names)
    for name, machine in machines.items():
        assert machine["host"] == lab.vm(name).host
        assert machine["role"] == "helper" or zone(lab, name) == lab.vm(name).host


def drift(lab):
    found = json.loads(lab.say("diff", "--json"))["drift"]["differences"]
    return {(each["subject"], each["fix"]) for each in found}


def test_a_plain_update_follows_every_vm_resizes_two_and_retires_the_bootstrap_node(lab):
    move(lab, "helper", "bootstrap", "control-plane-1", "compute-1")
    assert drift(lab) == {
        ("helper", "set helper.host to pve1 and run pulumi up, or migrate the VM back"),
        ("control-plane-1", "run pulumi up"),
        ("compute-1", "run pulumi up"),
    }
    lab.edit("bootstrap", False)
    lab.edit("helper.cores", 3)
    lab.edit("workers.compute.memory", "10GiB")
    lab.edit("workers.compute.nics", [{"bridge": "vmbr0", "firstIp": "10.0.50.11/24"}])
    with lab.vms_touched() as touched:
        output = lab.up()
    assert "pulumi up does not move helper from pve1" in output
    assert touched == {
        *(("bootstrap", action) for action in ("stop", "destroy")),
        *((name, "configure") for name in ("helper", "compute-1", "compute-2")),
    }
    assert lab.vm("helper").pending == {"cores": "3"}
    assert lab.vm("compute-1").pending == {"memory": "10240"}
    assert '"local": "10.0.50.11"' in lab.say("ssh", "compute-1", "--", "ip -json address")
    assert_follows(lab)
    lab.up("--expect-no-changes")


def test_a_moved_node_is_restarted(lab):
    lab.say("restart", "compute-1")
    assert lab.vm("compute-1").memory_mib == 10240


def test_a_new_helper_needs_the_refresh_that_is_named(lab):
    with lab.edited({"helper.user": "other"}), lab.no_vm_touched():
        [line] = set(re.findall(r"first run: pulumi (refresh .*)", lab.refusal()))
        lab.pulumi(*shlex.split(line), "--skip-preview")
        assert "replace" in lab.pulumi("preview")


def test_an_edit_reaches_a_vm_that_was_refreshed_elsewhere_and_has_moved_back(lab):
    home = lab.vm("compute-2").host
    move(lab, "compute-2")
    with lab.no_vm_touched():
        lab.pulumi("refresh", "--skip-preview")
    lab.vm("compute-2").migrate(home)
    lab.edit("workers.compute.cores", 5)
    lab.up()
    assert [lab.vm(f"compute-{n}").next_config["cores"] for n in (1, 2)] == ["5", "5"]
    move(lab, "compute-1")
    with lab.no_vm_touched():
        lab.up("--refresh")
    assert_follows(lab)


def test_repair_replugs_one_nic_at_a_time_and_moves_no_vm(lab):
    names = "compute-1", "compute-2"
    lab.proxmox.replug_seconds = 0
    for vm in map(lab.vm, names):
        vm.configure({"net0": vm.config["net0"].replace("mtu=1500", "mtu=1")})
    lab.proxmox.replug_seconds, answers = 5, []

    def ask_the_other(event):
        if event.action == "replug":
            [other] = (m for m in lab.plan.workers if m.vm_id != event.vm_id)
            probe = f"import socket; socket.create_connection(('{other.ip}', 22), 1)"
            answers.append(lab.ssh(lab.helper, f'python3 -c "{probe}" && echo yes', check=False))

    lab.proxmox.listeners.append(ask_the_other)
    with lab.vms_touched() as touched:
        assert "it is on pve1, but helper.host is pve3" in lab.say("repair", "--yes")
    lab.proxmox.listeners.remove(ask_the_other)
    assert touched == {(name, action) for name in names for action in ("replug", "configure")}
    assert answers == ["yes\n"] * 2


def test_with_the_old_host_off_the_stack_file_follows_and_a_worker_is_removed(lab):
    if lab.vm("compute-2").host != "pve3":
        lab.vm("compute-2").migrate("pve3")
    lab.pulumi("refresh", "--skip-preview", "--target", lab.urn("cluster-node-compute-2-vm"))
    move(lab, *(m.name for m in lab.plan.nodes if lab.vm(m.name).host == "pve3"))
    lab.proxmox.cut_power("pve3")
    lab.edit("workers.compute.count", 1)
    with lab.vms_touched() as touched:
        lab.up()
        lab.up("--refresh")
        lab.edit("helper.host", "pve1")
        assert "Follows the migration of helper. No VM changes." in lab.say("diff")
        lab.up()
    assert touched == {("compute-2", "stop"), ("compute-2", "destroy")}
    assert_follows(lab)
    assert drift(lab) == set()
    lab.proxmox.power_on("pve3")
    lab.up("--expect-no-changes")
    assert [file.split("-")[3] for file in lab.proxmox.files()] == ["pve1"]


def test_a_moved_worker_is_replaced_where_it_is(lab):
    move(lab, "compute-1")
    host = lab.vm("compute-1").host
    with lab.vms_touched() as touched:
        lab.say("replace", "compute-1", "--yes")
    assert ({name for name, _ in touched}, lab.vm("compute-1").host) == ({"compute-1"}, host)
    move(lab, "compute-1")
    with lab.vms_touched() as touched:
        lab.up("--replace", lab.urn("cluster-node-compute-1-vm"))
    assert touched == {("compute-1", action) for action in ("stop", "destroy", "create", "start")}
    assert_follows(lab)


def test_adopt_keeps_a_helper_that_has_moved(lab):
    lab.edit("helper.host", "pve2")
    lab.vm("helper").migrate("pve2")
    lab.pulumi("stack", "rm", "--force", "--preserve-config", "--yes")
    lab.pulumi("stack", "init", "lab")
    with lab.vms_touched() as touched:
        lab.say("adopt", "--yes")
        lab.up("--expect-no-changes")
    assert {action for _, action in touched} <= {"configure", "resize"}
    assert_follows(lab)


def test_a_worker_that_never_started_is_removed(lab):
    lab.proxmox.fail("POST .*/status/start", "task", times=9)
    with lab.edited({"workers.late": {"count": 1, "firstIp": "192.168.40.90"}}):
        assert "task failed" in lab.failed_up()
    lab.proxmox.clear_faults()
    move(lab, "late-1")
    lab.up()
    assert lab.vm_name("late-1") not in lab.proxmox.vm_names


def test_destroy_finds_every_vm_and_leaves_only_the_image_of_a_dead_host(lab):
    for vm in lab.proxmox.vms.values():
        if vm.host != "pve3":
            vm.migrate("pve3")
    lab.proxmox.cut_power("pve2")
    lab.pulumi("destroy", "--skip-preview")
    assert (lab.proxmox.vm_names, lab.state().get("resources", [])) == ([], [])
    assert [file.split("-")[3] for file in lab.proxmox.files()] == ["pve2"]
