"""okd-infra console, with the real Pulumi and a state that the program made against mocks."""

import json
import shlex

import pytest

from okd_infra import Cluster
from okd_infra.cli import console
from okd_infra.engine.internals import revealed
from okd_infra.render import records
from tests.cli.test_deployed import Stack
from tests.components import engine
from tests.stacks import example_plan, settings
from tests.testbed import tools

LOGINS = {
    "finish": {"admins": ["ada"], "removeKubeadmin": True},
    "login": {
        "ldap": {"url": "ldaps://ipa.lab.test/dc=lab?uid"},
        "oidc": {"issuer": "https://sso.lab.test", "clientId": "okd"},
    },
    "adminPasswords": {"ada": "adas-own-password"},
    "oidcClientSecret": "the-client-secret",
}


@pytest.fixture
def stack(tmp_path):
    tools.require("pulumi")
    stack = Stack(tmp_path)
    stack.edit("")
    return stack


def test_the_password_is_shown_only_by_the_command_that_is_printed(stack):
    stack.hold(update := engine.up(program=lambda: Cluster("cluster").export(details=True)))
    password = revealed(update.sent_outputs["kubeadminPassword"])

    text = stack.say("console", "-s", "lab").stdout
    found = json.loads(stack.say("console", "-s", "lab", "--json").stdout)
    assert password not in text + str(found)
    assert f"Console: {update.outputs['consoleUrl']}\n" in text
    assert (found["consoleUrl"], found["hostsFile"]) == (
        update.outputs["consoleUrl"],
        update.outputs["hostsFile"],
    )
    assert all(line in text for line in found["hostsFile"].splitlines())
    assert "okd-infra tunnel --stack lab" in text

    [login] = found["logins"]
    assert login["passwordCommand"] in text
    shown = stack.say(*shlex.split(login["passwordCommand"])[1:])
    assert f"user kubeadmin, password {password}\n" in shown.stdout


def test_configured_logins_take_the_place_of_a_removed_kubeadmin(stack):
    stack.hold(engine.succeeded(engine.attempt(settings() | LOGINS)))
    text = stack.say("console", "--show-password").stdout
    assert text.partition("Log in:\n")[2].splitlines() == [
        "  okd-infra-admins: user ada, password in the secret adminPasswords",
        "  okd-infra-ldap: your LDAP account",
        "  okd-infra-oidc: your account at https://sso.lab.test",
    ]


def test_a_stack_with_no_cluster_is_told_what_to_run(stack):
    refused = stack.say("console")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "run: pulumi up" in refused.stderr


def test_behind_nat_it_has_the_commands_for_the_host():
    plan = example_plan("libvirt")
    assert records.from_behind_nat(plan) in console._how_to_reach(plan, "")
