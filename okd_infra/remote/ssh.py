"""Runs the workstation's `ssh` to a helper, and through it to nodes, with only the stack's keys."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from okd_infra.errors import UserError
from okd_infra.onhelper import paths
from okd_infra.onhelper.protocol import Request, Result, Rpc
from okd_infra.remote import archive

SSH_FAILED = 255
_SHOWN_LINES = 15
_LS_FOUND_NOTHING = 2
# Pulumi passes a command's progress output to its next run in one environment variable, and Linux
# cannot start a program with a variable of 128 KiB or more.
_MAX_PROGRESS_BYTES = 96 * 1024
# A Shell's commands on the helper share one login, which ends when it has been idle for 2 seconds.
# The socket's path is relative to the Shell's folder, because a full path can be too long for it.
_SHARED_LOGIN = "-o", "ControlMaster=auto", "-o", "ControlPath=socket", "-o", "ControlPersist=2"


class Destination(NamedTuple):
    user: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Destination":
        user, _, place = text.partition("@")
        host, _, port = place.partition(":")
        return cls(user, host, int(port or 22))


@dataclass(frozen=True)
class Login:
    """The address of a helper, and the user who logs in to it."""

    name: str
    address: str
    user: str
    jump_host: str | None


class Host(Protocol):
    """A node to log in to. A step that has no plan uses a `Peer`."""

    @property
    def name(self) -> str: ...
    @property
    def ip(self) -> object: ...


class Peer(NamedTuple):
    name: str
    ip: str


class Unreachable(UserError):
    pass


class LoginDenied(Unreachable):
    pass


class UnknownHost(UserError):
    pass


def program_line(rpc: Rpc[Any, Any]) -> str:
    return f"sudo -n python3 {paths.PROGRAM} {rpc.name}"


@contextmanager
def shell(
    login: Login, private_key: str, host_key: str | None, earlier_keys: Sequence[str] = ()
) -> Iterator["Shell"]:
    """Opens a `Shell`. Without a `host_key`, it trusts the first one that it sees."""
    if not shutil.which("ssh"):
        raise UserError("ssh is not installed\n  install the OpenSSH client")
    with tempfile.TemporaryDirectory(prefix="okd-infra-") as folder:
        yield Shell(Path(folder), login, [private_key, *earlier_keys], host_key)


def unpacked(request: Mapping[str, Any]) -> AbstractContextManager["Shell"]:
    """Opens a `Shell` from the `Access.packed_login` in a step's request."""
    login, earlier_keys = Login(**request["login"]), request.get("earlier_keys", [])
    return shell(login, request["private_key"], request["host_key"], earlier_keys)


class Shell:
    def __init__(
        self, folder: Path, login: Login, keys: Sequence[str], host_key: str | None
    ) -> None:
        self.login, self._folder, self._progress_bytes = login, folder, 0
        self.login_seconds = 0  # how long `run` retries while a node denies our keys
        self.connect_seconds: int | None = None  # in place of the usual timeout
        self._config, self._known_hosts = folder / "config", folder / "known"
        config = self._config_text(folder, is_pinned=bool(host_key))
        for number, key in enumerate(dict.fromkeys(keys)):
            (file := folder / f"key-{number}").touch(0o600)
            file.write_bytes(key.encode())
            config += f'  IdentityFile "{file}"\n'  # in the last section, which is for every host
        self._known_hosts.write_text(f"helper {host_key}\n" if host_key else "")
        self._config.write_text(config)

    @property
    def host_key(self) -> str:
        return " ".join(self._known_hosts.read_text().split()[1:3])

    def argv(
        self, line: str = "", *, node: Host | None = None, tty: bool = False, shared: bool = False
    ) -> list[str]:
        """Builds an ssh command line. With `shared`, it must run in the Shell's folder."""
        argv = ["ssh", "-F", str(self._config)]
        if tty:
            argv.append("-t")
        # With a shared login, ssh would hide the errors of the jump host.
        if shared and not (node or self.login.jump_host):
            argv += _SHARED_LOGIN
        if self.connect_seconds:
            argv += ["-o", f"ConnectTimeout={self.connect_seconds}"]
        argv += ["-o", f"HostName={node.ip}", "node"] if node else ["helper"]
        return [*argv, line] if line else argv

    def run(
        self,
        words: Sequence[str],
        *,
        node: Host | None = None,
        stdin: str = "",
        source: IO[bytes] | None = None,
        into: IO[bytes] | None = None,
        tolerates: int = 0,  # an exit status that is not an error
    ) -> str:
        deadline = time.monotonic() + (self.login_seconds if node else 0)
        while True:
            try:
                return self._run(shlex.join(words), node, stdin, source, into, tolerates)
            except LoginDenied:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(1)

    def _run(
        self,
        line: str,
        node: Host | None,
        stdin: str,
        source: IO[bytes] | None,
        into: IO[bytes] | None,
        tolerates: int,
    ) -> str:
        done = subprocess.run(
            self.argv(line, node=node, shared=True),
            cwd=self._folder,
            input=None if source else stdin.encode(),
            stdin=source,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        output = (done.stdout or b"").decode(errors="replace")
        if done.returncode != tolerates:
            # A node's scripts print errors on standard output. A helper's output may hold secrets.
            shown = output.strip().splitlines()[-_SHOWN_LINES:] if node else []
            self._check_exit(done.returncode, done.stderr.decode(errors="replace"), shown, node)
        return output

    def reaches(self, node: Host) -> bool:
        try:
            self.run(["true"], node=node)
        except Unreachable:
            return False
        return True

    def call(self, rpc: Rpc[Request, Result], request: Request) -> Result:
        """Runs a command of the helper's program, and returns its result."""
        answer = self.run([*self._program, rpc.name], stdin=json.dumps(request))
        return rpc.decode(json.loads(answer))

    def follow(self, rpc: Rpc[Request, Result], request: Request) -> Result:
        """Runs a command of the helper's program, with its progress on our standard error."""
        argv, pipe = self.argv(shlex.join([*self._program, rpc.name]), shared=True), subprocess.PIPE
        unshown: deque[str] = deque(maxlen=_SHOWN_LINES)
        with subprocess.Popen(
            argv,
            cwd=self._folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            errors="replace",
        ) as process:
            assert process.stdin and process.stdout and process.stderr
            with suppress(BrokenPipeError), process.stdin:  # ssh itself says why it has ended
                process.stdin.write(json.dumps(request))
            for line in process.stderr:
                self._progress_bytes += len(line.encode())
                if self._progress_bytes < _MAX_PROGRESS_BYTES:
                    print(line, end="", file=sys.stderr, flush=True)
                else:
                    unshown.append(line)
            answer = process.stdout.read()
        if process.returncode:
            failed = f"the step '{rpc.name}' on {self.login.name} failed, as shown above"
            raise UserError("".join([*unshown, failed]))
        return rpc.decode(json.loads(answer))

    @cached_property
    def _program(self) -> list[str]:
        """Returns the command line of this version's program, and uploads it if it is missing.

        After an upgrade of okd-infra, the helper has only the old program, and `pulumi up` may be
        impossible until the cluster is restored. Until then, the timers run the old program.
        """
        folder = f"{paths.PROGRAM}-{archive.program_digest()}"
        if not self.run(["sudo", "-n", "ls", "-d", folder], tolerates=_LS_FOUND_NOTHING):
            self.run(["sudo", "-n", "python3", "-"], stdin=archive.delivery_script(activate=False))
        return ["sudo", "-n", "python3", folder]

    def run_once_up(
        self, seconds: float, words: Sequence[str] = ("true",), stdin: str = ""
    ) -> None:
        """Runs a command as soon as SSH works.

        A machine that refuses the connection is booting, and gets three times as long.
        """
        began = time.monotonic()
        while True:
            try:
                self.run(words, stdin=stdin)
                return
            except Unreachable as error:
                is_booting = "Connection refused" in str(error)
                if time.monotonic() - began > seconds * (3 if is_booting else 1):
                    raise
            time.sleep(0.2)

    def jump_host_error(self, gateway: str) -> str | None:
        """Returns the reason why the login to the jump host fails, or None if it works."""
        argv = ["ssh", "-F", str(self._config), "-W", f"{gateway}:22", "jump"]
        done = subprocess.run(argv, input="", capture_output=True, text=True, errors="replace")
        # Once logged in, only the forwarding can fail, and the gateway need not run sshd.
        has_logged_in = not done.returncode or "stdio forwarding failed" in done.stderr
        return None if has_logged_in else " ".join(done.stderr.split())

    def _check_exit(
        self, status: int, errors: str, output: Sequence[str], node: Host | None
    ) -> None:
        stderr = errors.strip()
        name, address = (node.name, str(node.ip)) if node else (self.login.name, self.login.address)
        if status == SSH_FAILED and "Host key verification failed" in stderr:
            raise UnknownHost(
                f"{self.login.name} at {self.login.address} shows another host key than the pinned "
                "one\n  if you rebuilt it, set helper.hostKey, or run pulumi up --refresh for a VM"
            )
        if status == SSH_FAILED:
            reason = stderr.splitlines()[0] if stderr else "the connection broke"
            kind = LoginDenied if "Permission denied" in stderr else Unreachable
            raise kind(f"no SSH to {name} at {address}: {reason}\n  {self._advice(stderr)}")
        if status and (library := re.search(r"No module named '(\w+)'", stderr)):
            raise UserError(
                f"{name} lacks a Python library that this version of okd-infra needs\n"
                f"  run pulumi up; if the cluster is down, install python3-{library[1]} on {name}"
            )
        if status:
            shown = "\n".join([*output, stderr]).strip()
            raise UserError(shown or f"a command on {name} ended with status {status}")

    def _advice(self, stderr: str) -> str:
        if "Permission denied" in stderr:
            return "check that sshPrivateKey logs in there, and helper.user"
        if self.login.jump_host:
            return "check that it runs, and that helper.jumpHost reaches network.cidr"
        return (
            "check that it runs, its bridge and VLAN, and network.gateway; "
            "if this machine has no route there, set helper.jumpHost"
        )

    def _config_text(self, folder: Path, *, is_pinned: bool) -> str:
        unchecked = {"StrictHostKeyChecking": "no", "UserKnownHostsFile": f'"{folder}/others"'}
        hosts: dict[str, dict[str, object]] = {
            "helper": {
                "HostName": self.login.address,
                "User": self.login.user,
                "HostKeyAlias": "helper",
                "UserKnownHostsFile": f'"{self._known_hosts}"',
                "StrictHostKeyChecking": "yes" if is_pinned else "accept-new",
            },
            # Nodes make their keys at install, and are reached through the pinned helper.
            "node": {"User": "core", "ProxyJump": "helper", **unchecked},
        }
        if self.login.jump_host:
            # The jump host only forwards the session. The helper's key is checked end to end.
            user, host, port = Destination.parse(self.login.jump_host)
            hosts["jump"] = {"HostName": host, "User": user, "Port": port, **unchecked}
            hosts["helper"]["ProxyJump"] = "jump"
        hosts["*"] = {
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "BatchMode": "yes",
            "ConnectTimeout": 10,
            "ServerAliveInterval": 15,
            "GlobalKnownHostsFile": "none",
            "UpdateHostKeys": "no",
            "LogLevel": "ERROR",
        }
        return "".join(
            f"Host {name}\n" + "".join(f"  {option} {value}\n" for option, value in options.items())
            for name, options in hosts.items()
        )
