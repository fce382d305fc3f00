"""Lets a phase on the workstation run tasks on the first helper, and keep its journal there."""

from functools import partial
from typing import Any

from okd_infra.engine.last_result import last_result
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import Request, Rpc
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.remote import ssh


class HelperLink:
    def __init__(self, shell: ssh.Shell, instance: str, attempt: str) -> None:
        """`instance` changes with each new helper VM, and `attempt` after each recovery."""
        self.shell, self._instance, self._attempt = shell, instance, attempt

    def journal(self, phase: str) -> Journal:
        """Loads a phase's journal from the helper or, on a new helper, from the last result."""

        def save(entries: protocol.JournalEntries) -> None:
            journal = protocol.PhaseJournal(phase=phase, entries=entries)
            self.shell.call(protocol.SAVE_JOURNAL, journal)

        on_helper = self.shell.call(protocol.LOAD_JOURNAL, phase)
        return Journal(on_helper or last_result().get("journal", {}), save)

    def task(self, name: str, rpc: Rpc[Request, Any], request: Request) -> Task:
        """Builds a task that runs on the helper, and runs again on each new helper."""
        return Task(name, partial(self.shell.follow, rpc, request), self.inputs(request))

    def inputs(self, request: object) -> object:
        return [request, self._instance, self._attempt]
