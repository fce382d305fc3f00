"""Shows a phase's latest progress on the terminal, below Pulumi's table.

Pulumi puts progress in the table's last column, which begins beyond column 80.
"""

import io
import os
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import TextIO

_SECONDS_BETWEEN_DRAWS = 0.03  # Pulumi erases the line whenever it draws its table
_COLUMNS_FOR_PULUMI = 10  # where Pulumi says that the table can be scrolled
_LOCAL_MODES = 3  # an index into the result of tcgetattr


class _Progress(io.TextIOBase):
    """Passes text on, and remembers its last line."""

    def __init__(self, target: TextIO) -> None:
        self._target, self.last_line = target, ""

    def write(self, text: str) -> int:
        if text.strip():
            self.last_line = text.strip().splitlines()[-1]
        return self._target.write(text)


def say(text: str) -> None:
    """Reports progress. Standard output is reserved for the step's result."""
    print(text, file=sys.stderr)


@contextmanager
def shown(phase: str) -> Iterator[None]:
    progress, has_ended = _Progress(sys.stderr), threading.Event()
    drawing = threading.Thread(target=_keep_drawing, args=[phase, progress, has_ended])
    drawing.start()
    try:
        with redirect_stderr(progress):
            yield
    finally:
        has_ended.set()
        drawing.join()


def _keep_drawing(phase: str, progress: _Progress, has_ended: threading.Event) -> None:
    with suppress(OSError, termios.error), io.FileIO("/dev/tty", "w") as terminal:
        while not has_ended.wait(_SECONDS_BETWEEN_DRAWS):
            _draw(terminal, f"{phase}: {progress.last_line}")
        _draw(terminal, "")


def _draw(terminal: io.FileIO, text: str) -> None:
    # Pulumi turns the terminal's signals off while it shows the table, and only then.
    if termios.tcgetattr(terminal)[_LOCAL_MODES] & termios.ISIG:
        return
    width = os.get_terminal_size(terminal.fileno()).columns - _COLUMNS_FOR_PULUMI
    printable = "".join(filter(str.isprintable, text))
    terminal.write(f"\r{printable[:width].ljust(width)}\r".encode())
