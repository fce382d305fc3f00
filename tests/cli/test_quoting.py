"""No argument adds a word to the helper's command line, and no setting a line to ssh's config."""

import subprocess
from pathlib import PurePosixPath
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from okd_infra.cli import access
from okd_infra.cli.commands import command_line
from okd_infra.errors import ConfigError
from okd_infra.operations import oc as operation
from okd_infra.operations.oc_arguments import rewritten
from okd_infra.remote.access import Access
from tests.stacks import plan_of
from tests.testbed import tools

SYNTAX = [*" \t\n\r'\"`$\\;&|<>(){}*?~#%=,@:-.é", "$(echo x)", "--", "-s", "--help", "\n  Port 1"]
WORDS = st.lists(st.sampled_from([*SYNTAX, "x", "7"]), max_size=5).map("".join)
ACCESS = Access(plan_of(), "token", "key", {"192.168.7.10": "ssh-ed25519 AAAA"})
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@pytest.fixture(autouse=True, scope="module")
def ssh_client():
    tools.require("ssh")


def oc(*words):
    """The stack that is opened, and the arguments that the helper's shell gives oc."""
    deployment = SimpleNamespace(require_helper=lambda: ACCESS)
    with (
        patch.object(access, "open_deployment", return_value=deployment) as opened,
        patch.object(access, "_exit_cleanly_on_signals"),
        patch.object(access, "run_oc", return_value=0) as run_oc,
    ):
        CliRunner().invoke(command_line(), ["oc", *words], catch_exceptions=False)
    line = operation._command_line(rewritten(run_oc.call_args.args[1], PurePosixPath("/top")))
    script = f"printf '%s\\0' {line.partition(' && exec ')[2]}"
    printed = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout
    received = printed.decode().split("\0")[:-1]
    program = next(index for index, word in enumerate(received) if word.endswith("/oc"))
    return opened.call_args.args[0], received[program + 1 :]


@seeded
@given(arguments=st.lists(WORDS, max_size=4))
@example(arguments=["pod", "--", "sh", "-c", "echo $HOME; true"])
def test_oc_gets_exactly_the_arguments_that_were_typed(arguments):
    assert oc("exec", *arguments) == (None, ["exec", *arguments])


def test_our_options_come_before_ocs():
    assert oc("-s", "lab", "-n", "x", "get", "-s", "y") == ("lab", ["-n", "x", "get", "-s", "y"])
    assert oc("--context=x", "get") == (None, ["--context=x", "get"])


@pytest.mark.parametrize("option", ["-ojson", "-nkube-system", "-n=openshift-ingress"])
def test_a_leading_option_of_oc_is_not_taken_apart(option):
    assert oc(option, "get", "pods") == (None, [option, "get", "pods"])


def ssh_options(changes):
    """What ssh itself makes of the config, for each host. It connects to none."""
    options = {}
    with Access(plan_of(changes), "token", "key").shell() as shell:
        config = shell.argv()[2]
        for host in ("helper", "jump"):
            command = ["ssh", "-G", "-F", config, host]
            text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            lines = text.replace(config.removesuffix("config"), "").splitlines()
            options |= {f"{host} {key}": v for key, _, v in (x.partition(" ") for x in lines)}
    return options


@pytest.fixture(scope="module")
def usual():
    return ssh_options({"helper.user": "okd", "helper.jumpHost": "admin@router.lab.test:22"})


@settings(seeded, max_examples=200)
@given(text=WORDS, where=st.sampled_from(["user", "jump user", "jump host", "jump port"]))
def test_an_accepted_setting_changes_only_its_own_option(usual, text, where):
    parts = {"user": "okd", "jump user": "admin", "jump host": "router.lab.test", "jump port": "22"}
    parts[where] += text
    jump_host = "{jump user}@{jump host}:{jump port}".format_map(parts)
    try:
        options = ssh_options({"helper.user": parts["user"], "helper.jumpHost": jump_host})
    except ConfigError:
        return
    option = {"user": "helper user", "jump host": "jump hostname"}.get(where, where)
    assert options[option] in (parts[where].strip(), parts[where].removesuffix("."))
    assert options | {option: usual[option]} == usual
