"""A node's SSH server. It knows the commands of an etcd backup, and runs no shell."""

import contextlib
import io
import logging
import posixpath
import shlex
import shutil
import tarfile
import threading
import time

import paramiko

from .. import certificates

BACKUP = "/usr/local/bin/cluster-backup.sh"
LOG_CHANNEL = "testbed.sshd"
# A port probe is no reason for a traceback on standard error.
logging.getLogger(LOG_CHANNEL).addHandler(logging.NullHandler())


class Refused(Exception):
    def __init__(self, message, status=1):
        super().__init__(message)
        self.status = status


class Server(paramiko.ServerInterface):
    """Lets core in with `keys`. The node's / is a folder beside its disks."""

    def __init__(self, guest, keys, system=None):
        self.control_plane = None
        self._guest = guest
        self._keys = {key.split()[1] for key in keys}
        self._root = guest.hardware.directory / "root"
        host_key = (system or {}).get("host_key") or certificates.new_key()
        if system:
            system.save(host_key=host_key)
        self._host_key = paramiko.ECDSAKey.from_private_key(io.StringIO(host_key))
        guest.listen(22, self._serve)

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        is_known = username == "core" and key.get_base64() in self._keys
        return paramiko.AUTH_SUCCESSFUL if is_known else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        if kind == "session":
            return paramiko.OPEN_SUCCEEDED
        return paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_exec_request(self, channel, command):
        threading.Thread(target=self._answer, args=[channel, command.decode()], daemon=True).start()
        return True

    def _serve(self, connection):
        with paramiko.Transport(connection) as transport:
            transport.set_log_channel(LOG_CHANNEL)
            transport.add_server_key(self._host_key)
            with contextlib.suppress(paramiko.SSHException, EOFError):
                transport.start_server(server=self)
                transport.join()

    def _answer(self, channel, line):
        self._guest.record.commands.append(line)
        status = 0
        with contextlib.suppress(OSError, EOFError):
            try:
                for command in line.split(" && "):
                    channel.sendall(self._run(shlex.split(command)))
            except Refused as refusal:
                channel.sendall_stderr(f"{refusal}\n".encode())
                status = refusal.status
            channel.send_exit_status(status)
            channel.shutdown_write()
            # Closing could overtake the reply to the request that started this thread.
            time.sleep(0.1)
            channel.close()

    def _run(self, words):
        match words:
            case ["sudo", "-n" | "-E", *rest]:
                return self._run(["sudo", *rest])
            case ["true"] | ["sudo", "true"]:
                return b""
            case ["hostname"]:
                return f"{self._guest.hostname}\n".encode()
            case ["sudo", script, folder] if script == BACKUP and self.control_plane:
                return self._back_up(self._local(folder))
            case ["sudo", "tar", "-C", folder, "-cf", "-", "."]:
                if not self._local(folder).is_dir():
                    raise Refused(f"tar: {folder}: Cannot open: No such file or directory", 2)
                packed = io.BytesIO()
                with tarfile.open(fileobj=packed, mode="w") as archive:
                    archive.add(self._local(folder), ".")
                return packed.getvalue()
            case ["sudo", "rm", "-rf", folder]:
                shutil.rmtree(self._local(folder), ignore_errors=True)
                return b""
        raise Refused(f"{shlex.join(words)}: not a command of the rehearsal lab's nodes", 127)

    def _local(self, path):
        return self._root / posixpath.normpath(posixpath.join("/home/core", path)).lstrip("/")

    def _back_up(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        now = time.strftime("%Y-%m-%d_%H%M%S")
        self.control_plane.save_snapshot(folder / f"snapshot_{now}.db")
        with tarfile.open(folder / f"static_kuberesources_{now}.tar.gz", "w:gz") as archive:
            archive.add(
                self.control_plane.directory / "serving.pem", "static-pod-resources/tls.pem"
            )
        return b"snapshot db and kube resources are successfully saved\n"
