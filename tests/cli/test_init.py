import json
import os
import pty
import re
import subprocess
import sys
from multiprocessing import connection

import pytest
import yaml

from okd_infra.config.stackfile import Document, from_pulumi, read_stack_file
from okd_infra.plan.load import load
from tests.cli.terminal import COMMAND, environment, okd_infra, run
from tests.stacks import settings
from tests.testbed import proxmox as stand_in
from tests.testbed import tools

PASSPHRASE = {"PULUMI_CONFIG_PASSPHRASE": "open sesame"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tools.require("pulumi")
    stack = settings("proxmox.hosts: [pve1, pve2]")
    with stand_in.Proxmox(stack, tmp_path_factory.mktemp("proxmox")) as server:
        server.hosts["pve1"].bridges["vmbr0"].address = "192.168.7.2/24"
        yield server


@pytest.fixture
def init(server, tmp_path):
    def call(*arguments, **changes):
        variables = {
            "PROXMOX_VE_API_TOKEN": server.token.text,
            "SSL_CERT_FILE": str(server.ca_file),
        }
        variables = {k: v for k, v in (variables | PASSPHRASE | changes).items() if v}
        return okd_infra(tmp_path, "init", "--endpoint", server.endpoint, *arguments, **variables)

    return call


def files(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def as_pulumi_reads_it(folder):
    shown = run(["pulumi", "config", "--json", "--show-secrets"], folder, **PASSPHRASE).stdout
    values = from_pulumi({key: entry["value"] for key, entry in json.loads(shown).items()})
    return load(Document("pulumi", values), live=True)


def wrap_pulumi(folder, script):
    """A PATH whose pulumi runs these shell lines first."""
    wrapper = folder / ".bin/pulumi"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {tools.find("pulumi")} "$@"\n')
    wrapper.chmod(0o755)
    return f"{wrapper.parent}:{tools.SEARCH_PATH}"


def test_an_empty_folder_becomes_a_project(server, init, tmp_path):
    result = init("--shape", "standard", PATH=wrap_pulumi(tmp_path, 'echo "$@" >> .calls'))
    assert result.stdout.endswith("  pulumi up\n"), result.stderr
    assert files(tmp_path) == [
        "Pulumi.lab.yaml",
        "Pulumi.yaml",
        "__main__.py",
        "requirements.txt",
        "vendor",
    ]
    assert (tmp_path / "__main__.py").read_text() == (tools.CHECKOUT / "__main__.py").read_text()
    runtime = yaml.safe_load((tmp_path / "Pulumi.yaml").read_text())["runtime"]
    assert runtime == {"name": "python", "options": {"virtualenv": ".venv"}}
    assert (tmp_path / ".venv").samefile(sys.prefix)
    assert (tmp_path / ".gitignore").read_text() == "/.venv\n/__pycache__\n"
    assert (tmp_path / (tmp_path / "requirements.txt").read_text().strip()).is_file()
    for name in files(tmp_path)[:-1]:
        assert not re.search(r"\s/|file:", (tmp_path / name).read_text()), name

    stack = as_pulumi_reads_it(tmp_path)
    assert stack.secrets.proxmox_token == server.token.text
    assert (str(stack.plan.cidr), len(stack.plan.workers)) == ("192.168.7.0/24", 3)
    assert stack.plan.settings.proxmox.hosts == ("pve1", "pve2")
    assert okd_infra(tmp_path, "check").stdout == "Pulumi.lab.yaml: no problems\n"

    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    for secret in (server.token.secret, "PRIVATE KEY", "open sesame"):
        assert secret.encode() not in written + result.stdout.encode()


def test_a_newcomer_answers_questions(server, tmp_path):
    dialogue = [
        ("Address of Proxmox", f"{server.endpoint}#v1:0"),
        ("API token", server.token.text),
        ("without verifying", "y"),
        ("Hosts [pve1,pve2]", "pve3"),
        ("use one of: pve1, pve2", "pve2"),
        ("Storage for disks [local-lvm]", ""),
        ("Storage for images [local]", ""),
        ("Bridge [vmbr0]", ""),
        ("VLAN tag on vmbr0 [none]", "4095"),
        ("from 1 to 4094", "40"),
        ("Shape", "single"),
        ("Cluster name", "Home"),
        ("Base domain", "lab.test."),
        ("Release", ""),
        ("Network on VLAN 40 of vmbr0", "10.1.0.0/22"),
        ("gateway [10.1.0.1]", ""),
        ("answer DHCP on that network: yes, no [yes]", "maybe"),
        ("use one of: yes, no", ""),
        ("DHCP pool [10.1.0.10-10.1.0.39]", "10.1.0.50-51"),
        ("such as 10.1.0.50-10.1.0.52", "10.1.0.50-52"),
        ("Storage for PVCs", "nas:/tank/okd"),
        ("Certificates", "private"),
        ("Passphrase", "open sesame"),
        ("Repeat", "open sesame"),
        ("pulumi up", ""),
    ]
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    process = subprocess.Popen(
        [*COMMAND, "init"],
        cwd=tmp_path,
        env=environment(tmp_path),
        start_new_session=True,
        **streams,
    )
    screen = ""
    try:
        for question, answer in dialogue:
            start = len(screen)
            while question not in screen[start:] or not screen.endswith((": ", "pulumi up\r\n")):
                assert connection.wait([terminal], 60), screen
                screen += os.read(terminal, 4096).decode()
            os.write(terminal, f"{answer}\n".encode())
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(terminal)
        os.close(other_end)
    assert server.token.secret not in screen
    plan = as_pulumi_reads_it(tmp_path).plan
    assert (plan.zone, plan.is_agent, len(plan.nodes)) == ("home.lab.test", True, 1)
    assert (plan.settings.cluster.boot, plan.settings.network.addressing) == ("iso", "static")
    assert (plan.settings.proxmox.insecure, plan.settings.proxmox.vlan) == (True, 40)
    assert plan.settings.storage["standard"].nfs == "nas:/tank/okd"
    assert plan.settings.certificates.mode == "private"
    assert [str(machine.ip) for machine in plan.machines] == ["10.1.0.50", "10.1.0.52"]
    assert "not checked which releases exist" in screen


@pytest.mark.parametrize("failure", ["echo disk full >&2; exit 1", "kill -INT $PPID; exit 1"])
def test_a_failure_half_way_blocks_no_second_try(init, tmp_path, failure):
    (tmp_path / "requirements.txt").write_text("mine\n")
    path = wrap_pulumi(tmp_path, f'case "$*" in *sshPrivateKey) {failure};; esac')
    failed = init(PATH=path)
    assert failed.returncode in (2, 130)
    assert "Traceback" not in failed.stderr
    assert files(tmp_path) == ["requirements.txt"]
    assert not (tmp_path / ".venv").is_symlink()
    assert init().returncode == 0
    assert (tmp_path / "requirements.txt").read_text() == "mine\n"


def test_no_stack_is_overwritten_and_another_can_join(init, tmp_path):
    init().check_returncode()
    file = tmp_path / "Pulumi.lab.yaml"
    before = file.read_bytes()
    assert re.search(r"never overwrites.*\n.*pulumi login URL", init().stderr)
    assert file.read_bytes() == before
    file.unlink()
    assert "already has a stack named lab" in init().stderr
    (tmp_path / "pull").write_text('{"auths": {"a": {"auth": "YTpi"}}}\r\n')
    init("-s", "two", "--release", "4.20.2", "--pull-secret", "pull").check_returncode()
    assert not file.exists()
    assert "pullSecret" in read_stack_file(tmp_path / "Pulumi.two.yaml").values


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (
            ["--bridge", "vmbr9"],
            {},
            "--bridge: vmbr9 is not a choice\n  use one of: vmbr0",
        ),
        (["--vlan", "40"], {}, "--network has no default"),
        (["--hosts", "pve2"], {}, "--network has no default"),
        (["--network", "10.129.0.0/24"], {}, "10.128.0.0/14 overlaps network.cidr"),
        (["--stack", "../x"], {}, "is not a stack name"),
        (["--token-file", "a@pve!b=hunter2"], {}, "--token-file: cannot be read"),
        ([], {"SSL_CERT_FILE": None}, "pve-root-ca.pem, or add --insecure"),
        ([], {"PULUMI_CONFIG_PASSPHRASE": None}, "set PULUMI_CONFIG_PASSPHRASE"),
    ],
)
def test_bad_input_writes_nothing(init, tmp_path, arguments, variables, message):
    result = init(*arguments, **variables)
    assert (result.returncode, files(tmp_path)) == (2, [])
    assert message in result.stderr
    assert "hunter2" not in result.stderr


def test_the_stack_file_goes_where_the_project_keeps_them(init, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: mine\nruntime: python\nstackConfigDir: stacks\n")
    init().check_returncode()
    assert files(tmp_path / "stacks") == ["Pulumi.lab.yaml"]
    assert as_pulumi_reads_it(tmp_path).plan.settings.cluster.name == "okd"
