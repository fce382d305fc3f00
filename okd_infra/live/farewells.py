"""The steps that run when a resource is deleted and need only the helper."""

import sys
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
    """The last of the settings that the step `extras` serves has gone, and that step with it."""
    try:
        with ssh.unpacked(request) as shell:
            shell.run(["true"])
            shell.follow(protocol.EXTRAS, request["removal"])
    except ssh.UnknownHost:
        print("the add-ons stay, as the helper is new: add one, and remove it", file=sys.stderr)
    return {}


STEPS = {
    "hand-over": hand_over,
    "remove-extras": remove_extras,
}
