"""What diff, status and repair say and do about drift, with the Proxmox stand-in."""

import json

import pytest
import typer

from okd_infra.cli import inspection, maintenance, offline, recovery
from okd_infra.cli.diff import diff
from okd_infra.engine.state_file import renew, request_of
from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import ClusterView, Observation
from okd_infra.operations import replugging
from okd_infra.operations.consent import DryRunEnded
from tests.cli.test_operations import deployed, lab, user  # noqa: F401


@pytest.fixture
def well(lab):  # noqa: F811
    nodes = deployed().access.plan.nodes
    cluster = ClusterView(None, True, {node.name: None for node in nodes})
    addresses = [str(node.ip) for node in nodes]
    lab.helper.answers["observe"] = Observation(
        True, False, True, True, {}, {}, addresses, {}, cluster
    )
    for vm in lab.proxmox.vms.values():
        if not vm.running:
            vm.start()
    return lab


def problems(capsys):
    capsys.readouterr()
    try:
        inspection.status(check=True, as_json=True)
        code = 0
    except typer.Exit as end:
        code = end.exit_code
    found = json.loads(capsys.readouterr().out)["problems"]
    assert code == (1 if found else 0)
    return [(each["kind"], each["message"]) for each in found]


def test_a_vm_is_put_back_and_no_waiting_edit_is_applied(well, capsys, user):  # noqa: F811
    assert problems(capsys) == []
    vm = well.proxmox.vm("okd-data-1")
    vm.cut_power()
    vm.configure(
        {"net1": "virtio=02:00:00:00:00:09,bridge=vmbr0", "tags": vm.config["tags"] + ";z"}
    )
    vm.config["net0"] += ",firewall=1"
    vm.start()
    before = dict(vm.config)
    assert problems(capsys) == []

    changed = {"name": "mine", "memory": "1024", "onboot": "0", "cpu": "kvm64", "tags": "z"}
    vm.configure(changed | {"net0": vm.config["net0"] + ",tag=7", "boot": "order=net0;scsi0"})
    well.edit({"workers.data.memory": "20GiB", "addonSecrets.db": "hunter2"})
    diff()
    edits, drift = capsys.readouterr().out.split("\n\n")
    assert ("8GiB -> 20GiB" in edits, "1024" in edits, "hunter2" in edits) == (True, False, False)
    assert "! data-1: memory is 1024 MiB, not 8192 MiB" in drift
    assert "! data-1: net0: tag is 7, not unset" in drift
    *differences, (_, waiting) = problems(capsys)
    assert [kind for kind, _ in differences] == ["drift"] * 7
    assert waiting.endswith("pulumi up: addonSecrets.db, workers.data.memory")

    with well.unchanged(), pytest.raises(DryRunEnded):
        inspection.repair(dry_run=True)
    assert "This will change the VM data-1 back, where onboot is 0" in capsys.readouterr().out
    user("n")
    with well.unchanged(), pytest.raises(UserError, match="nothing was changed"):
        inspection.repair()
    user("y")
    inspection.repair()
    assert sorted(vm.next_config["net0"].split(",")) == sorted(before["net0"].split(","))
    assert vm.next_config | {"net0": "", "cpu": ""} == before | {"net0": "", "cpu": ""}
    assert [kind for kind, _ in problems(capsys) if kind != "restart"] == ["edits"]
    assert well.updates == []


def test_a_restart_is_due_until_it_is_done(well, capsys):
    vm = well.proxmox.vm("okd-helper")
    vm.cut_power()
    vm.configure({"cores": "1"})
    vm.start()
    inspection.repair()
    assert "A restart is due for helper" in capsys.readouterr().out
    assert [kind for kind, _ in problems(capsys)] == ["restart"]
    well.helper.run_once_up = lambda _: None
    maintenance.restart()
    assert problems(capsys) == []


def test_a_lost_vm_or_disk_is_named_and_not_made_again(well, capsys):
    well.proxmox.vm("okd-data-1").destroy()
    vm = well.proxmox.vm("okd-data-2")
    disk = vm.config.pop("scsi1")
    journal = list(well.proxmox.journal)
    inspection.repair()
    said = capsys.readouterr().out
    assert "data-1: its VM was deleted. To fix it, run okd-infra replace data-1." in said
    assert "data-2: extraDisks[0] is not attached. To fix it, attach it again" in said
    assert well.proxmox.journal == journal
    vm.config["scsi1"] = disk
    assert len(problems(capsys)) == 1
    recovery.replace("data-1", yes=True)
    assert len(well.updates) == 1


def test_the_edits_are_listed_when_the_lab_does_not_answer(well, capsys):
    well.helper.is_up = False
    assert [kind for kind, _ in problems(capsys)] == ["helper"]
    well.proxmox.token.secret = "revoked"
    well.edit({"workers.data.count": 3})
    diff()
    said = capsys.readouterr().out
    assert "~ workers.data.count: 2 -> 3" in said
    assert "Drift of the VMs is unknown" in said
    assert "Drift of helper, the add-ons and the nodes is unknown: no SSH" in said
    assert "No drift" not in said
    diff(as_json=True)
    drift = json.loads(capsys.readouterr().out)["drift"]
    assert [each["area"] for each in drift["unknown"]] == ["vm", "helper"]


def test_the_nodes_get_the_settings_that_were_last_applied(well, capsys, user):  # noqa: F811
    step, applied, sent = well.resource("cluster-converge"), {"as": "last applied"}, []
    list(renew(step, {"phase": request_of(step)["phase"] | {"node_settings": applied}}))
    lines = ["pullSecret: lacks quay.io"]
    found = {"changed": lines, "waiting": ["cluster.proxy: is unset"]}
    well.helper.answers["node-settings-drift"] = found
    well.edit({"cluster.imageMirrors": [{"source": "quay.io", "mirrors": ["mirror.lab.example"]}]})
    assert problems(capsys)[0] == (
        "drift",
        "nodes: pullSecret: lacks quay.io; run okd-infra repair",
    )

    well.helper.follow = lambda rpc, request: sent.append((rpc.name, request))
    user("y")
    with pytest.raises(UserError, match=r"not put back:\n  pullSecret: lacks quay\.io$"):
        inspection.repair()
    assert sent == [("apply-node-settings", applied)]
    said = capsys.readouterr().out
    assert "may drain and reboot nodes" in said
    assert "Not repaired: nodes: cluster.proxy" in said

    well.helper.follow = lambda *_: lines.pop(0)
    inspection.repair(yes=True)
    assert capsys.readouterr().out.endswith("nodes: put back pullSecret\n")


def test_what_an_unfinished_update_has_changed_is_no_drift(well, capsys):
    step = well.resource("cluster-check-hosts")
    request = request_of(step)
    (request.get("begun") or request)["access"]["settings"]["workers"]["data"]["cores"] = 7
    list(renew(step, request))
    well.proxmox.vm("okd-data-1").configure({"cores": "7"})
    well.proxmox.vm("okd-data-2").configure({"cores": "9"})
    diff(as_json=True)
    found = json.loads(capsys.readouterr().out)["drift"]["differences"]
    assert [each["subject"] for each in found] == ["data-2"]


def test_check_and_the_list_of_backups_print_json(well, capsys):
    well.helper.answers["shelved"] = {
        "on_helper": ["2-a"],
        "copies": ["1-a", "2-a"],
        "error": None,
        "others_on_helper": ["1-b"],
        "other_copies": [],
    }
    recovery.backup(only_list=True, as_json=True)
    listed = json.loads(capsys.readouterr().out)["backups"]
    assert [tuple(each.values()) for each in listed] == [
        ("1-b", ["helper"], False),
        ("1-a", ["backup.to"], True),
        ("2-a", ["helper", "backup.to"], True),
    ]
    with pytest.raises(UserError, match="add --list"):
        recovery.backup(as_json=True)
    with pytest.raises(UserError, match="exclude each other"):
        inspection.status(watch=True, check=True)

    well.edit({"controlPlane.memroy": "20GiB"})
    with pytest.raises(typer.Exit) as end:
        offline.check(as_json=True)
    [error] = (p for p in json.loads(capsys.readouterr().out)["problems"] if p["level"] == "error")
    assert (end.value.exit_code, error["key"]) == (2, "controlPlane.memroy")
    assert problems(capsys)[0][1].endswith("pulumi up: controlPlane.memroy")


def test_a_repair_replugs_no_further_nic_while_a_machine_stays_cut_off(well, monkeypatch):
    first, second = (well.proxmox.vm(f"okd-data-{number}") for number in (1, 2))
    for vm in (first, second):
        vm.config["net0"] = vm.config["net0"].replace("mtu=1500", "mtu=1")
    monkeypatch.setattr(replugging, "RETURN_SECONDS", 0)
    well.proxmox.listeners.append(lambda _event: setattr(well.helper, "is_up", False))
    with pytest.raises(UserError, match=r"(?s)data-1 does not answer.*data-2 keeps its NIC"):
        inspection.repair(yes=True)
    assert ["replug" in well.proxmox.actions(vm.id) for vm in (first, second)] == [True, False]
    well.proxmox.listeners.clear()
    well.helper.is_up = True
    inspection.repair(yes=True)
    assert "mtu=1500" in second.config["net0"]
