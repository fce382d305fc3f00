"""Shell completion, with the Tab key in a real bash."""

import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.cli.terminal import environment
from tests.stacks import settings
from tests.testbed import tools

COMPLETED = {
    "kubec": "kubeconfig",
    "status --stack pr": "status --stack prod",
    "ssh -s lab he": "ssh -s lab helper",
    "restart -s prod helper g": "restart -s prod helper gpu-1",
    "replace --config-file Pulumi.prod.yaml g": "replace --config-file Pulumi.prod.yaml gpu-1",
    "restore -s prod --rebuild co": "restore -s prod --rebuild control-plane-",
    "drain-host -s lab p": "drain-host -s lab pve",
    "ssh -s broken he": "ssh -s broken he",
}


def test_tab_completes_commands_stacks_and_machines(tmp_path):
    tools.require("bash")
    for name, changes in {"lab": "", "prod": "workers.gpu.count: 1"}.items():
        config = {f"okd-infra:{key}": value for key, value in settings(changes).items()}
        (tmp_path / f"Pulumi.{name}.yaml").write_text(yaml.safe_dump({"config": config}))
    (tmp_path / "Pulumi.broken.yaml").write_text("config: [")
    path = f"{Path(sys.executable).parent}:{tools.SEARCH_PATH}"

    def type_in_bash(keys):
        return subprocess.run(
            ["bash", "-i"],
            input=keys,
            cwd=tmp_path,
            env=environment(tmp_path, PATH=path, TERM="dumb"),
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=120,
        )

    assert "bash completion installed" in type_in_bash("okd-infra --install-completion\n").stdout
    # Ctrl-A goes to the start of the line, so the completed line is printed and not run.
    shell = type_in_bash("".join(f"okd-infra {typed}\t\x01echo \n" for typed in COMPLETED))
    assert re.findall(r"(?m)^okd-infra (.*)", shell.stdout) == list(COMPLETED.values())
    assert "Traceback" not in shell.stderr and "problem" not in shell.stderr
