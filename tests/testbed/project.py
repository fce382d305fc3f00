"""A Pulumi project folder on the workstation, with a file backend and the stand-in providers."""

import json
import os
import shutil
import sys
from pathlib import Path

import yaml

from .providers.install import install_plugins
from .site.authority import CA_FILE
from .site.terminal import Terminal
from .site.workstation import Process
from .stack_file import StackFile
from .tools import CHECKOUT, SEARCH_PATH, find

STACK = "lab"
PULUMI = os.environ.get("PULUMI_UNDER_TEST") or find("pulumi") or "pulumi"
TAKES_YES = {"up", "destroy", "refresh", "cancel"}
PROJECT_FOR_PROGRAM = "name: okd-infra\nruntime: {name: python, options: {virtualenv: .venv}}\n"


class Project:
    def __init__(self, workstation, directory, stack, secrets, *, program=None):
        """`program` is Python source to run in place of the checkout's."""
        self.directory = directory / "project"
        self.stack_file = self.directory / f"Pulumi.{STACK}.yaml"
        self.backend = directory / "backend"
        self._workstation = workstation
        self._started = []
        self.environment = self._environment()
        install_plugins(workstation.home / ".pulumi")

        self.backend.mkdir()
        self.directory.mkdir()
        (self.directory / ".venv").symlink_to(sys.prefix)
        if program:
            (self.directory / "Pulumi.yaml").write_text(PROJECT_FOR_PROGRAM)
            (self.directory / "__main__.py").write_text(program)
        else:
            shutil.copy(CHECKOUT / "Pulumi.yaml", self.directory)
            shutil.copy(CHECKOUT / "__main__.py", self.directory)
        stack.write(self.stack_file)
        self.pulumi("stack", "init", STACK)
        for name, value in secrets.items():
            self.pulumi("config", "set", "--secret", name, stdin=value)

    def start(self, *argv, stdin="", echo=False):
        process = Process(
            self._workstation.command(*argv, cwd=self.directory),
            cwd=self.directory,
            env=self.environment,
            echo=echo,
        )
        self._started.append(process)
        with process.stdin:
            process.stdin.write(stdin)
        return process

    def run(self, *argv, check=True, **options):
        return _result(self.start(*argv, **options), check)

    def start_pulumi(self, *args, **options):
        """`--yes` is implied."""
        confirmation = ["--yes"] if args[0] in TAKES_YES else []
        return self.start(PULUMI, "--non-interactive", *args, *confirmation, **options)

    def pulumi(self, *args, check=True, **options):
        return _result(self.start_pulumi(*args, **options), check)

    def pulumi_on_terminal(self, *args):
        argv = self._workstation.command(PULUMI, *args, cwd=self.directory)
        return Terminal(argv, cwd=self.directory, env=self.environment)

    def cli(self, *args, **options):
        return self.run(sys.executable, "-m", "okd_infra", *args, **options)

    def edit(self, change, value=None):
        """Set a dotted key (None removes it), or let a function change the unprefixed settings."""
        stack = StackFile(self.stack_file)
        if callable(change):
            change(stack.settings)
        else:
            stack.set(change, value)
        stack.write(self.stack_file)

    def rename_stack(self, name):
        self.pulumi("stack", "rename", name)
        self.stack_file = self.stack_file.with_stem(f"Pulumi.{name}")

    def move(self, directory, virtualenv):
        """As another checkout is: at another path, with its virtualenv under another name."""
        self.directory = self.directory.rename(directory)
        self.stack_file = directory / self.stack_file.name
        project = yaml.safe_load((directory / "Pulumi.yaml").read_text())
        options = project["runtime"]["options"]
        (directory / options["virtualenv"]).rename(directory / virtualenv)
        options["virtualenv"] = virtualenv
        (directory / "Pulumi.yaml").write_text(yaml.safe_dump(project))
        self.pulumi("stack", "select", self.stack_file.stem.removeprefix("Pulumi."))

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets"))

    def state(self):
        """The deployment as it is stored, with its secrets still encrypted."""
        return json.loads(self.pulumi("stack", "export"))["deployment"]

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()

    def _environment(self):
        """Built from nothing, so that no proxy, SSH agent or account of the real user leaks in."""
        return {
            "PATH": f"{Path(PULUMI).parent}:{SEARCH_PATH}",  # our own verbs run that engine too
            "HOME": str(self._workstation.home),
            "USER": "root",
            "LANG": "C.UTF-8",
            "PYTHONPATH": f"{CHECKOUT}:{self.directory.parent / 'python'}",  # see site/downloads.py
            "SSL_CERT_FILE": str(CA_FILE),
            "PULUMI_BACKEND_URL": self.backend.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "rehearsal",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }


class Output(str):
    """What a command printed, with its exit status as `returncode`."""

    returncode: int


def _result(process, check):
    output = Output(process.finish())
    output.returncode = process.returncode
    if check and output.returncode:
        command = " ".join(process.args[4:])
        raise AssertionError(f"{command} exited with {output.returncode}:\n{output}")
    return output
