"""Keeps the helper's alerts on its disk until the webhook has taken them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict

from .. import alerts, paths
from ..protocol import WEBHOOK_NOTE, InternetAccess
from . import notes, webhook
from .system import Failure, read_stored, say, write_json


class Outbox:
    def __init__(self, url: str, web: InternetAccess) -> None:
        self._url, self._web = url, web
        self.memory = alerts.Memory(**read_stored(paths.ALERTS, alerts.FORMAT))
        self._saved = asdict(self.memory)
        self._problem: str | None = None

    def flush(self) -> None:
        """Sends the alerts in order, up to the first that fails."""
        unsent, problem = self.memory.unsent, None
        self._save()
        try:
            while unsent:
                webhook.post(self._url, self._web, unsent[0])
                sent = unsent.pop(0)
                self._save()
                say(f"sent: {sent['status']}: {sent['annotations']['description']}")
        except Failure as error:
            problem = f"alerts are waiting, because the webhook fails: {error}"
            if problem != self._problem:
                say(problem)
        self._problem = problem
        with suppress(OSError):
            notes.write(WEBHOOK_NOTE, problem)

    def _save(self) -> None:
        # A full disk must still be reported. The next flush tries again.
        if (current := asdict(self.memory)) != self._saved:
            with suppress(OSError):
                write_json(paths.ALERTS, current)
                self._saved = current
