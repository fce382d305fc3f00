"""Writes the stack and the Pulumi project for `init`, and undoes all of it on a failure."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from okd_infra.cli.new_project import VIRTUALENV, project_files, running_virtualenv
from okd_infra.config.project import SUFFIXES, Project
from okd_infra.config.stackfile import Document
from okd_infra.engine.workspace import backend_url
from okd_infra.errors import NAMESPACE, UserError, quoted
from okd_infra.operations import git_ignore
from okd_infra.plan import Plan
from okd_infra.plan.load import load
from okd_infra.state.sharing import LOG_IN

_PULUMI_TIMEOUT = 120


class NewStack:
    def __init__(self, name: str) -> None:
        """Checks the name and the environment first, so that init fails before its questions."""
        if not re.fullmatch(r"(\w[\w.-]*/){0,2}\w[\w.-]{0,99}", name, re.ASCII):
            raise UserError(
                f"{quoted(name)} is not a stack name\n  use letters, digits and hyphens"
            )
        self._name = name
        candidates = (Path(f"Pulumi{suffix}") for suffix in SUFFIXES)
        self._project = Project.nearest() if any(map(Path.is_file, candidates)) else Project()
        self._file = self._project.stack_file(name)
        self._environment = dict(os.environ)
        if os.path.lexists(self._file):
            raise UserError(
                f"{self._file} exists, and init never overwrites a stack file\n"
                f"  edit that file, or name a new stack with --stack; {LOG_IN}"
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
        is_new_project, virtualenv = not self._project.file.path.exists(), running_virtualenv()
        files = project_files() if is_new_project else {}
        config = {f"{NAMESPACE}:{key}": value for key, value in settings.items()}
        files[self._file] = yaml.safe_dump({"config": config}, sort_keys=False).encode()
        is_local = not backend_url(self._project)
        with ExitStack() as undo:
            for path, content in files.items():
                _write_new(path, content, undo)
            if is_new_project and virtualenv:
                _link_virtualenv(virtualenv, undo)
            if is_local:
                self._pulumi("login", f"file://{Path.home()}")
            self._make_stack(undo)
            for key, secret in secrets.items():
                command = "config", "set", "--secret", "--stack", self._name, f"{NAMESPACE}:{key}"
                self._pulumi(*command, stdin=secret)
            if is_new_project:
                _ignore_local_files(virtualenv)
            undo.pop_all()
        print(f"Wrote {', '.join(map(str, files))}.")
        print(f"Stored as secrets: {', '.join(secrets)}.")
        if is_local:
            print("Pulumi keeps its state on this machine, in ~/.pulumi.")
            print("To share it with colleagues or a CI job, see docs/team.md.")
        print("\nNext:")
        if is_new_project and virtualenv and VIRTUALENV.resolve() != virtualenv.resolve():
            print(f"  {VIRTUALENV}/bin/pip install -r requirements.txt")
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


def _write_new(path: Path, content: bytes, undo: ExitStack) -> None:
    with _reporting_failure(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
            undo.callback(_remove_if_empty, path.parent)
        with path.open("xb") as file:
            undo.callback(path.unlink, missing_ok=True)
            file.write(content)


def _link_virtualenv(virtualenv: Path, undo: ExitStack) -> None:
    """Makes the project's virtualenv a link to the running one, unless the folder has its own."""
    if not os.path.lexists(VIRTUALENV):
        with _reporting_failure(VIRTUALENV):
            VIRTUALENV.symlink_to(virtualenv)
            undo.callback(VIRTUALENV.unlink)


def _ignore_local_files(virtualenv: Path | None) -> None:
    names = {str(VIRTUALENV), "__pycache__"}
    if virtualenv and not virtualenv.is_absolute() and virtualenv != Path():
        names.add(str(virtualenv))
    with _reporting_failure(Path(".gitignore")):
        git_ignore.ignore(Path(), sorted(names))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}\n  run init in a folder of your own"
        ) from None
