"""Writes the stack and the Pulumi project for `init`, and undoes all of it on a failure."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from okd_infra.config.project import SUFFIXES, Project
from okd_infra.config.stackfile import Document
from okd_infra.engine.workspace import backend_url
from okd_infra.errors import NAMESPACE, UserError, quoted
from okd_infra.plan import Plan
from okd_infra.plan.load import load

_PROGRAM = """\
from okd_infra import Cluster

cluster = Cluster("cluster")
cluster.export()
"""
_PULUMI_TIMEOUT = 120


class NewStack:
    def __init__(self, name: str) -> None:
        """Checks the name and the environment first, so that init fails before its questions."""
        if not re.fullmatch(r"(\w[\w.-]*/){0,2}\w[\w.-]{0,99}", name, re.ASCII):
            raise UserError(
                f"{quoted(name)} is not a stack name\n  use letters, digits and hyphens"
            )
        self._name = name
        project_files = (Path(f"Pulumi{suffix}") for suffix in SUFFIXES)
        self._project = Project.nearest() if any(map(Path.is_file, project_files)) else Project()
        self._file = self._project.stack_file(name)
        self._environment = dict(os.environ)
        if os.path.lexists(self._file):
            raise UserError(
                f"{self._file} exists, and init never overwrites a stack file\n"
                "  edit that file, or name a new stack with --stack"
            )
        if not shutil.which("pulumi"):
            raise UserError(
                "pulumi is not on PATH\n  install it: https://www.pulumi.com/docs/install/"
            )

    def check(self, settings: Mapping[str, Any]) -> Plan:
        return load(Document(f"{self._file} was not written", settings)).plan

    def lacks_passphrase(self) -> bool:
        is_service = (backend_url(self._project) or "").startswith("http")
        given = {"PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"} & os.environ.keys()
        return not (is_service or given)

    def create(
        self, settings: Mapping[str, Any], secrets: Mapping[str, str], passphrase: str | None
    ) -> None:
        """Creates the stack, and prints what was done and what to do next."""
        if passphrase is not None:
            self._environment["PULUMI_CONFIG_PASSPHRASE"] = passphrase
        files = {} if self._project.file.path.exists() else _project_files()
        files[self._file] = _yaml({"config": {f"{NAMESPACE}:{k}": v for k, v in settings.items()}})
        is_local = not backend_url(self._project)
        with ExitStack() as undo:
            for path, content in files.items():
                _write_new(path, content, undo)
            if is_local:
                self._pulumi("login", f"file://{Path.home()}")
            self._make_stack(undo)
            for key, secret in secrets.items():
                command = "config", "set", "--secret", "--stack", self._name, f"{NAMESPACE}:{key}"
                self._pulumi(*command, stdin=secret)
            undo.pop_all()
        print(f"Wrote {', '.join(map(str, files))}.")
        print(f"Stored as secrets: {', '.join(secrets)}.")
        if is_local:
            print("Pulumi keeps its state on this machine, in ~/.pulumi.")
        print("\nNext:")
        if passphrase is not None:
            print("  export PULUMI_CONFIG_PASSPHRASE=...")
        print("  okd-infra plan      # the machines and their addresses")
        print("  okd-infra doctor    # is the hypervisor ready?")
        print("  pulumi up")

    def _make_stack(self, undo: ExitStack) -> None:
        stacks = json.loads(self._pulumi("stack", "ls", "--json"))
        if any(stack["name"] == self._name for stack in stacks):
            raise UserError(
                f"Pulumi already has a stack named {self._name}\n  name a new one with --stack"
            )
        for selected in (stack["name"] for stack in stacks if stack["current"]):
            undo.callback(self._try_pulumi, "stack", "select", selected)
        # Without --force, Pulumi removes no stack that holds a resource.
        undo.callback(self._try_pulumi, "stack", "rm", "--yes", "--preserve-config", self._name)
        self._pulumi("stack", "init", self._name)

    def _try_pulumi(self, *arguments: str) -> None:
        with suppress(UserError):
            self._pulumi(*arguments)

    def _pulumi(self, *arguments: str, stdin: str = "") -> str:
        try:
            return subprocess.run(
                ["pulumi", "--non-interactive", *arguments],
                input=stdin,
                env=self._environment,
                capture_output=True,
                check=True,
                text=True,
                timeout=_PULUMI_TIMEOUT,
            ).stdout
        except subprocess.CalledProcessError as error:
            reason = error.stderr.strip()
        except (subprocess.TimeoutExpired, OSError) as error:
            reason = str(error)
        raise UserError(
            f"pulumi {' '.join(arguments)} failed: {reason}\n  fix that, and run init again"
        )


def _write_new(path: Path, content: str, undo: ExitStack) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            undo.callback(path.unlink, missing_ok=True)
            file.write(content)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}\n  run init in a folder of your own"
        ) from None


def _yaml(document: Mapping[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False)


def _project_files() -> dict[Path, str]:
    runtime: dict[str, Any] = {"name": "python"}
    if sys.prefix != sys.base_prefix:
        virtualenv = Path(sys.prefix)
        if virtualenv.is_relative_to(Path.cwd()):
            virtualenv = virtualenv.relative_to(Path.cwd())
        runtime["options"] = {"virtualenv": str(virtualenv)}
    description = "OKD and OpenShift clusters on Proxmox VE"
    files = {
        Path("Pulumi.yaml"): _yaml(
            {"name": NAMESPACE, "description": description, "runtime": runtime}
        ),
        Path("__main__.py"): _PROGRAM,
        Path("requirements.txt"): f"{_requirement()}\n",
    }
    return {path: content for path, content in files.items() if not os.path.lexists(path)}


def _requirement() -> str:
    """Returns a pip requirement for this copy of okd-infra, wherever it was installed from."""
    try:
        installed = metadata.distribution("okd-infra")
    except metadata.PackageNotFoundError:
        return f"okd-infra @ {Path(__file__).resolve().parents[2].as_uri()}"
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"okd-infra @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"okd-infra @ {origin['url']}" if origin else f"okd-infra=={installed.version}"
