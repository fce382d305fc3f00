"""How a phase on the workstation has the first helper do its part."""

import json
import subprocess
import sys
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from okd_infra.errors import UserError
from okd_infra.live import ssh
from okd_infra.live.last_result import last_result
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import Request, Result, Verb
from okd_infra.onhelper.tasks import Journal, Task

# Pulumi hands a command's last progress to its next run in one environment variable, and Linux
# starts no program that has one of 128 KiB.
_MOST_PROGRESS = 96 * 1024
_LAST_LINES = 30


class HelperLink:
    def __init__(self, shell: ssh.Shell, instance: str, attempt: str) -> None:
        """`instance` is new with each VM of the helper, and `attempt` after each recovery."""
        self.shell, self._instance, self._attempt = shell, instance, attempt
        self._progress_shown = 0

    def journal(self, phase: str) -> Journal:
        """A new helper has none. It takes over the one that the phase returned last time."""

        def save(entries: protocol.JournalEntries) -> None:
            journal = protocol.PhaseJournal(phase=phase, entries=entries)
            self.shell.call(protocol.SAVE_JOURNAL, journal)

        on_helper = self.shell.call(protocol.LOAD_JOURNAL, phase)
        return Journal(on_helper or last_result().get("journal", {}), save)

    def task(self, name: str, verb: Verb[Request, Any], request: Request) -> Task:
        """A task that runs on the helper, and once more on each new helper."""
        return Task(name, partial(self.run, verb, request), self.inputs(request))

    def inputs(self, request: object) -> object:
        return [request, self._instance, self._attempt]

    def run(self, verb: Verb[Request, Result], request: Request) -> Result:
        """Shows the helper's progress as it comes."""
        argv, pipe = self.shell.argv(ssh.program_line(verb)), subprocess.PIPE
        hidden: deque[str] = deque(maxlen=_LAST_LINES)
        with subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace"
        ) as process:
            assert process.stdin and process.stdout and process.stderr
            with suppress(BrokenPipeError), process.stdin:  # ssh says why it has ended
                process.stdin.write(json.dumps(request))
            for line in process.stderr:
                self._progress_shown += len(line.encode())
                if self._progress_shown < _MOST_PROGRESS:
                    print(line, end="", file=sys.stderr, flush=True)
                else:
                    hidden.append(line)
            answer = process.stdout.read()
        if process.returncode:
            raise UserError("".join(hidden))
        return verb.decode(json.loads(answer))
