"""The daily task that installs the helper's security updates, and puts them to use."""

from __future__ import annotations

import re
import signal
import threading

from ..host import notes, planned_work, restarts, security_updates
from ..host.system import Failure
from ..protocol import SECURITY_UPDATES, SECURITY_UPDATES_NOTE, SecurityUpdates

_FIX = "Check helper.packageMirror and cluster.proxy, or set helper.securityUpdates: false."


@SECURITY_UPDATES.handled_by
def update(request: SecurityUpdates) -> None:
    # A shutdown waits for the package manager, which would otherwise leave packages half installed.
    is_ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_ending.set())
    _refuse_during_command()
    try:
        security_updates.install(request)
    except (Failure, OSError) as error:
        raise _recorded(f"{error}\n{_FIX}") from None
    if is_ending.is_set():
        return
    _refuse_during_command()
    try:
        left = restarts.renew_outdated(request)
    except (Failure, OSError) as error:
        raise _recorded(str(error)) from None
    if left:
        security_updates.ask_for_reboot(f"old code still runs in {', '.join(left)}")
    notes.write(SECURITY_UPDATES_NOTE, None)


def _refuse_during_command() -> None:
    """A reload of HAProxy would give traffic back to a node that a command has taken out."""
    if planned_work.is_command_running():
        raise Failure("An okd-infra command is running. The timer tries again in half an hour.")


def _recorded(error: str) -> Failure:
    text = re.sub(r"(?<=://)[^\s/]+@", "", error)  # a proxy's login
    notes.write(SECURITY_UPDATES_NOTE, f"the last run failed: {' '.join(text.split())}")
    return Failure(text)
