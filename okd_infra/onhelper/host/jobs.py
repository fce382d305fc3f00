"""Runs long RPCs as systemd units, so that a lost connection does not end them."""

from __future__ import annotations

import fcntl
import json
import sys
import time
from pathlib import Path
from typing import Any

from .. import paths
from ..protocol import Rpc
from .system import (
    Failure,
    delete,
    digest,
    ensure_jobs_folder,
    run,
    running,
    say,
    succeeds,
    write,
    write_json,
)

INSIDE_UNIT = "--inside-unit"
_REPLAYED_BYTES = 2000


class Job:
    def __init__(self, rpc: Rpc[Any, Any]) -> None:
        self._rpc = rpc
        self._unit = f"okd-infra-{rpc.name}.service"
        self._folder = paths.JOBS / rpc.name
        self._request = self._folder / "request"
        self._digest = self._folder / "digest"
        self._log = self._folder / "log"
        self.outcome = self._folder / "outcome"

    def take_request(self) -> Any:
        request = json.loads(self._request.read_text())
        self._request.unlink()
        return request

    def run_to_end(self, request: dict[str, Any]) -> dict[str, Any]:
        """Starts the job, unless it already runs with this request, and returns its outcome."""
        request_digest = digest(request)
        ensure_jobs_folder()
        with (paths.JOBS / f"{self._rpc.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            is_running = self._digest.exists() and not self.outcome.exists() and self._is_alive()
            if not (is_running and self._digest.read_text() == request_digest):
                self._end_previous_run(is_running)
                self._start(request, request_digest)
        return self._follow()

    def _is_alive(self) -> bool:
        return bool(running(self._unit))

    def _end_previous_run(self, is_running: bool) -> None:
        if is_running and self._rpc.must_finish:
            say("waiting for an earlier run of this step")
            self._follow()
        self.stop()

    def stop(self) -> None:
        if self._folder.exists():
            succeeds("systemctl", "stop", self._unit)
            delete(self._folder)

    def _start(self, request: dict[str, Any], request_digest: str) -> None:
        write_json(self._request, request)
        write(self._digest, request_digest.encode())
        write(self._log, b"")
        # Resolve the link, or the job could mix files of two versions after a new delivery.
        program = Path(sys.argv[0]).resolve()
        try:
            run(
                *("systemd-run", "--quiet", "--collect", f"--unit={self._unit}"),
                f"--property=StandardError=append:{self._log}",
                *(sys.executable, program, self._rpc.name, INSIDE_UNIT),
            )
        except Failure:
            delete(self._request)  # the request holds secrets, and no job will delete it
            raise

    def _follow(self) -> dict[str, Any]:
        """Copies the job's log to standard error until the job ends, and returns its outcome."""
        with self._log.open(errors="replace") as log:
            if (skipped := self._log.stat().st_size - _REPLAYED_BYTES) > 0:
                log.seek(skipped)
                log.readline()
            checked_at = time.monotonic()
            is_over = False
            while not is_over:
                time.sleep(0.02)
                is_over = self.outcome.exists()
                if not is_over and time.monotonic() - checked_at > 5:
                    is_over, checked_at = not self._is_alive(), time.monotonic()
                sys.stderr.write(log.read())
                sys.stderr.flush()
        if not self.outcome.exists():
            return {
                "failure": f"The helper's step '{self._rpc.name}' was interrupted. Run pulumi up."
            }
        outcome: dict[str, Any] = json.loads(self.outcome.read_text())
        return outcome
