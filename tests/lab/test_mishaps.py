"""Accidents that could lose a VM, or leave one behind."""

from functools import partial

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
SMALL = {"controlPlane.count": 1, "workers.compute.count": 2, "cluster.drainTimeout": "8s"}
OWN_PROVIDER = """\
import pulumi, pulumi_command, pulumi_proxmoxve
from okd_infra import Cluster

config = pulumi.Config()
token = config.require_secret("proxmoxToken")
mine = pulumi_proxmoxve.Provider("mine", endpoint={endpoint!r}, api_token=token)
vault = pulumi_command.local.Command(
    "vault", create="cat", stdin=config.require_secret("sshPrivateKey"), logging="none"
)
secrets = {{"proxmoxToken": token, "sshPrivateKey": pulumi.Output.secret(vault.stdout)}}
Cluster("cluster", secrets, pulumi.ResourceOptions(providers=[mine])).export()
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    changes = SMALL | {"proxmox.hosts": ["pve1", "pve2", "pve3"]}
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), changes) as lab:
        yield lab


def test_nothing_stays_of_an_update_that_was_killed_while_it_made_vms(lab):
    update = lab.start_up()
    wait_until(lambda: len(lab.proxmox.vm_names) > 2, "node VMs", 300, interval=0.01)
    lab.kill(update)
    lab.pulumi("destroy", "--skip-preview")
    assert lab.proxmox.vm_names == []
    assert "cleared the pending operations" in lab.say("repair", "--yes")
    assert lab.proxmox.vm_names == lab.proxmox.files() == []
    while lab.okd.clusters:  # the bootstrap node may have begun one
        lab.okd.clusters.popitem()[1].close()


def test_a_vm_that_takes_the_id_at_the_last_moment_is_not_deleted(lab):
    """The provider fails on the helper's rival, whose disk it cannot grow, and not on a node's."""
    for machine in (lab.plan.helpers[0], lab.plan.machine("bootstrap")):
        win = partial(lab.proxmox.add_foreign_vm, machine.vm_id, "rival", host=machine.host)
        lab.proxmox.just_before(f"POST /nodes/{machine.host}/qemu", win)
        lab.failed_up()
        assert "okd-infra repair" in lab.failed_up()
        assert f"forgot VM {machine.vm_id}" in lab.say("repair")
        rival = lab.proxmox.vm("rival")
        assert rival.running
        rival.cut_power()
        rival.destroy()


def test_a_worker_whose_drain_is_blocked_stays_whatever_the_flags(lab):
    lab.up()
    lab.edit("bootstrap", False)
    lab.up()
    lab.run_pod("database", "compute-2", is_guarded=True)
    with lab.no_vm_touched():
        with lab.edited({"workers.compute.count": 1}):
            assert "default/database stays" in lab.failed_up("--continue-on-error")
            draining = lab.urn("cluster-helper-configure")
            assert "database stays" in lab.failed_up("--target", draining, "--target-dependents")
            node = lab.urn("cluster-node-compute-2")
            output = lab.up("--target", node, "--target-dependents", check=False)
            # A newer engine keeps a target on which a resource that is no target depends.
            assert output.returncode or "deleted" not in output, output
        lab.mend_old_engines_state()
        lab.failed_up("--replace", lab.urn("cluster-node-compute-2-vm"))
    lab.up()
    assert not lab.okd.api.get("Node", "compute-2")["spec"].get("unschedulable")
    lab.okd.api.delete("PodDisruptionBudget", "database", "default")


def test_a_target_that_skips_the_drain_deletes_no_node(lab):
    before = lab.okd.api.get("Node", "compute-2")["metadata"]["uid"]
    with lab.no_vm_touched(), lab.edited({"workers.compute.count": 1}):
        output = lab.failed_up("--target", lab.urn("cluster-converge"))
        assert "run pulumi up without --target" in output
    lab.mend_old_engines_state()
    lab.up()
    assert lab.okd.api.get("Node", "compute-2")["metadata"]["uid"] == before


def test_a_worker_comes_back_if_its_removal_is_cancelled_after_its_node_has_gone(lab):
    lab.half_remove("compute-2")
    requests = len(lab.okd.api.list("CertificateSigningRequest"))
    with lab.no_vm_touched():
        lab.up()
    assert "compute-2" in lab.ready_nodes()
    # Without a serving CSR of the new Node, the update would wait ten minutes for one.
    assert len(lab.okd.api.list("CertificateSigningRequest")) == requests + 1
    lab.assert_converged()


def test_a_new_helper_brings_that_worker_back_too(lab):
    lab.half_remove("compute-2")
    lab.vm("helper").destroy()
    with lab.vms_touched() as touched:
        lab.up("--refresh")
    assert {name for name, _ in touched} == {"helper"}
    lab.assert_converged()


def test_a_worker_whose_update_was_killed_cannot_be_moved(lab):
    with lab.edited({"workers.brief": {"count": 1, "firstIp": "192.168.40.81"}}):
        with lab.okd.hold("join") as hold:
            update = lab.start_up()
            hold.wait()
            update.wait_for("nodes 3/4")
            lab.kill(update)
        wait_until(lambda: "brief-1" in lab.ready_nodes(), "the worker to join by itself", 60)
        lab.edit("workers.brief.firstIp", "192.168.40.85")
        with lab.no_vm_touched():
            assert "gives brief-1 the address 192.168.40.85, but it has" in lab.failed_up()
    lab.up()
    assert lab.okd.api.get("Node", "brief-1") is None


def test_a_worker_that_no_update_has_marked_leaves_no_node(lab):
    with lab.edited({"workers.stray": {"count": 1, "firstIp": "192.168.40.82"}}):
        lab.up()
        lab.okd.oc("annotate", "node", "stray-1", "okd-infra/vm-")  # as before its first mark
    lab.up()
    assert lab.okd.api.get("Node", "stray-1") is None


def test_a_new_helper_whose_create_failed_is_made_by_the_next_update(lab):
    lab.edit("helper.user", "keeper")
    lab.proxmox.fail("POST .*/qemu", "500", times=99)
    lab.failed_up()
    lab.proxmox.clear_faults()
    lab.up_as_told()
    lab.assert_converged()


def test_one_refresh_brings_back_a_helper_and_a_worker_that_were_lost_together(lab):
    for name in ("helper", "compute-1"):
        lab.vm(name).destroy()
    lab.expect_new_vms("compute-1")
    lab.up("--refresh")
    lab.assert_converged()


def test_a_worker_is_added_while_another_host_is_off(lab):
    away = lab.vm("compute-2").host
    assert away not in (lab.vm("helper").host, lab.vm("control-plane-1").host)
    lab.proxmox.hosts[away].online = False
    lab.edit(
        "workers.late", {"count": 1, "firstIp": "192.168.40.90", "hosts": [lab.vm("helper").host]}
    )
    with lab.vms_touched() as touched:
        lab.up()
    lab.proxmox.hosts[away].online = True
    assert {name for name, _ in touched} == {"late-1"}


def test_an_edit_that_a_backup_held_up_is_not_taken_for_done(lab):
    lab.vm("compute-1").lock = "backup"
    lab.edit("workers.compute.cores", 5)
    assert "VM is locked" in lab.failed_up()
    lab.vm("compute-1").lock = None
    assert "run pulumi up once more" in lab.up()
    assert "once more" not in lab.up()
    assert lab.vm("compute-1").next_config["cores"] == "5"


def test_repair_gives_a_new_token_to_the_guard_of_a_worker_that_leaves(lab):
    lab.proxmox.token.secret = "5e1f0c3a-0000-4000-8000-0123456789ab"
    lab.pulumi("config", "set", "--secret", "proxmoxToken", stdin=lab.proxmox.token.text)
    lab.edit("workers.late", None)
    assert "okd-infra repair" in lab.failed_up()
    assert "the current credentials" in lab.say("repair")
    lab.up()
    assert "okd-late-1" not in lab.proxmox.vm_names
    lab.assert_converged()


def test_repair_takes_back_the_vms_that_a_blind_refresh_has_forgotten(lab):
    lab.proxmox.token.revoke("VM.Audit")
    lab.pulumi("refresh", "--skip-preview")
    with lab.no_vm_touched():
        assert "the token cannot see" in lab.pulumi("destroy", "--skip-preview", check=False)
    lab.proxmox.token.grant("VM.Audit")
    # The destroy has dropped the workers' guards. Its sweep still knows their VMs.
    assert lab.say("repair").count("back into the state") == 2
    lab.assert_destroy_leaves_nothing()


def test_an_existing_helper_is_left_clean_after_a_rename_and_from_another_checkout(tmp_path):
    existing = {"helper": {"existing": True, "ip": "192.168.40.15", "user": "admin"}}
    with Rehearsal("minimal", tmp_path, existing | {"controlPlane.count": 1}) as lab:
        lab.start_unmanaged_machine(lab.helper)
        lab.up()
        lab.project.rename_stack("home")
        lab.up()
        lab.project.move(tmp_path / "on a build server", "venv")
        lab.pulumi("preview", "--expect-no-changes")
        lab.project.move(tmp_path / "where it has never run", "env")
        lab.assert_destroy_leaves_nothing()
        assert lab.ssh(lab.helper, "sudo find / -xdev -path '*okd-infra*'", check=False) == ""


def test_volumes_that_no_claim_uses_are_given_up_in_one_update(tmp_path):
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1, "finish.nfs": True}) as lab:
        lab.up()
        lab.edit("finish.nfs", False)
        lab.up()
        lab.assert_destroy_leaves_nothing()


def test_a_programs_own_provider_and_secret_outputs_serve_from_first_to_last(tmp_path):
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1}) as lab:
        program = lab.project.directory / "__main__.py"
        program.write_text(OWN_PROVIDER.format(endpoint=lab.proxmox.endpoint))
        lab.pulumi("up")
        lab.up("--expect-no-changes")
        made_by = {r["provider"] for r in lab.state()["resources"] if "VmLegacy" in r["type"]}
        assert [provider.split("::")[-2] for provider in made_by] == ["mine"]
        text = program.read_text()
        program.write_text(text.replace("providers=[mine]", ""))
        with lab.no_vm_touched():
            assert "give that provider again" in lab.failed_up()
        program.write_text(text)
        lab.up()
        lab.assert_destroy_leaves_nothing()


def test_a_worker_that_boots_an_iso_is_replaced(tmp_path):
    with Rehearsal("single-node", tmp_path) as lab:
        lab.up()
        lab.edit("workers.late", {"count": 1, "firstIp": "192.168.90.40"})
        lab.up()
        lab.expect_new_vms("late-1")
        lab.up("--replace", lab.urn("cluster-node-late-1-vm"))
        assert not any(file.endswith(".iso") for file in lab.proxmox.files())
        lab.assert_converged()
