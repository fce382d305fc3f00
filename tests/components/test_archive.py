"""The program that is sent to the helper."""

import ast
import base64
import bz2
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from okd_infra.onhelper import __main__ as entry
from okd_infra.onhelper.standalone.unpack import unpack
from okd_infra.remote import archive
from tests.testbed.tools import find

SOURCE = Path(entry.__file__).parent
LIBRARIES = "onhelper", "cryptography", "urllib3", "yaml"
# Python 3.9 has no such libraries here. What counts is that our own code loads under it.
IMPORT_ALL = """
import importlib, pkgutil, sys, unittest.mock
for name in ("yaml", "urllib3", "cryptography", "cryptography.fernet",
             "cryptography.hazmat.primitives", "cryptography.hazmat.primitives.asymmetric"):
    sys.modules[name] = unittest.mock.MagicMock()
sys.path.insert(0, sys.argv[1])
import onhelper
for module in pkgutil.walk_packages(onhelper.__path__, "onhelper."):
    print(importlib.import_module(module.name).__name__)
for rpc in sys.modules["onhelper.protocol"].RPCS.values():
    assert rpc.handler.__module__ == f"onhelper.handlers.{rpc.module}"
"""


def oldest_python():
    """One that runs: pyenv puts a shim on PATH whether or not that version is selected."""
    managed = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    for program in filter(None, [*managed.glob("3.9*/bin/python3.9"), find("python3.9")]):
        if not subprocess.run([program, "-V"], capture_output=True, timeout=30).returncode:
            return program
    return pytest.skip("no Python 3.9 here; the syntax is checked all the same")


def test_a_checkout_with_other_times_and_line_ends_packs_the_same_bytes(tmp_path, monkeypatch):
    packed = archive.zipapp()
    for file in sorted(SOURCE.rglob("*.py"), reverse=True):
        copy = tmp_path / file.relative_to(SOURCE)
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    shutil.copy(SOURCE / "paths.py", tmp_path / "paths.py.orig")
    monkeypatch.setattr(archive, "_SOURCE", tmp_path)
    assert archive.zipapp() == packed
    entries = zipfile.ZipFile(io.BytesIO(packed)).infolist()
    assert {(e.date_time[0], e.compress_type) for e in entries} == {(1980, zipfile.ZIP_STORED)}


def test_it_is_python_3_9_and_needs_only_the_libraries_that_setup_installs():
    packed = zipfile.ZipFile(io.BytesIO(archive.zipapp()))
    sources = {name: packed.read(name).decode() for name in packed.namelist()}
    sources["delivery"] = archive.delivery_script()
    sources["first boot"] = (SOURCE / "standalone/first_boot.py").read_text()
    for name, text in sources.items():
        for node in ast.walk(ast.parse(text, name, feature_version=(3, 9))):
            imported = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                assert node.level <= name.count("/"), f"{name} reaches out of the archive"
                imported = [] if node.level else [node.module]
            for module in imported:
                assert module.partition(".")[0] in {*sys.stdlib_module_names, *LIBRARIES}, name


@pytest.mark.parametrize("python", [lambda: sys.executable, oldest_python], ids=["ours", "3.9"])
def test_every_module_imports_from_the_archive_and_every_rpc_exists(tmp_path, python):
    program = tmp_path / "onhelper.pyz"
    program.write_bytes(archive.zipapp())
    command = [python(), "-I", "-S", "-c", IMPORT_ALL, program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert not done.stderr
    files = (file.relative_to(SOURCE.parent).with_suffix("") for file in SOURCE.rglob("*.py"))
    modules = {".".join(file.parts).removesuffix(".__init__") for file in files}
    assert {"onhelper", *done.stdout.split()} == modules


def test_a_new_program_leaves_the_running_one_its_files(tmp_path):
    link = tmp_path / "lib/onhelper"

    def deliver(text):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as packed:
            packed.writestr(zipfile.ZipInfo("__main__.py"), text)
        unpack(str(link), base64.b64encode(bz2.compress(content.getvalue())).decode())

    deliver("old")
    running = link.resolve()
    deliver("new")
    deliver("new")
    assert [(folder / "__main__.py").read_text() for folder in (running, link)] == ["old", "new"]
    assert len(list(link.parent.iterdir())) == 3
