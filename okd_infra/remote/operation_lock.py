"""Lets one operation at a time change a lab, from any workstation.

The lock is a flock on each helper, held by an SSH session, so it ends when the command ends. A
helper that is down holds no lock, and is locked as soon as it answers again. During that time, a
second flock on the workstation still excludes other operations from the same workstation.
"""

import fcntl
import getpass
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from okd_infra.errors import UserError
from okd_infra.onhelper import paths
from okd_infra.plan import Machine
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import SSH_FAILED, Shell

_FILE = str(paths.OPERATION_LOCK)
_SHOW_IF_HELD = '[ ! -e "$0" ] || flock -sn "$0" true || cat "$0"'
_IS_HOLDER = "OKD_INFRA_OPERATION"  # in the environment of the updates that the holder runs
_HEARTBEAT_SECONDS = 2
_TIMEOUT_SECONDS = 60  # a helper frees the lock after this long without a heartbeat


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "somebody"


@dataclass(frozen=True)
class Holder:
    """Who holds the lock. The fields are the keys of the JSON in the lock file."""

    verb: str  # the okd-infra command
    place: str = field(default_factory=lambda: f"{_user()}@{socket.gethostname()}")
    since: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC")
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def parse(cls, text: str) -> "Holder | None":
        try:
            saved = json.loads(text)
            return cls(saved["verb"], saved["place"], saved["since"], saved["id"])
        except (ValueError, KeyError):
            return None

    def text(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        return f"okd-infra {self.verb}, begun by {self.place} at {self.since}"


class Busy(UserError):
    def __init__(self, other: Holder | None) -> None:
        super().__init__(
            f"another operation is running{f': {other}' if other else ''}\n"
            "  wait for it, and run this command again; "
            "the lock of one that was killed ends by itself within a minute"
        )


class OperationLock:
    def __init__(self, sessions: Sequence["_Session"]) -> None:
        self._sessions = sessions

    def recheck(self) -> None:
        """Raises if another operation runs, or has run since this one began."""
        for session in self._sessions:
            session.renew()


@contextmanager
def held(access: Access, command: str) -> Iterator[OperationLock]:
    holder = Holder(command)
    with ExitStack() as cleanup:
        cleanup.enter_context(_on_workstation(access.plan.tag, holder))
        access.absent_helpers()  # so that one that is down gets a short timeout
        sessions = []
        # Always in the same order, so that two operations cannot each get one helper.
        for helper in access.plan.helpers:
            sessions.append(session := _Session(access, helper, holder))
            cleanup.callback(session.close)
            session.renew()
        for session in sessions:
            session.keep_alive()
        os.environ[_IS_HOLDER] = command
        cleanup.callback(os.environ.pop, _IS_HOLDER, None)
        yield OperationLock(sessions)


def is_own_update() -> bool:
    """Tells whether the command that holds the lock runs this update."""
    return _IS_HOLDER in os.environ


def other_holder(access: Access) -> Holder | None:
    """Asks the first helper that answers who holds the lock."""
    if is_own_update():  # without a login, since the first helper may be down
        return None
    for helper in access.plan.helpers:
        with suppress(UserError), access.shell(helper) as shell:
            return other_holder_on(shell)
    return None


def other_holder_on(shell: Shell) -> Holder | None:
    """Asks one helper who holds the lock. The holder's own update gets None."""
    if is_own_update():
        return None
    output = shell.run(["sudo", "-n", "sh", "-c", _SHOW_IF_HELD, _FILE])
    return Holder.parse(output.rpartition("\n")[2])  # after the lines of a login script


class _Session:
    """The lock on one helper."""

    def __init__(self, access: Access, helper: Machine, holder: Holder) -> None:
        # No host key is pinned: an operation may replace the helper, and this sends no secret.
        self._access, self._helper, self._holder = replace(access, host_keys={}), helper, holder
        self._ssh: subprocess.Popen[bytes] | None = None
        self._is_first_try = True
        self._other_holder: Holder | None = None
        self._mutex, self._closed = threading.Lock(), threading.Event()

    def keep_alive(self) -> None:
        """Starts the heartbeat. From the first beat on, the helper remembers this holder."""
        with self._mutex:
            self._answers_heartbeat()
        threading.Thread(target=self._beat, daemon=True).start()

    def renew(self) -> None:
        with self._mutex:
            if not (self._answers_heartbeat() or self._closed.is_set()):
                self._acquire()
        if self._other_holder:
            raise UserError(
                f"another operation ran while {self._helper.name} was out of reach: "
                f"{self._other_holder}\n  see okd-infra status, and run this command again"
            )

    def close(self) -> None:
        self._closed.set()
        if self._mutex.locked() and (ssh := self._ssh):
            ssh.kill()  # this wakes a thread that waits for a helper that is off
        with self._mutex:
            self._disconnect()

    def _beat(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            with suppress(UserError):  # the operation's next recheck raises it again
                self.renew()

    def _answers_heartbeat(self) -> bool:
        if not (self._ssh and self._ssh.stdin):
            return False
        with suppress(OSError):
            self._ssh.stdin.write(b"\n")
            if self._read_line():
                return True
        self._disconnect()
        return False

    def _acquire(self) -> None:
        is_first_try, self._is_first_try = self._is_first_try, False
        if not (line := self._connect()):
            if self._disconnect() != SSH_FAILED and is_first_try:
                print(f"warning: {self._helper.name} cannot hold the lock", file=sys.stderr)
            return
        answer = json.loads(line)
        other = Holder.parse(answer["other"])
        if not answer["is_taken"]:
            self._disconnect()
            if other != self._holder:  # otherwise our own last session has not timed out yet
                raise Busy(other)
        elif other not in (None, self._holder) and not is_first_try:
            self._other_holder = other

    def _connect(self) -> bytes:
        """Starts the session that takes the lock. Returns the helper's answer, or b"" if none."""
        script = files("okd_infra.onhelper").joinpath("standalone/hold_lock.py").read_text()
        arguments = _FILE, str(_TIMEOUT_SECONDS), self._holder.text()
        command = shlex.join(["sudo", "-n", "python3", "-c", script, *arguments])
        with self._access.shell(self._helper) as shell:
            program, *options = shell.argv(command)
            self._ssh = subprocess.Popen(
                [program, "-o", "ServerAliveInterval=5", *options],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            # A login script may print lines of its own first.
            return next((line for line in iter(self._read_line, b"") if b"is_taken" in line), b"")

    def _read_line(self) -> bytes:
        """Reads with a timeout: a helper whose disk hangs accepts the login and then is silent."""
        assert self._ssh
        assert self._ssh.stdout
        timer = threading.Timer(_TIMEOUT_SECONDS / 2, self._ssh.kill)
        timer.daemon = True
        timer.start()
        try:
            return self._ssh.stdout.readline()
        finally:
            timer.cancel()

    def _disconnect(self) -> int | None:
        """Ends the session, and returns the exit status of ssh."""
        if not (ssh := self._ssh):
            return None
        self._ssh = None
        with ssh:
            try:
                ssh.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                ssh.kill()
        return ssh.returncode


@contextmanager
def _on_workstation(tag: str, holder: Holder) -> Iterator[None]:
    path = Path.home() / ".cache/okd-infra" / f"{tag}.lock"
    with ExitStack() as cleanup:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = cleanup.enter_context(path.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.write_text(holder.text())
        except BlockingIOError:
            raise Busy(Holder.parse(path.read_text())) from None
        except OSError as error:
            raise UserError(
                f"{path} cannot be locked: {error.strerror}\n  make that folder writable"
            ) from None
        yield
