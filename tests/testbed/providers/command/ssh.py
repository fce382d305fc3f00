"""Real SSH, dialled as the plugin does it: no known_hosts, no ssh_config, no keep-alive."""

import contextlib
import io
import logging
import os
import socket
import time

import paramiko
from paramiko.common import MSG_CHANNEL_FAILURE, cMSG_CHANNEL_REQUEST

from ..resource import Failure

TROUBLE = (OSError, EOFError, paramiko.SSHException)
LONGEST_PAUSE = 5

logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextlib.contextmanager
def session(connection, log):
    with contextlib.ExitStack() as transports:
        if proxy := connection.get("proxy"):
            try:
                hop = transports.enter_context(_dial("Dial proxy", proxy, log))
                transport = _dial_through(hop, connection, log)
            except Failure as failure:
                raise Failure(f"proxy: {failure}") from None
        else:
            transport = _dial("Dial", connection, log)
        transports.enter_context(transport)
        try:
            yield transport.open_session()
        except TROUBLE as error:
            raise Failure(f"ssh: {error!r}") from None


def set_variable(channel, name, value, log, *, required):
    # paramiko's own method does not ask whether the server agreed.
    request = paramiko.Message()
    request.add_byte(cMSG_CHANNEL_REQUEST)
    request.add_int(channel.remote_chanid)
    request.add("env", True, name, value)
    transport, refusals = channel.get_transport(), []

    def note_refusal(_channel, message):
        refusals.append(message)
        channel.event.set()

    handlers = transport._channel_handler_table
    transport._channel_handler_table = {**handlers, MSG_CHANNEL_FAILURE: note_refusal}
    channel._event_pending()
    transport._send_user_message(request)
    channel.event.wait()
    transport._channel_handler_table = handlers
    if refusals:
        advice = "This only works if your SSH server is configured to accept it via AcceptEnv."
        log("ERROR" if required else "WARNING", f"Unable to set '{name}'. {advice}")
        if required:
            raise Failure(f'could not set environment variable "{name}": ssh: setenv failed')


def run(channel, command, stdin, output):
    def send_stdin():
        with contextlib.suppress(*TROUBLE):
            channel.sendall(stdin.encode())
            channel.shutdown_write()

    channel.exec_command(command)
    output.gather(send_stdin, channel.makefile("rb"), channel.makefile_stderr("rb"))
    if (status := channel.recv_exit_status()) == -1:
        return "wait: remote command exited without exit status or exit signal"
    return f"Process exited with status {status}" if status else None


def _dial(what, target, log):
    credentials = _Credentials(target)

    def attempt():
        address = target["host"], target["port"]
        connection = socket.create_connection(address, target["perDialTimeout"] or None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Go's dialler has the kernel probe an idle connection every 15 seconds.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15)
        return credentials.log_in(connection)

    return _retry(what, target, log, attempt)


def _dial_through(hop, target, log):
    credentials, address = _Credentials(target), (target["host"], target["port"])
    tunnel = _retry(
        "Dial from proxy", target, log, lambda: hop.open_channel("direct-tcpip", address, ("", 0))
    )
    # The plugin retries the handshake on this same tunnel, which its first failure has closed.
    return _retry("Dial", target, log, lambda: credentials.log_in(tunnel))


def _retry(what, target, log, attempt):
    limit = target["dialErrorLimit"]
    dials, pause = 0, 0.1
    while True:
        dials += 1
        try:
            return attempt()
        except TROUBLE as error:
            if -1 < limit < dials:
                raise Failure(f"after {dials - 1} failed attempts: {error}") from None
        shown = "inf" if limit == -1 else limit
        log("INFO", f"{what} {dials}/{shown} failed: retrying", ephemeral=True)
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE)


class _Credentials:
    def __init__(self, target):
        self._user = target["user"]
        self._host_key = _host_key(target["hostKey"]) if "hostKey" in target else None
        self._keys = [_private_key(target)] if "privateKey" in target else []
        # The agent is dialled even when there is a key.
        if path := target.get("agentSocketPath", os.environ.get("SSH_AUTH_SOCK")):
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(path)
            except OSError as error:
                raise Failure(f"dial unix {path}: connect: {error.strerror}") from None
            agent = paramiko.agent.AgentSSH()
            agent._connect(connection)
            self._keys += agent.get_keys()

    def log_in(self, connection):
        transport = paramiko.Transport(connection)
        try:
            if self._host_key and self._host_key.get_name() != "ssh-rsa":
                transport.get_security_options().key_types = [self._host_key.get_name()]
            elif self._host_key:
                transport.get_security_options().key_types = ["rsa-sha2-512"]
            transport.start_client()
            if self._host_key and transport.get_remote_server_key() != self._host_key:
                raise paramiko.SSHException("ssh: handshake failed: ssh: host key mismatch")
            for key in self._keys:
                with contextlib.suppress(paramiko.AuthenticationException):
                    transport.auth_publickey(self._user, key)
                    return transport
            raise paramiko.SSHException("ssh: handshake failed: ssh: unable to authenticate")
        except BaseException:
            transport.close()
            connection.close()
            raise


def _host_key(text):
    try:
        return paramiko.hostkeys.HostKeyEntry.from_line(f"host {text.strip()}").key
    except (AttributeError, ValueError, paramiko.hostkeys.InvalidHostKey, paramiko.SSHException):
        raise Failure("failed to parse host key: ssh: no key found") from None


def _private_key(target):
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with contextlib.suppress(paramiko.SSHException, ValueError):
            text = io.StringIO(target["privateKey"])
            return kind.from_private_key(text, target.get("privateKeyPassword"))
    raise Failure("ssh: no key found")
