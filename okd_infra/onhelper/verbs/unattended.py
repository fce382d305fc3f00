"""The task that a timer runs on the helper every 30 seconds."""

from __future__ import annotations

from contextlib import suppress

from ..cluster import approver, dress, kube, members, node_keys, version, volumes
from ..host import state
from ..protocol import TEND, Tend


@TEND.handled_by
def tend(request: Tend) -> None:
    """Approves known nodes' CSRs, as after a long shutdown, and repairs some drift."""
    if not (saved := state.load()).is_installed:
        return
    api = kube.client(lab := request["lab"])
    with suppress(kube.ApiError):
        # Only an update admits a new node, because it adds the annotations that a drain needs.
        known = {*members.by_name(api, lab), *(saved.members or ())}
        returning = [node for node in lab["nodes"] if node["name"] in known]
        approver.approve_pending(api, {**lab, "nodes": returning})
        version.about(api)
        # A Node that was deleted registers again without its labels and taints.
        dresses = request["dresses"]
        for name, found in members.by_name(api, lab).items() if dresses else ():
            if name in dresses and members.vm_of(found) is None:
                dress.put_on(api, found, dresses[name])
        # A restore brings the old SSH key back, and may have been interrupted before fixing that.
        node_keys.authorize(api, revokes_former=False)
        if "nfs" in saved.finished:
            volumes.protect_data(api)
