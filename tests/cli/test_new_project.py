"""The requirement that `init` writes must install okd-infra on another machine."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from okd_infra.cli.new_project import project_files

REQUIREMENTS = Path("requirements.txt")
GIT = {"vcs": "git", "commit_id": "abc"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (None, "okd-infra==1.2"),
        ({"url": "https://a.test/o.whl"}, "okd-infra @ https://a.test/o.whl"),
        ({"url": "ssh://a.test/o", "vcs_info": GIT}, "okd-infra @ git+ssh://a.test/o@abc"),
        ({"url": "file:///home/ada/o", "vcs_info": GIT}, "./vendor/okd_infra-1.2-py3-none-any.whl"),
        ({"url": "file:///home/ada/o.whl"}, "./vendor/okd_infra-1.2-py3-none-any.whl"),
    ],
)
def test_only_an_origin_that_others_reach_is_named(origin, line, monkeypatch):
    (info := Path("okd_infra-1.2.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: okd-infra\nVersion: 1.2\n")
    if origin:
        (info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(info))
    files = project_files()
    assert files[REQUIREMENTS].decode() == f"{line}\n"
    assert (Path(line) in files) == line.startswith("./")


def test_pip_installs_the_packed_copy_and_it_renders(tmp_path):
    for path, content in project_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    offline = "--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"
    install = [sys.executable, "-m", "pip", "install", *offline, "-t", "lib", "-r", REQUIREMENTS]
    subprocess.run(install, check=True, capture_output=True)
    assert Path("lib/okd_infra/templates/haproxy.cfg.j2").is_file()
    example = Path(__file__).parents[2] / "examples/minimal.yaml"
    render = ["lib/bin/okd-infra", "render", "--config-file", example, "--out", "out"]
    environment = {"PYTHONPATH": str(tmp_path / "lib"), "HOME": str(tmp_path)}
    assert b"Wrote" in subprocess.run(render, env=environment, capture_output=True).stdout
