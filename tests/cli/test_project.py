"""The command and the program with the real Pulumi, in a project that has another name."""

import json
import re
import socket
import sys

import pytest

from okd_infra.config.project import Project
from okd_infra.config.stackfile import Document, from_pulumi, read_stack_file
from okd_infra.errors import set_command
from okd_infra.plan.load import load
from okd_infra.preflight import engine
from tests.cli.terminal import okd_infra, run
from tests.config.test_keys import private
from tests.config.test_stackfile import MINIMAL
from tests.stacks import problems_of
from tests.testbed import tools

PROJECT = f"""\
name: mine
runtime: {{name: python, options: {{virtualenv: {sys.prefix}}}}}
main: program
stackConfigDir: stacks
"""
DEFAULTS = """\
config:
  okd-infra:protect: true
  okd-infra:network:
    value: {cidr: 10.0.0.0/24, mtu: 9000}
  okd-infra:workers:
    value:
      compute: {count: 2}
"""
# What Cluster does first, without the providers.
PROGRAM = """\
import pulumi
from okd_infra.components import site
from okd_infra.plan.load import load

site._warn_of_old_engine()
site._warn_of_old_engine()
pulumi.export("workers", len(load(site.stack_document(None)).plan.workers))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    (tmp_path / "program").mkdir()
    (tmp_path / "program/__main__.py").write_text(PROGRAM)
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks/Pulumi.lab.yaml").write_text(MINIMAL)
    return tmp_path


@pytest.fixture
def shell(folder):
    def shell(line, status=0):
        variables = {"PULUMI_BACKEND_URL": folder.as_uri(), "PULUMI_CONFIG_PASSPHRASE": "test"}
        done = run(["sh", "-c", line], folder, **variables)
        assert bool(done.returncode) == bool(status), done.stdout + done.stderr
        return done.stdout

    tools.require("pulumi")
    shell("pulumi stack init lab")
    return shell


def append(file, text):
    file.write_text(file.read_text() + text)


def offline(folder):
    project = Project.nearest(folder)
    return read_stack_file(project.stack_file("lab"), project)


def test_the_projects_settings_count_as_they_do_for_pulumi(folder, shell):
    append(folder / "Pulumi.yaml", DEFAULTS)
    config = json.loads(shell("pulumi config --json"))
    theirs = from_pulumi({key: entry["value"] for key, entry in config.items()})
    settings = load(offline(folder)).plan.settings
    assert settings == load(Document("pulumi", theirs)).plan.settings
    assert (settings.protect, settings.network.mtu) == (True, 1500)
    assert "compute-2" in okd_infra(folder / "program", "plan").stdout


@pytest.mark.parametrize(
    ("defaults", "said"),
    [
        (DEFAULTS.replace("count", "cuont"), "cuont: unknown setting (Pulumi.yaml, line 11)"),
        (DEFAULTS.replace("    value:\n", ""), "is a section, which Pulumi refuses here (line 9)"),
        ("okd-infra:protect: true\n", "so Pulumi ignores it (Pulumi.yaml, line 5)"),
        ("config:\n  protect: true\n", "so okd-infra never sees it (Pulumi.yaml, line 6)"),
    ],
)
def test_a_mistake_in_the_project_has_its_line_there(folder, defaults, said):
    append(folder / "Pulumi.yaml", defaults)
    assert said in okd_infra(folder, "check").stderr


def test_what_an_environment_may_give_is_said(folder):
    file = folder / "stacks/Pulumi.lab.yaml"
    file.write_text(f"environment: [lab/shared]\n{MINIMAL}")
    [warning] = load(offline(folder)).warnings
    assert (warning.key, warning.line) == ("environment", 1)
    file.write_text("environment: [lab/shared]\n")
    assert "the environment cannot be read offline" in problems_of(offline(folder))[0].message


def test_an_inline_environment_is_merged_below_the_stack(folder):
    inline = "{okd-infra:network: {cidr: 10.0.0.0/24, mtu: 1400}}"
    file = folder / "stacks/Pulumi.lab.yaml"
    append(file, f"environment:\n  values:\n    pulumiConfig: {inline}\n")
    stack = load(offline(folder))
    network = stack.plan.settings.network
    assert (str(network.cidr), network.mtu, stack.warnings) == ("192.168.7.0/24", 1400, ())
    file.write_text(file.read_text().replace("1400", '"${mtu}"'))
    assert [warning.key for warning in load(offline(folder)).warnings] == ["environment"]


@pytest.mark.parametrize("place", ["program", "stacks"])
def test_manifests_are_beside_the_program_or_the_stack_file(folder, place):
    (folder / place / "extra").mkdir()
    assert offline(folder).path("extra").resolve() == folder / place / "extra"


def test_printed_commands_work_as_typed(folder, shell):
    file = folder / "stacks/Pulumi.lab.yaml"
    proxy = "proxy: {http: 'http://me:hunter2hunter2@proxy.test'}"
    file.write_text(file.read_text().replace("name: okd,", f"name: okd, {proxy},"))
    append(file, "  okd-infra:adminPasswords: {ada.l@lab.test: hunter2hunter2}\n")
    shell("pulumi stack init other")
    said = okd_infra(folder, "check", "--stack", "lab").stdout
    assert "2 warnings" in said and "hunter2" not in said
    for command in re.findall("run: (.*)", said):
        shell(f"echo http://me:hunter2@proxy.test | {command}")
    assert "hunter2" not in file.read_text()
    assert "no problems" in okd_infra(folder, "check", "--stack", "lab").stdout
    shell(f"pulumi stack select lab && {set_command('bootstrap')} false")
    assert not load(offline(folder)).plan.settings.bootstrap


def is_old(shell):
    return tuple(map(int, re.findall(r"\d+", shell("pulumi version"))[:2])) < (3, 131)


def test_doctor_reads_the_projects_settings_and_warns_of_an_old_engine(folder, shell):
    file = folder / "stacks/Pulumi.lab.yaml"
    secrets = {"proxmoxToken": "a@pve!infra=c", "sshPrivateKey": private("ed25519")}
    file.write_text(re.sub(".*okd-infra:proxmox:.*\n", "", file.read_text()))
    append(file, "".join(f"  okd-infra:{k}: {json.dumps(v)}\n" for k, v in secrets.items()))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{closed.getsockname()[1]}"
        section = json.dumps({"okd-infra:proxmox": {"value": {"endpoint": endpoint}}})
        append(folder / "Pulumi.yaml", f"config: {section}\n")
        said = shell(f"{sys.executable} -m okd_infra doctor", status=2)
    assert f"https://{endpoint}/ does not answer" in said
    assert said.count("upgrade to 3.131 or later") == is_old(shell)


def test_an_update_warns_of_an_old_engine_once_and_refuses_an_outdented_setting(folder, shell):
    file = folder / "stacks/Pulumi.lab.yaml"
    append(file, "  okd-infra:workers:\n    compute: {count: 2}\n")
    said = shell("pulumi up --yes")
    assert "workers: 2" in said
    # Without a terminal, Pulumi also streams each message before it sums them up.
    summaries = "".join(re.findall("Diagnostics:.*?Resources:", said, re.S))
    assert summaries.count("upgrade to 3.131 or later") == is_old(shell)
    file.write_text(file.read_text().replace("  okd-infra:workers", "okd-infra:workers"))
    line = file.read_text().splitlines().index("okd-infra:workers:") + 1
    said = shell("pulumi preview", status=1)
    assert f"okd-infra:workers: is outside config:, so Pulumi ignores it (line {line})" in said


@pytest.mark.parametrize(
    ("printed", "warns"),
    [("v3.130.0", True), ("3.99.1", True), ("v3.131.0", False), ("v4.0.0-a", False), ("", False)],
)
def test_which_engines_are_old(tmp_path, monkeypatch, printed, warns):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert engine.outdated() is None
    (tmp_path / "pulumi").write_text(f"#!/bin/sh\necho {printed}\n")
    (tmp_path / "pulumi").chmod(0o755)
    assert bool(engine.outdated()) == warns
