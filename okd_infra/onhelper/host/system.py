"""Runs programs, writes files and reports progress."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from .. import paths

T = TypeVar("T")
NOT_INSTALLED = 127  # the exit code for a program that is missing
_SHOWN_LINES = 15
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_RUNNING = ("active", "reloading", "refreshing")


class Failure(Exception):
    """An error whose text is shown to the user, with no traceback."""


def say(text: str) -> None:
    """Reports progress on standard error. Standard output carries the result, which is secret."""
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()


def run(*argv: str | Path, environment: Mapping[str, str] = {}) -> str:
    """Runs a program and returns its standard output. Raises Failure if it fails."""
    process = run_unchecked(*argv, environment=environment)
    if process.returncode:
        command = " ".join(map(str, argv))
        raise Failure(f"{command} failed:\n{last_lines(process.stdout + process.stderr)}")
    return process.stdout


def run_into(file: Path, *argv: str | Path) -> None:
    file.touch(0o600)
    with file.open("wb") as output:
        process = run_unchecked(*argv, output=output)
    if process.returncode:
        raise Failure(f"{' '.join(map(str, argv))} failed:\n{last_lines(process.stderr)}")


def succeeds(*argv: str | Path) -> bool:
    return run_unchecked(*argv).returncode == 0


def output_of(*argv: str | Path) -> str:
    """All that a program prints, whether or not it succeeds."""
    process = run_unchecked(*argv)
    return process.stdout + process.stderr


def run_unchecked(
    *argv: str | Path, environment: Mapping[str, str] = {}, output: IO[bytes] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a program, and leaves it to the caller to look at the exit code."""
    path = f"{paths.TOOLS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    try:
        return subprocess.run(
            argv,
            env={"PATH": path, "LC_ALL": "C.UTF-8", "HOME": str(paths.HOME), **environment},
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(argv, NOT_INSTALLED, "", f"{argv[0]} is not installed")


def running(*units: str) -> set[str]:
    states = output_of("systemctl", "is-active", *units).split() if units else []
    return {unit for unit, state in zip(units, states) if state in _RUNNING}


def has_address(address: str) -> bool:
    return bool(run("ip", "-oneline", "address", "show", "to", address))


def last_lines(text: str) -> str:
    """The end of a program's output. A long line keeps both ends, as Go puts the cause last."""
    lines = text.strip().splitlines()[-_SHOWN_LINES:]
    shown = (line if len(line) <= 500 else f"{line[:200]} ... {line[-295:]}" for line in lines)
    return "\n".join(f"  {line}" for line in shown)


def write(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Writes a file atomically, even if the power fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A timer and a step may write the same file at once.
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def ensure_jobs_folder() -> None:
    """Creates `paths.JOBS`, which is in memory, and so is missing after a reboot."""
    paths.JOBS.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """Yields a temporary folder. It is in memory, because it may hold secrets."""
    ensure_jobs_folder()
    with tempfile.TemporaryDirectory(dir=paths.JOBS) as folder:
        yield Path(folder)


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Waits for the lock of this name, which all processes of the program share, and holds it."""
    with (paths.HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value).encode())


def json_that_is_yaml(value: object) -> bytes:
    """Encodes JSON that YAML parsers accept: emoji unescaped, and control characters escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def read_stored(path: Path, newest_format: int) -> dict[str, Any]:
    """Reads a versioned JSON file. A missing file is empty, and a missing format number is 1."""
    stored: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    if stored.get("format", 1) > newest_format:
        raise Failure(f"A newer okd-infra has written {path}. Upgrade yours.")
    return stored


def delete(*targets: Path) -> None:
    for target in targets:
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)


def relabel(*targets: Path) -> None:
    """Gives files the SELinux label that their path requires."""
    if targets and Path("/sys/fs/selinux/enforce").exists():
        run("restorecon", "-R", "-i", *targets)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def wait_for(condition: Callable[[], T | None], seconds: float, interval: float = 0.5) -> T | None:
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(interval)
    return result or None


class Progress:
    """Reports a status when it changes, and repeats it every 30 seconds."""

    def __init__(self) -> None:
        self._began = self._reported_at = time.monotonic()
        self._last_text = ""

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return f"{minutes}m{seconds:02}s"

    def retry(
        self,
        action: Callable[[], object],
        text: str,
        seconds: float,
        retry_on: type[Failure] = Failure,
        interval: float = 1,
    ) -> Failure | None:
        """Repeats `action` while it raises `retry_on`. Returns the last error on a time-out."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                action()
                return None
            except retry_on as error:
                if time.monotonic() >= deadline:
                    return error
            self.report(text)
            time.sleep(interval)

    def report(self, text: str) -> None:
        if text != self._last_text or time.monotonic() - self._reported_at > 30:
            say(f"{self.elapsed} {text}")
            self._last_text, self._reported_at = text, time.monotonic()
