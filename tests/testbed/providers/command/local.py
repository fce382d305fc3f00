"""command:local:Command"""

import contextlib
import os
import subprocess

from .common import Command


class LocalCommand(Command):
    def problems(self, inputs):
        unmodelled = inputs.keys() & {"archivePaths", "assetPaths"}
        return super().problems(inputs) + [(key, "not in the stand-in") for key in unmodelled]

    def execute(self, command, inputs, previous_output, output):
        try:
            process = subprocess.Popen(
                [*(inputs.get("interpreter") or ["/bin/sh", "-c"]), command],
                cwd=inputs.get("dir"),
                env=os.environ | inputs.get("environment", {}) | previous_output,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            return f"fork/exec: {error}"

        def send_stdin():
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(inputs.get("stdin", "").encode())

        output.gather(send_stdin, process.stdout, process.stderr)
        return f"exit status {process.returncode}" if process.wait() else None
