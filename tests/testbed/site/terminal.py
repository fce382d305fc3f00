"""A command on a terminal of 80 by 24, with what a user would see there."""

import contextlib
import os
import pty
import subprocess
import termios
import threading

import pyte

from ..waiting import wait_until

COLUMNS, ROWS = 80, 24


class Terminal:
    def __init__(self, argv, *, cwd, env):
        self._screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
        self._stream, self._lock = pyte.ByteStream(self._screen), threading.Lock()
        own_end, its_end = pty.openpty()
        termios.tcsetwinsize(its_end, (ROWS, COLUMNS))
        self._process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", *argv],
            cwd=cwd,
            env=env | {"TERM": "xterm"},
            stdin=its_end,
            stdout=its_end,
            stderr=its_end,
        )
        os.close(its_end)
        self._reader = threading.Thread(target=self._read, args=[own_end], daemon=True)
        self._reader.start()

    @property
    def screen(self):
        with self._lock:
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    @property
    def lines(self):
        """Those that have scrolled off the screen, and those on it."""
        gone = self._screen.history.top
        scrolled = ["".join(line[x].data for x in range(COLUMNS)).rstrip() for line in gone]
        return scrolled + self.screen.splitlines()

    def wait_for(self, text, timeout=300):
        """Returns the screen that showed it."""
        return wait_until(lambda: text in (seen := self.screen) and seen, repr(text), timeout)

    def finish(self):
        self.returncode = self._process.wait()
        self._reader.join()
        return self

    def _read(self, descriptor):
        with contextlib.suppress(OSError):  # which is how the end of a terminal's output shows
            while data := os.read(descriptor, 65536):
                with self._lock:
                    self._stream.feed(data)
        os.close(descriptor)
