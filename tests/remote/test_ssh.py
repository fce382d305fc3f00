"""What the user sees of a command that fails, and which program the helper runs."""

import sys

import pytest

from okd_infra.errors import UserError
from okd_infra.onhelper import paths, protocol
from okd_infra.remote import archive, ssh

NODE = ssh.Peer("m1", "10.0.0.1")


@pytest.fixture
def shell_that_runs(tmp_path, monkeypatch):
    """Makes a `Shell` with a script in place of ssh."""

    def make(script):
        shell = ssh.Shell(tmp_path, ssh.Login("helper", "10.0.0.2", "me", None), ["key"], None)
        monkeypatch.setattr(shell, "argv", lambda *_, **__: ["sh", "-c", script])
        return shell

    return make


def test_both_of_a_nodes_streams_are_shown_but_not_a_helpers_result(shell_that_runs):
    shell = shell_that_runs("echo on output; echo on errors >&2; exit 1")
    with pytest.raises(UserError, match=r"^on output\non errors$"):
        shell.run(["script"], node=NODE)
    with pytest.raises(UserError, match=r"^on errors$"):
        shell.run(["program"])


def test_a_denied_login_is_tried_again_only_when_that_is_asked_for(shell_that_runs, tmp_path):
    tries = tmp_path / "tries"
    third_try = f"echo >> {tries}; test $(wc -l < {tries}) = 3"
    shell = shell_that_runs(f"{third_try} && exit; echo Permission denied >&2; exit 255")
    assert not shell.reaches(NODE)
    shell.login_seconds = 60
    assert shell.reaches(NODE)


def test_a_helper_with_an_old_program_gets_todays_beside_it(tmp_path, monkeypatch):
    old = tmp_path / "lib/onhelper"
    old.parent.mkdir()
    old.write_text("raise SystemExit('the old program ran')")
    monkeypatch.setattr(paths, "PROGRAM", old)
    for name in ("program_digest", "delivery_script"):  # without their caches
        monkeypatch.setattr(archive, name, getattr(archive, name).__wrapped__)
    lines = []

    def run_here(line, **_):
        lines.append(line)
        return ["sh", "-c", line.removeprefix("sudo -n ").replace("python3", sys.executable)]

    # An unknown name makes the program list its commands, and touch nothing on this machine.
    monkeypatch.setattr(protocol.READ_CREDENTIALS, "name", "unknown")
    for _ in range(2):
        shell = ssh.Shell(tmp_path, ssh.Login("helper", "10.0.0.2", "me", None), ["key"], None)
        monkeypatch.setattr(shell, "argv", run_here)
        with pytest.raises(UserError, match=protocol.UNFINISHED_RESTORE.name):
            shell.call(protocol.READ_CREDENTIALS, None)
    assert lines.count("sudo -n python3 -") == 1
    assert "the old program" in old.read_text()


def test_a_library_that_the_helper_lacks_is_named_without_a_traceback(shell_that_runs):
    shell = shell_that_runs(f"{sys.executable} -I -S -c 'import yaml'")
    with pytest.raises(UserError, match=r"^helper lacks .*\n.*install python3-yaml on helper$"):
        shell.run(["program"])
