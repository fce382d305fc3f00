"""Refuses to replace the helper during an unfinished install, when only it has the credentials."""

from collections.abc import Mapping
from typing import Any

from okd_infra.errors import UserError
from okd_infra.remote.access import Access
from okd_infra.state.facts import helper_seed


def guard(
    access: Access, attempt: str, serial_key: str, last_time: Mapping[str, Any]
) -> dict[str, Any]:
    """Raises if an edit would replace the helper, and returns the next call's `last_time`.

    `attempt` changes with every update until the stack has a record.
    """
    plan = access.plan
    now = {
        "attempt": attempt,
        "helper": helper_seed(plan, plan.helpers[0], serial_key),
        "tag": plan.tag,
        "vm_ids": [node.vm_id for node in plan.control_plane],
    }
    has_changed = last_time and all(last_time[key] != now[key] for key in ("attempt", "helper"))
    if (
        has_changed
        and access.hypervisor.list_guests([], last_time["tag"]).keys() & last_time["vm_ids"]
    ):
        raise UserError(
            "cluster.name, cluster.baseDomain, network, helper or sshPrivateKey has changed, "
            "and that would replace the helper, which holds the only copy of the credentials\n"
            "  revert the change until pulumi up has succeeded once, or run pulumi destroy"
        )
    return now
