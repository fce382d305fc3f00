"""The task that a timer runs on the helper every 30 seconds."""

from __future__ import annotations

from contextlib import suppress

from ..cluster import approver, kube, node_keys, node_metadata, owned_nodes, peer, version, volumes
from ..host import state
from ..protocol import APPROVE_CSRS, ApproveCsrs


@APPROVE_CSRS.handled_by
def approve_csrs(request: ApproveCsrs) -> None:
    """Approves known nodes' CSRs, such as those after a long shutdown, and repairs some drift."""
    if not (saved := state.load()).is_installed:
        return
    api = kube.client(lab := request["lab"])
    with suppress(kube.ApiError):
        version.cluster_info(api)
        if not peer.is_on_duty():
            return
        # Only an update admits a new node, because it adds the annotations that a drain needs.
        known = {*owned_nodes.by_name(api, lab), *(saved.members or ())}
        returning = [node for node in lab["nodes"] if node["name"] in known]
        approver.approve_pending(api, {**lab, "nodes": returning})
        # A Node that was deleted registers again without its labels and taints.
        if metadata := request["dresses"]:
            for name, node in owned_nodes.by_name(api, lab).items():
                if name in metadata and owned_nodes.vm_of(node) is None:
                    node_metadata.apply(api, node, metadata[name])
        if not peer.is_first():  # it has no volumes, and may have missed a new key
            return
        # A restore brings the old SSH key back, and may have been interrupted before fixing that.
        node_keys.authorize(api, revokes_former=False)
        if "nfs" in saved.finished:
            volumes.protect_data(api)
