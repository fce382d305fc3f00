"""Keeps new connections away from a machine before it goes down."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import DISABLE_BACKENDS, FAIL_OVER, DisableBackends
from okd_infra.plan import Machine
from okd_infra.remote.access import Access

_SHUTDOWN_SECONDS = 900


@contextmanager
def out_of_load_balancer(access: Access, node: Machine) -> Iterator[None]:
    """Takes a node out of the load balancer during the block. A helper that is down is skipped."""
    try:
        _set_disabled(access, [node.name])
        yield
    finally:
        readmit_all(access)


def readmit_all(access: Access) -> None:
    """Puts every node back into the load balancer, also one that a killed command has left out."""
    _set_disabled(access, [])


def _set_disabled(access: Access, names: list[str]) -> None:
    if access.plan.entry_mode != "helper":
        return
    seconds = access.plan.settings.cluster.drain_timeout + _SHUTDOWN_SECONDS
    for helper in access.plan.helpers:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(DISABLE_BACKENDS, DisableBackends(nodes=names, seconds=seconds))


def fail_over(access: Access, helper: Machine) -> None:
    """Fails the shared address over to the other helper, if there is one."""
    if address := access.plan.shared_address:
        with suppress(UserError), access.shell(helper) as shell:
            shell.call(FAIL_OVER, str(address))
