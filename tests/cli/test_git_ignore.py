"""What the commands write is not staged by `git add .`, and replaces nothing of the user's."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from okd_infra.cli.output_folder import replace_output
from okd_infra.errors import UserError
from okd_infra.operations.private_files import private_file, private_folder
from tests.testbed import tools


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    tools.require("git")
    monkeypatch.chdir(tmp_path)
    Path("Pulumi.yaml").touch()


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout


def staged():
    git("init", "-q")
    git("add", ".")
    return [name for name in git("ls-files", "-z").split("\0")[:-1] if name != "Pulumi.yaml"]


def write(name, pattern=None):
    with private_file(Path(name), pattern) as file:
        file.write(b"secret")


@pytest.mark.parametrize("has_repository", [True, False])
def test_no_file_is_staged_whatever_its_name(has_repository):
    if has_repository:
        git("init", "-q")
    Path(".gitignore").write_text("/kubeconfig\n!kubeconfig\n*.pyc")
    Path("deep").mkdir()
    Path("a-mine").touch()
    for name in ("kubeconfig", "kubeconfig", "deep/config", "a*", "[b] é ", "#c", "!d"):
        write(name)
    with private_folder(Path("new/backup")):
        write("new/backup/etcd.tar")
    assert staged() == [".gitignore", "a-mine", "deep/.gitignore"]
    assert Path(".gitignore").read_text().count("/kubeconfig") == 2


def test_what_git_ignores_already_changes_no_file():
    Path(".gitignore").write_text("*.tar.gz\n")
    git("init", "-q")
    write("okd-infra-1.tar.gz", "okd-infra-*.tar.gz")
    assert Path(".gitignore").read_text() == "*.tar.gz\n"


def test_a_folder_outside_any_project_gets_no_gitignore():
    Path("Pulumi.yaml").unlink()
    write("kubeconfig")
    assert not Path(".gitignore").exists()


def test_a_tracked_file_is_refused_until_git_forgets_it():
    Path("kubeconfig").write_text("committed")
    assert staged() == ["kubeconfig"]
    with pytest.raises(UserError, match="Git tracks it") as refusal:
        write("kubeconfig")
    subprocess.run(str(refusal.value).partition("run: ")[2], shell=True, check=True)
    write("kubeconfig")
    assert staged() == [".gitignore"]


def test_rendered_files_are_ignored_and_the_users_own_beside_them_are_not():
    files = dict.fromkeys(["a/b", "c"], SimpleNamespace(content="", mode=0o644))
    replace_output(Path("out"), files)
    Path("out/a/mine").touch()
    assert staged() == ["out/a/mine"]


def test_a_link_stays_a_link_and_its_target_is_ignored():
    Path("link").symlink_to("target")
    write("link")
    assert Path("link").is_symlink() and staged() == [".gitignore", "link"]
