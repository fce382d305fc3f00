"""Each check of an acceptance run can fail."""

from pathlib import Path

import pytest

from okd_infra.acceptance import steps
from okd_infra.acceptance.scenario import Scenario
from okd_infra.acceptance.terminal import Failed
from tests.acceptance.world import World
from tests.stacks import plan_of

PLAN = plan_of({"storage.files.nfs": "nas:/tank", "finish.admins": ["ada"]})
[WORKER] = plan_of({"workers.compute.count": 1}).workers


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(steps, "_PATIENCE_SECONDS", -1)
    monkeypatch.setattr(steps, "_PAUSE_SECONDS", 0)


def results(world, worker=WORKER):
    """What each step has said, up to the first that fails."""
    said = {}
    for step in steps.Steps(Scenario(world.plan, worker), world, world, Path("b")).in_order():
        try:
            said[step.name] = step.act() if step.act else "skipped"
        except Failed as failure:
            return said | {step.name: f"FAILED: {failure}"}
    return said


@pytest.mark.parametrize(
    ("fault", "step", "message"),
    [
        ("okd-infra doctor", "doctor", "exited with 1"),
        ("okd-infra status --check", "install", "exited with 1"),
        ("okd-helper", "install", "the VMs: expected"),
        ("disks are hidden", "install", "none of the VMs' disks"),
        ("bootstrap stays", "bootstrap", "found okd-bootstrap"),
        ("writes are lost", "pvc", "did not complete on the PVC files"),
        ("any password works", "login", "wrong password: expected 401, found 302"),
        ("no password works", "login", "401 to the right password"),
        ("the token is void", "login", "the token's user: expected acceptance, found nothing"),
        ("okd-infra oc auth can-i", "login", "exited with 1"),
        ("okd-infra oc wait --for=condition=Ready", "grow", "exited with 1"),
        ("the worker cannot mount", "grow", "did not complete"),
        ("the Node stays", "replace", "still that of the old VM"),
        ("replace loses data", "replace", "did not complete"),
        ("restore does nothing", "restore", "the deleted ConfigMap: expected"),
        ("restore merges", "restore", "newer than the backup"),
        ("pulumi up --yes --expect-no-changes", "repeat", "exited with 1"),
        ("the driver deletes nothing", "destroy", "has not deleted pvc-1"),
        ("a VM stays", "destroy", "still has okd-helper"),
        ("a disk stays", "destroy", "still has local-lvm:vm-1010-disk-0"),
    ],
)
def test_a_fault_fails_its_step(fault, step, message):
    name, said = results(World(PLAN, faults=[fault])).popitem()
    assert (name, said.partition(":")[0]) == (step, "FAILED")
    assert message in said


def test_with_no_fault_all_pass_and_the_users_admins_stay():
    said = results(world := World(PLAN))
    assert said["destroy"] == "Proxmox shows that the VMs (4) and their volumes (1) are gone"
    assert "pulumi config set --path okd-infra:finish.admins ada,acceptance" in world.commands
    assert not any(world.password in line or "unprotect" in line for line in world.commands)


def test_a_single_node_that_cannot_grow_skips_three_steps():
    single = {"controlPlane.count": 1, "cluster.installer": "agent", "finish.nfs": True}
    said = results(World(plan_of(single)), worker=None)
    assert [name for name in said if said[name] == "skipped"] == ["bootstrap", "grow", "replace"]
    assert "are gone" in said["destroy"]


def test_the_volume_of_an_add_on_is_named_and_left():
    world = World(PLAN)
    world.add_volume("pvc-2", "files", "database")
    assert results(world)["destroy"].endswith("as after any destroy: pvc-2")
    assert not any("pvc-2" in line for line in world.commands)


def test_a_cluster_gets_time_to_settle(monkeypatch):
    world = World(PLAN, faults=["okd-infra status --check"])
    monkeypatch.setattr(steps, "_PATIENCE_SECONDS", 900)
    monkeypatch.setattr(steps.time, "sleep", lambda _: world.faults.clear())
    assert "are gone" in results(world)["destroy"]
