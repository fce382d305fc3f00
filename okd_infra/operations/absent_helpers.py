"""Decides whether a command that runs `pulumi up` can do without a helper that is down.

Such an update applies no edit, so a helper that it leaves out has missed none when it is back.
"""

from dataclasses import replace

from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Machine
from okd_infra.remote.access import Access


def left_out(deployment: Deployment, replaced: str = "") -> Deployment:
    """Returns the deployment without the helpers that are down. From here on it uses one helper.

    The machine `replaced` is about to get a new VM, so it does not count as down.
    """
    access, first = deployment.access, deployment.access.plan.helpers[0]
    absent = [helper for helper in access.absent_helpers() if helper.name != replaced]
    if first in absent and (replaced or access.managing_helper() == first):
        reason = "a new VM needs it" if replaced else "the second helper cannot stand in for it"
        raise _refusal(first, reason)
    if first in absent and access.plan.settings.finish.nfs:
        raise _refusal(first, "it holds the volumes of finish.nfs")
    for helper in absent:
        print(f"note: {helper.name} does not answer; run pulumi up once it is back")
    names = tuple(helper.name for helper in absent)
    return replace(deployment, access=replace(access, has_standby=False, absent=names))


def require_first(access: Access, reason: str) -> None:
    """Raises if `left_out` has left the first helper out."""
    if (first := access.plan.helpers[0]).name in access.absent:
        raise _refusal(first, reason)


def require_both(deployment: Deployment, reason: str) -> Deployment:
    """Raises if a helper is down. Returns the deployment that stays with the first."""
    if absent := deployment.access.absent_helpers():
        raise _refusal(absent[0], reason)
    return replace(deployment, access=replace(deployment.access, has_standby=False))


def _refusal(helper: Machine, reason: str) -> UserError:
    return UserError(
        f"{helper.name} does not answer, and {reason}, so nothing was changed\n"
        f"  start it with okd-infra start; if it is dead, run: okd-infra replace {helper.name}"
    )
