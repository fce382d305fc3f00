"""Runs `pulumi` and `okd-infra` on one stack, and keeps what they print for the report."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from okd_infra.errors import UserError

_PROGRAMS = {"pulumi": ["pulumi"], "okd-infra": [sys.executable, "-m", "okd_infra"]}
_HEARTBEAT = re.compile(r"@ [a-z ]+\.+\s*")  # Pulumi's dots, which would be half of the report


class Failed(UserError):
    """A command has failed, or its result is not what it should be."""


class Terminal:
    def __init__(self, stack: str, config_file: Path) -> None:
        self._stack, self._config_file = stack, config_file
        self.transcript: list[str] = []

    def pulumi(self, *words: str) -> list[str]:
        """Returns a command line for this stack. `pulumi state` takes no config file."""
        config = [] if words[0] == "state" else ["--config-file", str(self._config_file)]
        return ["pulumi", *words, "--stack", self._stack, *config]

    def okd_infra(self, command: str, *words: str) -> list[str]:
        """Returns a command line for this stack. Our options come first, before those of oc."""
        options = "--stack", self._stack, "--config-file", str(self._config_file)
        return ["okd-infra", command, *options, *words]

    def say(self, text: str) -> None:
        self.transcript.append(text)
        print(text)

    def run(self, command: Sequence[str], stdin: str = "") -> None:
        """Runs a command, and shows its output as it comes. `stdin` is not shown."""
        self.say(f"$ {shlex.join(command)}")
        with _start(command, stderr=subprocess.STDOUT) as process:
            assert process.stdin and process.stdout
            with process.stdin:
                process.stdin.write(stdin)
            try:
                self._relay(process.stdout)
            except KeyboardInterrupt:
                # The command has got the Ctrl-C too. Pulumi needs time to save its state.
                self.say("Waiting for the command to stop. Another Ctrl-C ends it at once.")
                self._relay(process.stdout)
                process.wait()
                raise
        _check(command, process.returncode)

    def read(self, command: Sequence[str], stdin: str = "") -> str:
        """Runs a command, and returns its output. That may be a secret, so only errors show."""
        self.say(f"$ {shlex.join(command)}")
        with _start(command, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(stdin)
        self._relay(errors.splitlines())
        _check(command, process.returncode)
        return output

    def _relay(self, lines: Iterable[str]) -> None:
        for line in lines:
            if not _HEARTBEAT.fullmatch(line):
                self.say(line.rstrip())


def _start(command: Sequence[str], stderr: int) -> subprocess.Popen[str]:
    argv, pipe = [*_PROGRAMS[command[0]], *command[1:]], subprocess.PIPE
    return subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=stderr, encoding="utf-8", errors="replace"
    )


def _check(command: Sequence[str], status: int) -> None:
    if status:
        raise Failed(f"{command[0]} {command[1]} exited with {status}")
