"""Work that goes on after the request that began it has been answered."""

import itertools
import threading
import time
import traceback

from .errors import Refusal

_pids = itertools.count(0x1000)


class Task:
    def __init__(self, host, kind, subject, user, work):
        """`work` is called with a function that adds a line to the log."""
        self.host, self.kind, self.subject, self.user = host, kind, str(subject), user
        self.pid, self.started = next(_pids), int(time.time())
        numbers = f"{self.pid:08X}:{self.pid:08X}:{self.started:08X}"
        self.upid = f"UPID:{host}:{numbers}:{kind}:{subject}:{user}:"
        self.log = []
        self.exit_status = None
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    def wait(self, timeout=None):
        self._thread.join(timeout)

    def die(self):
        """Its host went off, so its log has no last line."""
        self.exit_status = self.exit_status or "unexpected status"

    def _run(self, work):
        status = "OK"
        try:
            work(self.log.append)
        except Refusal as refusal:
            status = refusal.message
        except Exception:
            status = f"the stand-in broke: {traceback.format_exc()}"
        if not self.exit_status:
            self.log.append("TASK OK" if status == "OK" else f"TASK ERROR: {status}")
            self.exit_status = status
