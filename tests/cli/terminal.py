"""Runs okd-infra as a user's shell would."""

import os
import subprocess
import sys

from tests.testbed.site.loopback import OFFLINE
from tests.testbed.tools import CHECKOUT, SEARCH_PATH

COMMAND = [sys.executable, "-m", "okd_infra"]


def environment(folder, **extra):
    home = folder / ".home"
    home.mkdir(exist_ok=True)
    return {
        "HOME": str(home),
        "USER": os.environ.get("USER", "user"),
        "PATH": SEARCH_PATH,
        "PULUMI_HOME": str(home / ".pulumi"),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PYTHONPATH": str(CHECKOUT),
        **OFFLINE,
        **extra,
    }


def run(command, folder, **variables):
    return subprocess.run(
        command,
        cwd=folder,
        env=environment(folder, **variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def okd_infra(folder, *arguments, **variables):
    return run([*COMMAND, *arguments], folder, **variables)
