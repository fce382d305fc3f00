"""`python -m tests.lab.save_release` saves what this version stores, for later ones to open."""

import json
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

from tests.lab.support import Rehearsal
from tests.testbed.tools import CHECKOUT

RELEASES = Path(__file__).with_name("releases")


def portable(deployment):
    """The state as text, without this machine's paths."""
    for resource in deployment["resources"]:
        resource.pop("sourcePosition", None)
        resource.pop("stackTrace", None)
    text = json.dumps({"version": 3, "deployment": deployment}, indent=1)
    return re.sub(r'"/[^"]*/bin/python[^"]*"', '"python3"', text) + "\n"


def main():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    (folder := RELEASES / version).mkdir()  # a release's is never saved again
    with tempfile.TemporaryDirectory() as directory, Rehearsal("standard", directory) as lab:
        lab.up()
        shutil.copy(lab.project.stack_file, folder)
        (folder / "state.json").write_text(portable(lab.state()))
        on_helper = lab.ssh(lab.helper, "sudo cat /var/lib/okd-infra/state.json")
        on_helper = re.sub(
            r'"(kubeconfig|kubeadmin_password)": "(\\.|[^"])*"', r'"\1": "x"', on_helper
        )
        (folder / "helper-state.json").write_text(on_helper + "\n")


if __name__ == "__main__":
    main()
