"""A node's SSH server."""

import contextlib
import io
import logging
import re
import shlex
import threading
import time

import paramiko

from .. import certificates
from .commands import Commands, Refused
from .guest import KEYS

LOG_CHANNEL = "testbed.sshd"
# A port probe is no reason for a traceback on standard error.
logging.getLogger(LOG_CHANNEL).addHandler(logging.NullHandler())


class Server:
    """Lets core in with the keys in its file, which Ignition has written from `keys`."""

    def __init__(self, guest, keys, system=None):
        self.commands = Commands(guest)
        self._guest, self._file = guest, guest.root / KEYS.lstrip("/")
        if not (system and system.get("host_key")):
            guest.write_keys(keys)
        host_key = (system or {}).get("host_key") or certificates.new_key()
        if system:
            system.save(host_key=host_key)
        self._host_key = paramiko.ECDSAKey.from_private_key(io.StringIO(host_key))
        guest.listen(22, self._serve)

    def admits(self, key, source):
        lines = self._file.read_text().splitlines()
        return any(
            key in line.split()
            and all(source in listed.split(",") for listed in re.findall('from="(.*?)"', line))
            for line in lines
        )

    def _run(self, words, stdin):
        """What core may do with its own keys, and else the node's other commands."""
        root = self._guest.root
        match words:
            case ["realpath", path] if f"/home/core/{path}" == KEYS:
                return f"{KEYS}\n".encode()
            case ["cat", path] if path in (KEYS, KEYS.removeprefix("/home/core/")):
                return self._file.read_bytes()
            case ["install", "-m", "600", "/dev/stdin", path] if path.startswith(KEYS):
                (root / path[1:]).write_bytes(stdin.read())
            case ["mv", source, target] if target == KEYS:
                (root / source[1:]).replace(self._file)
            case ["sync", _]:
                pass
            case _:
                return self.commands.run(words, stdin)
        return b""

    def answer(self, channel, line):
        self._guest.record.commands.append(line)
        status = 0
        with contextlib.suppress(OSError, EOFError):
            try:
                for command in line.split(" && "):
                    channel.sendall(self._run(shlex.split(command), channel.makefile("rb")))
            except Refused as refusal:
                channel.sendall(refusal.output)
                channel.sendall_stderr(f"{refusal}\n".encode())
                status = refusal.status
            channel.send_exit_status(status)
            channel.shutdown_write()
            # Closing could overtake the reply to the request that started this thread.
            time.sleep(0.1)
            channel.close()

    def _serve(self, connection):
        with paramiko.Transport(connection) as transport:
            transport.set_log_channel(LOG_CHANNEL)
            transport.add_server_key(self._host_key)
            with contextlib.suppress(paramiko.SSHException, EOFError):
                transport.start_server(server=_Session(self, connection.getpeername()[0]))
                transport.join()


class _Session(paramiko.ServerInterface):
    def __init__(self, server, source):
        self._server, self._source = server, source

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        is_known = username == "core" and self._server.admits(key.get_base64(), self._source)
        return paramiko.AUTH_SUCCESSFUL if is_known else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        if kind == "session":
            return paramiko.OPEN_SUCCEEDED
        return paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_exec_request(self, channel, command):
        arguments = [channel, command.decode()]
        threading.Thread(target=self._server.answer, args=arguments, daemon=True).start()
        return True
