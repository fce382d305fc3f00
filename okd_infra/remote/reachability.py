"""Finds out which of two helpers answer, without waiting for the one that is down to time out."""

import subprocess
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack

from okd_infra.onhelper import paths
from okd_infra.remote.ssh import SSH_FAILED, Shell

_HAS_CREDENTIALS = f"sudo -n test -e {paths.KUBECONFIG}"
_GRACE_SECONDS = 1
_RETRY_SECONDS = 2

# The addresses that did not answer when this process last asked.
_silent: set[str] = set()


def is_silent(address: str) -> bool:
    return address in _silent


def connect_seconds(address: str) -> int | None:
    """The timeout for a helper that was down a moment ago. None for any other."""
    return _RETRY_SECONDS if is_silent(address) else None


def answering(shells: Sequence[Shell]) -> Generator[tuple[str, bool], None, None]:
    """Yields each address that answers, in order, and whether it has the cluster's credentials.

    All logins run at once. The first to end shows how long one takes, which limits the others.
    """
    began, deadline, nowhere = time.monotonic(), None, subprocess.DEVNULL
    with ExitStack() as cleanup:
        logins = {}
        for shell in shells:
            argv = shell.argv(_HAS_CREDENTIALS)
            ssh = subprocess.Popen(argv, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            logins[shell.login.address] = cleanup.enter_context(ssh)
            cleanup.callback(ssh.terminate)  # unlike a kill, this also ends its ssh to a jump host
        for address, login in logins.items():
            while login.poll() is None and not (deadline and time.monotonic() > deadline):
                if not deadline and any(map(_has_answered, logins.values())):
                    deadline = began + 3 * (time.monotonic() - began) + _GRACE_SECONDS
                time.sleep(0.01)
            if _has_answered(login):
                _silent.discard(address)
                yield address, login.returncode == 0
            else:
                _silent.add(address)


def _has_answered(login: subprocess.Popen[bytes]) -> bool:
    return login.poll() not in (None, SSH_FAILED)
