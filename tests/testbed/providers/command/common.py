"""The life cycle and the handling of output that both kinds of command share."""

import json
import secrets
import threading
from typing import ClassVar

from ..resource import Failure, Resource
from ..values import UNKNOWN

LONGEST_LOGGED_LINE = 64 << 10
LOGGED = {
    "stdout": {"stdout"},
    "stderr": {"stderr"},
    "stdoutAndStderr": {"stdout", "stderr"},
    "none": set(),
}


class Command(Resource):
    defaults: ClassVar[dict] = {"addPreviousOutputInEnv": True}
    replaced_by = r"triggers\b.*"

    def problems(self, inputs):
        if inputs.get("logging", "none") not in (*LOGGED, UNKNOWN):
            return [("logging", f"not one of {list(LOGGED)}")]
        return []

    def preview(self, planned):
        return {**planned, "stdout": UNKNOWN, "stderr": UNKNOWN}

    def id_of(self, state):
        return self.name + secrets.token_hex(4)

    def create(self, planned):
        return self._run(planned.get("create"), planned, {})

    def update(self, state, planned):
        return self._run(planned.get("update", planned.get("create")), planned, state)

    def delete(self, state):
        self._run(state.get("delete"), state, state)

    def execute(self, command, inputs, previous_output, output):
        """Feed `output`, and return None or how the command failed."""
        raise NotImplementedError

    def _run(self, command, inputs, state):
        earlier = {stream: state.get(stream, "") for stream in ("stdout", "stderr")}
        if command is None:
            return inputs | earlier
        previous_output = {
            f"PULUMI_COMMAND_{stream.upper()}": text
            for stream, text in earlier.items()
            if text and inputs["addPreviousOutputInEnv"]
        }
        output = Output(self.log, LOGGED[inputs.get("logging", "stdoutAndStderr")])
        if trouble := self.execute(command, inputs, previous_output, output):
            # Whatever `logging` says.
            raise Failure(f"{trouble}: running {json.dumps(command)}:\n{output.text()}")
        if output.line_too_long:
            raise Failure("a logged line passed 64 KiB, at which the real plugin hangs for good")
        return inputs | {stream: output.text(stream).removesuffix("\n") for stream in earlier}


class Output:
    def __init__(self, log, logged_streams):
        self.line_too_long = False
        self._log, self._logged_streams = log, logged_streams
        self._lines = []

    def gather(self, send_stdin, stdout, stderr):
        """Returns when both streams have ended, which a background child can put off."""
        threading.Thread(target=send_stdin, daemon=True).start()
        reader = threading.Thread(target=self._follow, args=["stderr", stderr])
        reader.start()
        self._follow("stdout", stdout)
        reader.join()

    def text(self, stream=None):
        return "".join(line for source, line in self._lines if stream in (None, source))

    def _follow(self, stream, file):
        for raw in file:
            line = raw.decode(errors="replace")
            self._lines.append((stream, line))
            if stream in self._logged_streams:
                self.line_too_long |= len(raw) > LONGEST_LOGGED_LINE
                self._log("INFO", line.rstrip("\r\n"), ephemeral=True)
