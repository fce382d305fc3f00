"""SSH keys, and a real sshd as jump host."""

import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from ..tools import find
from ..waiting import wait_until

NOBODY = 65534


class KeyPair:
    def __init__(self, path):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path], check=True
        )
        self.path = path
        self.private = path.read_text()
        self.public = path.with_suffix(".pub").read_text().strip()


class JumpHost:
    """Lets `USER@HOST[:PORT]` in by key, to forward connections and nothing else."""

    def __init__(self, network, destination, authorized_key, directory):
        directory.mkdir()
        target = urlsplit(f"//{destination}")
        self.host_key = KeyPair(directory / "host_key")
        self.namespace = network.named_host("jump", target.hostname)
        self.namespace.override_etc(
            "passwd",
            "".join(
                f"{user}:*:{NOBODY}:{NOBODY}::/:/bin/false\n"
                for user in ("sshd", target.username or "root")
            ),
        )
        config, pid_file = directory / "sshd_config", directory / "pid"
        config.write_text(
            f"Port {target.port or 22}\n"
            f"HostKey {self.host_key.path}\n"
            f"PidFile {pid_file}\n"
            f"AuthorizedKeysCommand /bin/echo {authorized_key}\n"
            "AuthorizedKeysCommandUser sshd\n"
            "AuthorizedKeysFile none\n"
            "AuthenticationMethods publickey\n"
        )
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self._process = subprocess.Popen(
            self.namespace.command(find("sshd"), "-D", "-f", config, "-E", directory / "log")
        )
        self._config, self._pid_file, self._key = config, pid_file, authorized_key
        wait_until(pid_file.exists, "the jump host to listen", timeout=20)

    def replace_key(self, key):
        self._config.write_text(self._config.read_text().replace(self._key, key))
        self._key = key
        self._pid_file.unlink()
        self._process.send_signal(signal.SIGHUP)
        wait_until(self._pid_file.exists, "the jump host to listen again", timeout=20)

    def close(self):
        self._process.kill()
        self._process.wait()
