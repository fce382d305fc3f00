"""Tells the helpers what is off on purpose, so that they send no alert about it."""

from collections.abc import Iterable
from contextlib import suppress

from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import SET_DRAINED, SET_STOPPED, DrainedHost
from okd_infra.plan import Machine
from okd_infra.remote.access import Access


def announce(access: Access, helpers: Iterable[Machine], *, is_stopped: bool) -> None:
    """Skips a helper that does not answer. A helper ends a stop by itself once the API is back."""
    for helper in helpers:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(SET_STOPPED, is_stopped)


def announce_drain(access: Access, host: str, machines: Iterable[str]) -> None:
    """Names the machines that are down with a drained host. Naming none ends the drain."""
    for helper in access.plan.helpers:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(SET_DRAINED, DrainedHost(host=host, machines=sorted(machines)))
