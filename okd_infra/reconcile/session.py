"""What the phases on the workstation need in order to reach the lab."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypedDict

from okd_infra.reconcile.helper_link import HelperLink
from okd_infra.remote.access import Access


class Session(TypedDict):
    access: dict[str, Any]  # the whole plan, with the credentials for its machines
    host_keys: dict[str, str]  # of the helpers, by address
    earlier_keys: list[str]  # previous private keys, which the nodes may still need
    helper_instance: str  # of the helper that runs the tasks
    standby_instance: str | None  # of the second helper, unless there is none or it is absent
    absent: list[str]
    attempt: str
    update_id: str


@contextmanager
def connected(session: Session) -> Iterator[tuple[Access, HelperLink]]:
    access = Access.unpacked(session["access"], session["host_keys"])
    access = replace(access, earlier_keys=tuple(session["earlier_keys"]))
    access = replace(access, absent=tuple(session["absent"]))
    with access.shell() as shell:
        yield access, HelperLink(shell, session["helper_instance"], session["attempt"])
