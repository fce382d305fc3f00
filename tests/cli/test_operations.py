"""The commands that delete VMs or edit Pulumi's state: what they ask, and what they then do."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

import okd_infra
from okd_infra.cli import inspection, maintenance, recovery
from okd_infra.config.keys import new_private_key
from okd_infra.engine.state_file import request_of, revealed
from okd_infra.errors import UserError
from okd_infra.hypervisors import isos
from okd_infra.onhelper.protocol import ClusterView, Observation
from okd_infra.operations import owner, repair
from okd_infra.operations.consent import DryRunEnded
from okd_infra.operations.deployment import open_deployment
from okd_infra.remote import operation_lock
from tests.cli.offline_lab import OfflineLab
from tests.components import engine
from tests.stacks import settings
from tests.testbed.proxmox import Proxmox

COMMANDS = {
    "replace": partial(recovery.replace, "data-1", yes=True),
    "reinstall": partial(recovery.reinstall, yes=True),
    "backup": recovery.backup,
    "restart": partial(maintenance.restart, ["data-1"]),
    "stop": maintenance.stop,
    "start": maintenance.start,
}
ALL_COMMANDS = COMMANDS | {
    "restore": partial(recovery.restore, "latest", yes=True),
    "upgrade": partial(recovery.upgrade, yes=True),
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with Proxmox(settings(), tmp_path / "proxmox") as proxmox:
        proxmox.lag, proxmox.token.secret = 0, "5e1f0c3a-0000-4000-8000-0123456789ab"
        yield OfflineLab(proxmox, tmp_path, monkeypatch)


@pytest.fixture
def user(monkeypatch):
    """`user(text, meanwhile)` answers the next question."""

    def will_type(text, meanwhile=lambda: None):
        monkeypatch.setattr("builtins.input", lambda _: (meanwhile(), text)[1])

    return will_type


def deployed():
    return open_deployment(None, None, None)


def destroyed(lab):
    return sorted(event.name for event in lab.proxmox.journal if event.action == "destroy")


def refusal(lab, command, *arguments, **options):
    with lab.unchanged(), pytest.raises(UserError) as raised:
        command(*arguments, **options)
    return str(raised.value)


# Every command.


def test_only_repair_edits_the_state(lab):
    package = Path(okd_infra.__file__).parent

    def having(pattern, folder=package):
        return {file.name for file in folder.rglob("*.py") if re.search(pattern, file.read_text())}

    assert having(r'"stack",\s+"import"') == {"state_file.py"}
    assert having(r"StateFile(\.read)?\(") == {"repair.py"}
    recovery.replace("data-1", yes=True)
    recovery.reinstall(yes=True)
    assert ["stack", "import"] not in lab.pulumi_calls


def test_no_power_is_switched_in_the_middle_of_an_update(lab):
    lab.interrupt_creation("data-2")
    for command in ("restart", "stop"):
        assert "run okd-infra repair" in refusal(lab, COMMANDS[command])
    inspection.repair()
    assert not deployed().is_interrupted


def test_a_dry_run_changes_nothing_even_after_a_killed_update(lab, capsys):
    seen = Observation(True, False, True, True, {}, {}, [], {}, ClusterView(error="no answer"))
    lab.helper.answers["observe"] = seen
    lab.helper.run_once_up = lambda _: None
    lab.interrupt_creation("data-1")
    for name, command in (COMMANDS | {"repair": inspection.repair}).items():
        if name in ("restart", "stop"):  # they refuse after a killed update
            continue
        with lab.unchanged(), pytest.raises(DryRunEnded):
            command(dry_run=True)
        assert "This " in capsys.readouterr().out, name


def test_none_acts_on_a_lab_that_another_stack_has_adopted(lab):
    lab.give_to("heir")
    for command in ALL_COMMANDS.values():
        assert "belongs to the stack okd-infra/heir" in (said := refusal(lab, command))
        assert "pulumi login URL" in said and "adopt" not in said


def test_a_fresh_clone_is_told_to_log_in_and_never_to_adopt(lab, capsys):
    lab.state = {}
    said = [refusal(lab, command) for command in ALL_COMMANDS.values()]
    for command in (inspection.repair, inspection.status):
        command()
        said.append(capsys.readouterr().out)
    assert all("pulumi login URL" in text and "adopt" not in text for text in said), said


def test_none_runs_beside_another_operation(lab):
    with operation_lock.held(deployed().access, "restore"):
        for command in (*ALL_COMMANDS.values(), inspection.repair, maintenance.adopt):
            assert "is running: okd-infra restore" in refusal(lab, command)


def test_where_no_vm_can_be_read_the_helper_names_the_owner(lab):
    def other():
        return owner.other_owner(deployed())

    def helper_serves(stack):
        lab.helper.files["/var/lib/okd-infra/state.json"] = json.dumps({"owner": stack})

    lab.proxmox.token.revoke("VM.Audit")
    helper_serves("okd-infra/heir")
    assert "okd-infra/heir" in other()
    helper_serves("okd-infra/lab")
    for resource in lab.state["resources"]:  # as pulumi stack rename does
        resource |= {
            k: resource[k].replace(":lab:", ":home:") for k in {"urn", "parent"} & {*resource}
        }
    assert other() is None
    owner.record_adoption(deployed())
    assert other() is None
    lab.resource("cluster-check-hosts")["id"] = "of-a-stack-with-the-same-name"
    assert "okd-infra/home, which has adopted it" in other()


def test_the_destroy_of_a_former_stack_leaves_the_isos(lab, tmp_path):
    access = deployed().access
    volume = access.hypervisor.iso_volume(name := access.plan.iso_name("agent"))
    (file := tmp_path / name).write_bytes(b"")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    access.hypervisor.store_iso(name, file, empty, access.plan.node_vms)
    for former in ("99999999", ""):
        isos.remove(access, former)
    assert lab.proxmox.files() == [volume]
    isos.remove(access, engine.OWNER)
    assert lab.proxmox.files() == []


# replace


def test_replace_names_what_goes_and_deletes_only_that_vm(lab, user, capsys):
    lab.helper.answers["node-volumes"]["claims"] = {"data-1": ["shop/database"]}
    lab.edit({"workers.data.count": 1})
    user("n")
    refusal(lab, recovery.replace, "data-1")
    question = capsys.readouterr().out
    assert all(part in question for part in ("okd-data-1", "scsi1 (local-lvm:", "shop/database"))
    user("y")
    recovery.replace("data-1")
    assert destroyed(lab) == ["okd-data-1"]
    assert "drain" in lab.helper.changes
    left = {name: lab.resource(f"cluster-node-{name}-vm") for name in ("data-1", "data-2")}
    assert [name for name, vm in left.items() if vm] == ["data-2"]
    assert [update.settings["workers"]["data"]["count"] for update in lab.updates] == [2]


def test_replace_goes_on_where_the_pvcs_cannot_be_listed_and_says_so(lab, capsys):
    lab.helper.answers["node-volumes"] = UserError("the API does not answer")
    recovery.replace("data-1", yes=True)
    assert "cannot be listed: the API does not answer" in capsys.readouterr().out


def test_replace_spares_a_vm_that_is_locked_or_somebody_elses(lab):
    vm = lab.proxmox.vm("okd-data-1")
    vm.lock = "backup"
    assert "is locked" in refusal(lab, COMMANDS["replace"])
    vm.lock, vm.config = None, {"name": "foreign"}
    assert "not this stack's" in refusal(lab, COMMANDS["replace"])


def test_replace_stops_if_an_update_ran_while_it_asked(lab, user):
    user("y", meanwhile=lambda: lab.interrupt_creation("data-2"))
    with pytest.raises(UserError, match="has changed stack lab since"):
        recovery.replace("data-1")
    assert lab.proxmox.journal == []
    assert lab.state["pending_operations"]


def test_replace_repairs_after_a_killed_update_only_with_consent(lab, user):
    lab.interrupt_creation("data-2")
    user("n")
    refusal(lab, recovery.replace, "data-1")
    recovery.replace("data-1", yes=True)
    assert lab.resource("cluster-node-data-2-vm")
    assert not lab.state.get("pending_operations")


def test_reinstall_takes_the_right_name_as_consent_to_that_repair(lab, user):
    lab.interrupt_creation("data-2")
    user("n")
    refusal(lab, recovery.reinstall, confirm="another")
    assert lab.state["pending_operations"]
    recovery.reinstall(confirm="okd")
    assert not lab.state.get("pending_operations")


def test_replace_first_gives_the_state_a_new_endpoint_which_its_refresh_needs(lab, user, capsys):
    user("n")
    refusal(lab, recovery.replace, "data-1")
    assert "needs a repair" not in capsys.readouterr().out
    endpoint = lab.proxmox.endpoint.replace("127.0.0.1", "localhost")
    lab.edit({"proxmox.endpoint": endpoint})
    refusal(lab, recovery.replace, "data-1")
    assert "renew the login of cluster-proxmox" in capsys.readouterr().out
    recovery.replace("data-1", yes=True)
    assert lab.resource("cluster-proxmox")["inputs"]["endpoint"] == endpoint


# reinstall


def test_reinstall_names_the_pending_edits_and_deletes_only_the_nodes(lab, user, capsys):
    lab.edit({"workers.data.cores": 7, "sshPrivateKey": new_private_key()})
    user("another")
    assert "is named okd" in refusal(lab, recovery.reinstall)
    assert "is named okd" in refusal(lab, recovery.reinstall, confirm="another", yes=True)
    question = capsys.readouterr().out
    assert re.search(r"\n~ workers.data.cores: \d -> 7\n~ sshPrivateKey: changed\n", question)
    assert "- VM okd-data-1: id " in question
    user("OKD")
    recovery.reinstall()
    assert lab.proxmox.vm_names == ["okd-helper"]
    assert list(deployed().state.vms) == [str(deployed().access.plan.helpers[0].ip)]
    assert (deployed().state.reinstall_state.stage, lab.updates) == ("installing", [None])


@pytest.mark.parametrize(
    "edit",
    [{"helper.user": "keeper"}, {"cluster.name": "other"}, {"helper.ip": "192.168.7.240"}],
)
def test_reinstall_refuses_an_edit_that_would_delete_the_helper(lab, edit):
    lab.edit(edit)
    said = refusal(lab, COMMANDS["reinstall"])
    assert "would delete the helper" in said
    assert next(iter(edit)) in said


def test_reinstall_installs_no_edit_that_was_made_after_its_question(lab, user):
    user("okd", meanwhile=lambda: lab.edit({"workers.data.count": 3}))
    with pytest.raises(UserError, match="was edited after the question"):
        recovery.reinstall()
    assert lab.updates == []
    user("")
    assert "is named okd" in refusal(lab, recovery.reinstall)


# repair


def test_repair_asks_before_it_deletes_a_vm_that_a_destroy_has_missed(lab, user):
    lab.interrupt_creation("data-1")
    lab.state["resources"] = []
    user("n")
    refusal(lab, inspection.repair)
    inspection.repair(yes=True)
    assert destroyed(lab) == ["okd-data-1"]


def test_repair_takes_no_foreign_vm_for_the_one_that_was_being_made(lab):
    lab.interrupt_creation("data-1")
    lab.proxmox.vm("okd-data-1").config = {"name": "foreign"}
    inspection.repair()
    assert not lab.resource("cluster-node-data-1-vm")
    assert lab.proxmox.journal == []


def test_repair_gives_no_vm_to_the_hook_of_a_node_whose_id_another_node_has_taken(lab):
    lab.state["resources"].remove(lab.resource("cluster-node-data-1-vm"))
    lab.proxmox.vm("okd-data-1").config |= {"name": "okd-renamed-1", "smbios1": "uuid=another"}
    inspection.repair()
    assert not lab.resource("cluster-node-data-1-vm")


def test_repair_of_a_former_stack_forgets_the_vms_and_leaves_the_helper(lab, capsys):
    lab.give_to("heir")
    inspection.repair()
    assert deployed().state.vms == {}
    assert (lab.helper.changes, lab.proxmox.journal) == ([], [])
    assert "its helper was left alone" in capsys.readouterr().out


def test_repair_takes_back_a_helper_for_which_no_refresh_waits_even_if_that_is_off(lab):
    lab.state["resources"].remove(lab.resource("cluster-helper-vm"))
    lab.helper.is_up = False
    with pytest.raises(UserError, match="no SSH"):
        inspection.repair()
    assert lab.resource("cluster-helper-vm")["outputs"]["agent"]["waitForIp"]["disabled"]


def test_repair_gives_a_new_token_to_the_provider_and_refreshes_with_the_given_file(lab, tmp_path):
    lab.proxmox.token.secret = "5e1f0c3a-1111-4000-8000-0123456789ab"
    lab.token = lab.proxmox.token.text
    lab.edit({"sshPrivateKey": new_private_key()})
    assert "fails with 401" in repair.stale_token(deployed()).message
    inspection.repair(config_file=tmp_path / "Pulumi.lab.yaml")
    assert revealed(lab.resource("cluster-proxmox")["inputs"]["apiToken"]) == lab.token
    assert request_of(lab.resource("cluster-helper-guard"))["proxmox"]["token"] == lab.token
    drain = request_of(lab.resource("cluster-node-data-1-drain"))
    assert drain["private_key"] == engine.SECRETS["sshPrivateKey"]
    assert lab.pulumi_calls[-1][0::3] == ["refresh", "--config-file"]
    assert repair.stale_token(deployed()) is None


# Components without a Cluster.


def test_a_stack_without_a_cluster_component_owns_its_lab(lab, capsys):
    lab.resource("cluster")["type"] = "users:index:Own"
    check_hosts = lab.resource("cluster-check-hosts")
    check_hosts["urn"] = check_hosts["urn"].replace("cluster-check-hosts", "helper-identity")
    with pytest.raises(DryRunEnded):
        recovery.backup(dry_run=True)

    lab.give_to("heir")
    assert "belongs to the stack okd-infra/heir" in refusal(lab, recovery.backup)

    lab.proxmox.token.revoke("VM.Audit")
    lab.helper.files["/var/lib/okd-infra/state.json"] = json.dumps({"owner": "okd-infra/lab"})
    assert owner.other_owner(deployed()) is None
