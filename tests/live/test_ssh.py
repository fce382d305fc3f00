"""What the user sees of a command that fails."""

import pytest

from okd_infra.errors import UserError
from okd_infra.live import ssh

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
        shell.run(["verb"])


def test_a_denied_login_is_tried_again_only_when_that_is_asked_for(shell_that_runs, tmp_path):
    tries = tmp_path / "tries"
    third_try = f"echo >> {tries}; test $(wc -l < {tries}) = 3"
    shell = shell_that_runs(f"{third_try} && exit; echo Permission denied >&2; exit 255")
    assert not shell.reaches(NODE)
    shell.login_seconds = 60
    assert shell.reaches(NODE)
