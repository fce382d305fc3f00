"""Tells the helpers that the cluster is off on purpose, so that they send no alert about it."""

from collections.abc import Iterable
from contextlib import suppress

from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import SET_STOPPED
from okd_infra.plan import Machine
from okd_infra.remote.access import Access


def announce(access: Access, helpers: Iterable[Machine], *, is_stopped: bool) -> None:
    """Skips a helper that does not answer. A helper ends a stop by itself once the API is back."""
    for helper in helpers:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(SET_STOPPED, is_stopped)
