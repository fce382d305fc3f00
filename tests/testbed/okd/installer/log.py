"""The installer's two logs and its ways to fail (cmd/openshift-install/command/log.go)."""

import json
import sys
import time

LEVELS = ("trace", "debug", "info", "warning", "error", "fatal")
BAD_INSTALL_CONFIG, BOOTSTRAP_FAILED, INSTALL_FAILED, OPERATORS_UNSTABLE = 3, 5, 6, 7
INTERRUPTED = 8


class Fatal(Exception):
    def __init__(self, message, exit_code=1):
        super().__init__(message)
        self.exit_code = exit_code


class Log:
    """Standard error from the chosen level up; everything to `.openshift_install.log`."""

    def __init__(self, directory, level):
        self._file = directory / ".openshift_install.log"
        self._threshold = LEVELS.index("warning" if level == "warn" else level)
        self._said = set()

    def __call__(self, level, message):
        if LEVELS.index(level) >= self._threshold:
            print(f"level={level} msg={message}", file=sys.stderr, flush=True)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        with self._file.open("a") as file:
            file.write(f'time="{now}" level={level} msg={json.dumps(message)}\n')

    def once(self, level, message):
        if message not in self._said:
            self._said.add(message)
            self(level, message)
