"""The steps that run when a resource is deleted and need only the helper."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from okd_infra.errors import UserError
from okd_infra.live import ssh
from okd_infra.onhelper import protocol

Request = Mapping[str, Any]
IF_STALE = "if the token, the endpoint or the helper is new, run: okd-infra repair"


def retire_node(request: Request, disks: list[str]) -> object:
    """`disks` are those of the node's VM that may hold data."""
    node = request["retire"]["name"]
    try:
        with ssh.unpacked(request) as shell:
            shell.call(protocol.RETIRE, protocol.Deletion(node=request["retire"], disks=disks))
    except (ssh.Unreachable, ssh.UnknownHost) as error:
        raise UserError(f"{node} stays, as it cannot be drained: {error}\n  {IF_STALE}") from None
    return {}


def hand_over(request: Request) -> object:
    """A helper that cannot be reached has lost the shared address already."""
    with suppress(UserError), ssh.unpacked(request) as shell:
        shell.call(protocol.HAND_OVER, request["address"])
    return {}


def remove_extras(request: Request) -> object:
    """Holds the update until the cluster has lost its last add-on, certificate and login."""
    # A new helper has waited for the cluster, so the step `extras` has removed them.
    with suppress(ssh.UnknownHost), ssh.unpacked(request) as shell:
        shell.run(["true"])
        shell.follow(protocol.REMOVE_EXTRAS, request["removal"])
    return {}


STEPS = {
    "hand-over": hand_over,
    "remove-extras": remove_extras,
}
