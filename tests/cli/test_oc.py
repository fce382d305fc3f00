"""`okd-infra oc` with the real oc, on a helper that is a folder here. No command needs a server."""

import base64
import json
import subprocess
from pathlib import Path, PurePosixPath

import pytest

from okd_infra.errors import UserError
from okd_infra.onhelper import paths
from okd_infra.operations import oc as operation
from okd_infra.operations.oc_arguments import rewritten
from tests.onhelper.conftest import helper  # noqa: F401 (a fixture)
from tests.onhelper.local_shell import LocalShell
from tests.testbed import tools

SECRET = "hunter2, 'with' $igns = \\n é"
OFFLINE = "--dry-run=client", "-o", "json"
KUBECONFIG = """{"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
"clusters": [{"name": "a", "cluster": {"server": "https://api.lab.invalid"}}]}"""
REGISTRY_LOGIN = "create secret docker-registry s --docker-username me --docker-email=a@b.test"
MANIFEST = '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}'


@pytest.fixture
def shell(helper, tmp_path, monkeypatch):  # noqa: F811
    tools.require("oc")
    (paths.TOOLS / "oc").symlink_to(tools.find("oc"))
    paths.KUBECONFIG.write_text(KUBECONFIG)
    for folder in ("memory", "work"):
        (tmp_path / folder).mkdir()
    monkeypatch.setattr(operation, "_IN_MEMORY", PurePosixPath(tmp_path / "memory"))
    monkeypatch.chdir(tmp_path / "work")
    Path("s.json").write_text(MANIFEST)
    yield LocalShell(helper)
    assert list((tmp_path / "memory").iterdir()) == []
    assert paths.KUBECONFIG.read_text() == KUBECONFIG
    assert set(helper.calls("sudo")) <= {f"sudo -n cat {paths.KUBECONFIG}"}


def run(shell, *words):
    return operation.run_oc(shell, words, has_terminal=False)


def test_oc_gets_the_files_of_a_folder_that_it_would_read_here(shell, capfd):
    for name in ("d/.env", "d/a.json", "d/deep/b.json"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(MANIFEST)
    assert run(shell, "create", "configmap", "c", "--from-file=d", *OFFLINE) == 0
    assert set(json.loads(capfd.readouterr().out)["data"]) == {".env", "a.json"}
    assert run(shell, "-n", "logs", "label", "--local", "-Rf", "d", "a=b", "-o=name") == 0
    assert capfd.readouterr().out.split() == ["secret/s"] * 2


def stand_in(script):
    (paths.TOOLS / "oc").unlink()
    (paths.TOOLS / "oc").write_text(f"#!/bin/sh\n{script}\n")
    (paths.TOOLS / "oc").chmod(0o755)


@pytest.mark.parametrize(
    "words",
    [
        ["create", "secret", "generic", "s", f"--from-literal=a={SECRET}", "--from-literal", "b="],
        ["-n", "x", "set", "data", "--local", "-f", "s.json", f"a={SECRET}"],
        ["patch", "--local", "-fs.json", "-p", json.dumps({"stringData": {"a": SECRET}})],
        [*REGISTRY_LOGIN.split(), f"--docker-password={SECRET}"],
    ],
    ids=["literal", "data", "patch", "registry"],
)
def test_a_secret_is_on_no_command_line_and_the_result_is_ocs_own(shell, capfd, words):
    def decoded(text):
        made = json.loads(text)
        if login := made.get("data", {}).pop(".dockerconfigjson", None):
            made["login"] = json.loads(base64.b64decode(login))
        return made

    direct = [paths.TOOLS / "oc", f"--kubeconfig={paths.KUBECONFIG}", *words, *OFFLINE]
    expected = subprocess.run(direct, capture_output=True, check=True).stdout
    assert run(shell, *words, *OFFLINE) == 0
    assert decoded(capfd.readouterr().out) == decoded(expected)
    assert "hunter2" not in "".join(shell.lines)


def test_the_files_that_oc_writes_come_back_and_overwrite_nothing(shell, tmp_path):
    stand_in('to=${2#--to=}; echo "$3" > "$to/password"')
    for to in (".", "..", str(tmp_path / "work/new")):
        Path(to).mkdir(exist_ok=True)
        assert run(shell, "extract", f"--to={to}", "first") == 0
        file = Path(to, "password")
        assert (file.read_text(), file.stat().st_mode & 0o777) == ("first\n", 0o600)
    with pytest.raises(UserError, match="password was not written: File exists"):
        run(shell, "extract", "--to=.", "second")
    assert Path("password").read_text() == "first\n"
    run(shell, "extract", "--to=.", "third", "--confirm")
    assert Path("password").read_text() == "third\n"


def test_a_failing_oc_keeps_its_status_and_cannot_change_the_shared_kubeconfig(shell):
    stand_in('echo changed > "$KUBECONFIG"; echo > ~/left; echo > ../outside; exit 7')
    assert run(shell, "get") == 7
    assert not Path("../outside").exists()


def test_nothing_stays_when_the_command_is_interrupted(shell, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(operation, "_command_line", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(shell, "create", "secret", "generic", "s", f"--from-literal=a={SECRET}")


def test_a_helper_without_a_cluster_is_a_message(shell):
    paths.KUBECONFIG.unlink()
    with pytest.raises(UserError, match=r"oc cannot run on the helper.*No such file"):
        run(shell, "get", "nodes")
    paths.KUBECONFIG.write_text(KUBECONFIG)


@pytest.mark.parametrize(
    "line",
    [
        "config set-context --current --namespace=x",
        "-n x config use-context b",
        "project x",
        "login -u ada -p hunter2",
        "logout",
        "get pods --token hunter2",
        "set env deploy/wiki DB_PASSWORD=hunter2",
        "process wiki -p API_TOKEN=hunter2",
        "new-app postgresql --env=POSTGRESQL_PASSWORD=hunter2",
    ],
)
def test_a_login_or_an_edit_of_the_kubeconfig_is_refused(line):
    with pytest.raises(UserError, match="your own oc") as refusal:
        rewritten(line.split(), PurePosixPath("/top"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    [
        "config view",
        "project",
        "-n login get pods",
        "logs -p -f s.json",
        "adm upgrade --to=4.21.1",
        "exec pod -- oc login --from-literal=a=b",
    ],
)
def test_other_commands_stay_as_they_were_typed(shell, line):
    assert rewritten(line.split(), PurePosixPath("/top")).words == line.split()
