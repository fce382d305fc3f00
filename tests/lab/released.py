"""Runs a lab with the code of an earlier release, which it takes from the repository's history."""

import subprocess
from contextlib import contextmanager

from tests.testbed.tools import CHECKOUT

COMMITS = {"0.1.0": "f44e905", "0.2.0": "d79fb01"}


def unpack(version, folder):
    folder.mkdir()
    archive = ["git", "-c", f"safe.directory={CHECKOUT}", "archive", COMMITS[version]]
    packed = subprocess.run(archive, cwd=CHECKOUT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=folder, input=packed, check=True)
    return folder


@contextmanager
def running(version, lab):
    folder, environment = lab.directory / version, lab.project.environment
    today = environment["PYTHONPATH"]
    environment["PYTHONPATH"] = str(folder if folder.exists() else unpack(version, folder))
    try:
        yield
    finally:
        environment["PYTHONPATH"] = today
