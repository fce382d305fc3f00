"""What an acceptance run says, refuses and leaves behind, however it ends."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from okd_infra.acceptance import run, scenario, terminal
from okd_infra.cli.offline import plan_as_text
from okd_infra.config.keys import new_private_key
from okd_infra.config.models import SECRET_KEYS
from okd_infra.engine import state_file
from okd_infra.errors import UserError
from okd_infra.operations.consent import Consent, DryRunEnded
from tests.acceptance.world import TOKEN, World
from tests.stacks import plan_of, settings
from tests.testbed.stack_file import StackFile

STACK_FILE = Path("Pulumi.lab.yaml")
SSH_KEY, TLS_KEY, LOGIN = new_private_key(), new_private_key(), b"robot:registry-password"
# By key: the value, and the part of it that must never be seen.
SECRETS = {
    "proxmoxToken": ("okd@pve!infra=token-of-proxmox", "token-of-proxmox"),
    "storageToken": ("csi@pve!csi=token-of-the-driver", "token-of-the-driver"),
    "sshPrivateKey": (SSH_KEY, SSH_KEY.splitlines()[3]),
    "tlsKey": (TLS_KEY, TLS_KEY.splitlines()[3]),
    "tlsCertificate": ("the certificate", "the certificate"),
    "pullSecret": (
        json.dumps({"auths": {"quay.io": {"auth": base64.b64encode(LOGIN).decode()}}}),
        base64.b64encode(LOGIN).decode(),
    ),
    "adminPasswords": ({"ada": "ada's | long  password"}, "long"),
    "acmeCredentials": ("CF_DNS_API_TOKEN=token-of-the-dns", "token-of-the-dns"),
    "gitopsCredentials": ("argo:token-of-git", "token-of-git"),
    "ldapBindPassword": ("password-of-ldap", "password-of-ldap"),
    "oidcClientSecret": ("secret-of-oidc", "secret-of-oidc"),
    "alertsWebhook": ("https://hooks.test/path-of-the-hook", "path-of-the-hook"),
    "addonSecrets": ({"db": "password-of-the-db"}, "password-of-the-db"),
}


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A project whose stack is empty. Pulumi, Proxmox and every command are played."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "words-of-the-passphrase")
    Path("Pulumi.yaml").write_text("name: okd-infra\nruntime: python\n")
    StackFile(settings({"protect": True})).write(STACK_FILE)
    world = World(plan_of())

    def pulumi(argv, **_):
        words, printed = argv[2:-2], "v3.280.0"
        if words[:2] == ["stack", "export"]:
            resources = [{"type": "", "urn": "urn:pulumi:lab::a::b::c"}] if world.names else []
            printed = json.dumps({"deployment": {"resources": resources}})
        elif words[:2] == ["config", "set"]:
            stack = StackFile(file := Path(words[-1]))
            stack.set(words[3].removeprefix("okd-infra:"), yaml.safe_load(words[4]))
            stack.write(file)
        elif words[:1] == ["config"]:
            file = words[3] if "--config-file" in words else STACK_FILE
            values = StackFile(file).settings | {key: pair[0] for key, pair in SECRETS.items()}
            texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
            printed = json.dumps({f"okd-infra:{k}": {"value": v} for k, v in texts.items()})
        return subprocess.CompletedProcess(argv, 0, printed, "")

    def terminal_for(stack, config_file):
        terminal.Terminal.__init__(world, stack, config_file)
        return world

    for module in (state_file, run):
        monkeypatch.setattr(module, "subprocess", SimpleNamespace(run=pulumi))
    monkeypatch.setattr(state_file, "shutil", SimpleNamespace(which=str))
    monkeypatch.setattr(run.pulumi_up, "previewed_steps", lambda _: [])
    monkeypatch.setattr(scenario, "refuse_other_program", lambda *_: None)
    monkeypatch.setattr(
        scenario, "_new_worker", mock.Mock(side_effect=scenario._CannotGrow("full"))
    )
    monkeypatch.setattr(run, "Datacenter", lambda *_: world)
    monkeypatch.setattr(run, "Terminal", terminal_for)
    before = STACK_FILE.read_bytes()
    yield world
    assert STACK_FILE.read_bytes() == before


def accept(consent=None, out=None):
    return run.run("lab", None, out, consent or Consent(is_given=True), plan_as_text)


def left():
    return sorted(path.suffix for path in Path().glob("okd-acceptance-*"))


def report():
    [file] = Path().glob("okd-acceptance-*.md")
    return file.read_text()


def test_a_dry_run_says_all_and_leaves_nothing(world, capsys):
    with pytest.raises(DryRunEnded):
        accept(Consent(is_dry_run=True))
    said = capsys.readouterr().out
    for part in ("192.168.7.21", "is skipped: full", "protect: false", "finish.nfs: true"):
        assert part in said
    assert (world.commands, left()) == ([], [])


def test_a_stack_with_resources_is_refused_also_if_it_gets_them_during_the_question(world):
    for _ in ("during", "before"):
        with pytest.raises(UserError, match="stack lab has resources"):
            accept(Consent(is_given=True, on_granted=lambda: world.names.add("okd-helper")))
    assert (world.commands, left()) == ([], [])


def test_an_existing_file_is_not_overwritten(world):
    with pytest.raises(UserError, match="exists"):
        accept(out=STACK_FILE)


def test_a_report_that_cannot_be_written_stops_the_run_before_it_makes_anything(world):
    with pytest.raises(UserError, match="cannot be written"):
        accept(out=Path("absent/report.md"))
    assert (world.commands, left()) == ([], [])


def test_a_run_that_passes_leaves_only_its_report(world):
    assert accept()
    assert left() == [".md"]
    for part in ("passed in 0:00:0", "without grow", "v3.280.0", "9.2.11", "4.21.0-okd-scos.11"):
        assert part in report()
    assert "| install | passed | 0:00:0" in report()


def test_a_failure_destroys_nothing_and_says_how_to(world, capsys):
    world.faults.add("the Node stays")
    assert not accept()
    assert left() == [".md", ".yaml"]
    assert not any("destroy" in command for command in world.commands)
    assert "FAILED at replace" in report() and "| destroy | not run |" in report()
    for text in (report(), capsys.readouterr().out):
        for command in ("okd-infra gather", "pulumi state unprotect", "pulumi destroy --stack lab"):
            assert command in text


def test_an_answer_that_the_run_cannot_read_is_in_the_report(world, monkeypatch):
    monkeypatch.setattr(world, "_oc", lambda *_: "no JSON")
    assert not accept()
    assert "FAILED at pvc" in report() and "JSONDecodeError" in report()


def test_a_failure_before_anything_exists_needs_no_clean_up(world):
    world.faults.add("okd-infra doctor")
    assert not accept()
    assert left() == [".md"] and "pulumi destroy" not in report()


def test_ctrl_c_leaves_a_report_too(world):
    world.faults.add("Ctrl-C in okd-infra status --check")
    with pytest.raises(KeyboardInterrupt):
        accept()
    assert "unfinished at install" in report() and "pulumi destroy" in report()


def test_the_report_holds_no_secret_even_if_every_command_prints_them_all(world, monkeypatch):
    assert SECRETS.keys() == set(SECRET_KEYS)
    monkeypatch.setattr("secrets.token_hex", lambda _: "made-by-the-run")
    others = ["made-by-the-run", TOKEN, os.environ["PULUMI_CONFIG_PASSPHRASE"]]
    world.noise = " ".join([*(str(value) for value, _ in SECRETS.values()), *others])
    world.faults.add("pulumi destroy")
    assert not accept()
    hidden = [*(part for _, part in SECRETS.values()), *others]
    assert [part for part in hidden if part in report()] == []
    assert "okd@pve!infra=[secret]" in report()


@pytest.fixture
def python(monkeypatch):
    monkeypatch.setitem(terminal._PROGRAMS, "python", [sys.executable, "-uSc"])
    return terminal.Terminal("lab", STACK_FILE)


def test_what_is_read_and_what_is_typed_stay_out_of_the_transcript(python):
    script = "import sys; print(input()); sys.stderr.write('@ updating....\\na warning')"
    assert python.read(["python", script], stdin="the secret") == "the secret\n"
    assert python.transcript[1:] == ["a warning"]
    with pytest.raises(terminal.Failed, match="exited with 3"):
        python.run(["python", "import sys; input(); sys.exit(3)"], stdin="the secret")
    assert "the secret" not in str(python.transcript)


def test_after_ctrl_c_the_command_has_time_to_stop(python):
    interrupt = f"os.kill(os.getppid(), {signal.SIGINT.value})"
    script = f"import os, time; time.sleep(0.2); {interrupt}; time.sleep(0.5); print('saved')"
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        python.run(["python", script])
    signal.signal(signal.SIGINT, earlier)
    assert python.transcript[-1] == "saved"
