"""Keeps new connections away from a machine before it goes down."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from okd_infra.errors import UserError
from okd_infra.live.access import Access
from okd_infra.onhelper.protocol import HAND_OVER, SIDELINE, Sideline
from okd_infra.plan import Machine

_SHUTDOWN_SECONDS = 900


@contextmanager
def sidelined(access: Access, node: Machine) -> Iterator[None]:
    """Takes a node out of the load balancer meanwhile. A helper that is down is skipped."""

    def tell(names: list[str]) -> None:
        seconds = access.plan.settings.cluster.drain_timeout + _SHUTDOWN_SECONDS
        for helper in access.plan.helpers if access.plan.entry_mode == "helper" else ():
            with suppress(UserError), access.shell(helper) as shell:
                shell.call(SIDELINE, Sideline(nodes=names, seconds=seconds))

    try:
        tell([node.name])
        yield
    finally:
        tell([])


def hand_over(access: Access, helper: Machine) -> None:
    """Fails the shared address over to the other helper, if there is one."""
    if address := access.plan.shared_address:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(HAND_OVER, str(address))
