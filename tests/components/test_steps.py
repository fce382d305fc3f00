"""The command resources: their order, their secrets, and what makes them run again."""

import json
import sys

import pytest

from tests.components import engine
from tests.components.engine import IDENTITY, IMAGE, LOCAL, REMOTE, SECRETS, VM, up
from tests.testbed.tools import CHECKOUT

PHASES = {
    "cluster-check-hosts",
    "cluster-helper-check",
    "cluster-helper-configure",
    "cluster-prepare",
    "cluster-converge",
}
PASSWORDS = {
    "cluster.proxy": {"https": "http://me:proxy-password@proxy.lab.test:3128"},
    "finish": {"admins": ["ada"], "removeKubeadmin": True, "snapshot": True},
    "adminPasswords": {"ada": "admin-password"},
    "helper.jumpHost": "admin@router.lab.test:2222",
    "helper.imageCache": True,
}


def assert_keeps_secrets(update):
    shown = engine.plain_text(update.sent_outputs)
    shown += "".join(engine.plain_text(resource.sent) for resource in update.resources.values())
    commands = "".join(
        json.dumps({key: command.inputs.get(key) for key in ("create", "delete", "interpreter")})
        for command in update.of(LOCAL, REMOTE)
    )
    for secret in (
        SECRETS["proxmoxToken"].partition("=")[2],
        SECRETS["sshPrivateKey"].splitlines()[3],
        "PRIVATE KEY",
        engine.REGISTRY_LOGIN,
        "the-admin-kubeconfig",
        IDENTITY["kubeadmin_password"],
        "proxy-password",
        "admin-password",
    ):
        assert secret not in shown + commands + "".join(update.warnings)


def test_requests_and_results_are_secrets(first_up, name):
    update = first_up(name)
    assert_keeps_secrets(update)
    for command in (
        each
        for each in update.of(LOCAL, REMOTE)
        if "interpreter" in each.inputs or each.type == REMOTE
    ):
        assert engine.is_secret(command.sent["stdin"])
        assert {"stdout", "stderr"} <= set(command.options.additionalSecretOutputs)
        assert command.inputs["logging"] == "stderr"
        assert "environment" not in command.inputs


def test_passwords_and_a_restored_identity_are_secrets_and_cause_no_change():
    first = up(PASSWORDS)
    assert "proxy-password" in first["cluster-prepare"].inputs["stdin"]
    assert_keeps_secrets(first)
    assert_keeps_secrets(up(PASSWORDS, after=first, replace=["cluster-helper-vm"]))
    assert not up(PASSWORDS, after=first).changed_since(first)


def test_no_command_can_undo_its_own_replacement(first_up, name):
    for command in first_up(name).of(LOCAL, REMOTE):
        if {"create", "triggers", "delete"} <= command.inputs.keys():
            assert command.options.deleteBeforeReplace


def test_a_dead_helper_blocks_no_destroy(first_up, name):
    assert not any("delete" in command.inputs for command in first_up(name).of(REMOTE))


def test_every_connection_is_pinned_to_its_helpers_key(first_up):
    commands = first_up("compact-ha").of(REMOTE)
    connections = [command.inputs["connection"] for command in commands]
    assert {connection["host"] for connection in connections} == {"192.168.1.188", "192.168.1.189"}
    for connection in connections:
        assert connection["hostKey"] == f"ssh-ed25519 key-of-{connection['host']}"
        assert "proxy" not in connection


def test_first_contact_is_made_once_for_each_vm(first_up):
    contact = first_up("minimal")["cluster-helper-contact"]
    assert "cluster-helper-vm-uuid-1" in contact.inputs["triggers"]
    assert {"stdin", "interpreter"} <= set(contact.options.ignoreChanges)


def test_every_connection_goes_through_the_jump_host():
    for command in up("helper.jumpHost: 'admin@router.lab.test:2222'").of(REMOTE):
        proxy = command.inputs["connection"]["proxy"]
        assert (proxy["user"], proxy["host"], proxy["port"]) == ("admin", "router.lab.test", 2222)
        assert proxy["privateKey"] == SECRETS["sshPrivateKey"]


def test_hosts_are_checked_before_anything_is_made_on_them(first_up, name):
    update = first_up(name)
    for resource in update.of(VM, IMAGE):
        assert "cluster-check-hosts" in update.before(resource.name)


def test_nodes_start_between_the_phases(first_up, name):
    update = first_up(name)
    served = {step for step in update.resources if step.endswith(("-configure", "-prepare"))}
    assert len(served) >= 2
    for node in (vm.name for vm in update.of(VM) if "-node-" in vm.name):
        assert served <= update.before(node)
        assert node in update.before("cluster-converge")


def test_a_destroy_begins_with_the_phase_that_protect_is_on(first_up, name):
    update = first_up(name)
    others = {command.name for command in update.of(LOCAL, REMOTE)} - {"cluster-converge"}
    assert others <= update.before("cluster-converge")


@pytest.mark.parametrize(
    ("example", "earlier", "later"),
    [
        ("standard", "helper-contact", "helper-check"),
        ("standard", "helper-check", "helper-configure"),
        ("standard", "helper-configure", "helper-files"),  # the state has only applied files
        ("compact-ha", "helper-configure", "helper-2-configure"),  # one of them always serves
        ("single-node", "remove-isos-on-destroy", "prepare"),
    ],
)
def test_order(first_up, example, earlier, later):
    assert f"cluster-{earlier}" in first_up(example).before(f"cluster-{later}")


def test_converge_knows_of_the_second_helper_and_its_vm_is_guarded(first_up):
    update = first_up("compact-ha")
    session = update["cluster-converge"].request["session"]
    assert session["standby_instance"] == update["cluster-helper-2-check"].request["instance"]
    assert session["absent"] == []
    assert update["cluster-helper-2-guard-backups"].request["login"]["name"] == "helper-2"


def test_a_new_helper_runs_every_phase_again_and_touches_no_node(first_up):
    first = first_up("compact-ha")
    values, helpers = engine.example("compact-ha"), ["cluster-helper-vm", "cluster-helper-2-vm"]
    second = engine.succeeded(engine.attempt(values, after=first, replace=helpers))
    changed = second.changed_since(first)
    assert {"cluster-prepare", "cluster-converge"} <= changed
    assert {command.name for command in second.of(REMOTE)} <= changed
    assert {"cluster-helper-contact", "cluster-helper-2-contact"} <= changed
    assert not changed & {vm.name for vm in second.of(VM)}
    assert first["cluster-helper-configure"].request["credentials"]["identity"] is None
    assert second["cluster-helper-configure"].request["credentials"]["identity"] == IDENTITY
    third = engine.succeeded(engine.attempt(values, after=second))
    assert not third.changed_since(second)


@pytest.mark.parametrize("edit", ["helper.timezone: Europe/Oslo", "finish.registry: emptyDir"])
def test_an_edit_runs_the_phases_and_changes_no_hook(edit):
    first = up()
    assert up(edit, after=first).changed_since(first) == PHASES


def test_the_files_that_a_preview_shows_are_those_that_are_applied_and_no_secret(first_up):
    update = first_up("standard")
    shown, applied = update["cluster-helper-files"].sent, update.files()
    lines = [line.split(" | ", 1) for line in shown["lines"].splitlines()]
    for path in "/etc/haproxy/haproxy.cfg", "/etc/dnsmasq.conf", "/etc/okd-infra/hosts":
        of_file = [line for name, line in lines if path.endswith(f"/{name}")]
        assert of_file == applied[path].splitlines()


def test_no_input_holds_a_path_of_the_workstation(first_up, name):
    for resource in first_up(name).resources.values():
        assert sys.prefix not in json.dumps(resource.inputs)
        assert str(CHECKOUT) not in json.dumps(resource.inputs)


def test_no_resource_has_a_stack_trace_that_pulumi_would_print_after_its_error(first_up):
    resources = first_up("standard").resources.values()
    assert [each.name for each in resources if each.options.stackTrace.frames] == []


def test_an_unfinished_install_is_checked_again_by_each_update():
    assert up().changed_since(up()) == PHASES
