"""Does the cluster's part of an etcd member replacement or a restore. The workstation leads."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial

from ..addons import after_restore
from ..cluster import kube, node_keys, owned_nodes, quorum_guard, version
from ..host import notes, state
from ..host.system import Failure, Progress, say
from ..protocol import (
    DELETE_MEMBER_CERTIFICATES,
    DISABLE_QUORUM_GUARD,
    ENABLE_QUORUM_GUARD,
    END_RESTORE,
    MEMBERSHIP,
    RESTORED,
    UNFINISHED_RESTORE,
    LabRequest,
    Membership,
    NodesRequest,
    NodeVms,
    Restored,
    UnfinishedRestore,
    control_plane,
)

_SECRETS = "/api/v1/namespaces/openshift-etcd/secrets"
_OPERATORS = "/apis/operator.openshift.io/v1"
_KUBE_PODS = "kubeapiservers", "kubecontrollermanagers", "kubeschedulers"
_OVN_PODS = "/api/v1/namespaces/openshift-ovn-kubernetes/pods"
_API_WAIT_SECONDS = 600


@MEMBERSHIP.handled_by
def membership(request: NodeVms) -> Membership:
    lab, vms = request["lab"], request["vms"]
    result = Membership(has_api=False, about=None, blank=[], joining=[], unguarded_for=None)
    if not state.load().is_installed:
        return result
    api = kube.client(lab)
    with suppress(kube.ApiError):
        nodes = {name: node for name, node in owned_nodes.by_name(api, lab).items() if name in vms}
        result["joining"] = [
            name
            for name, node in nodes.items()
            if owned_nodes.is_joining(node, vms[name]) and not owned_nodes.is_unchanged(node)
        ]
        result["unguarded_for"], result["has_api"] = quorum_guard.reason(api), True
    if result["has_api"] or state.load().members is not None:  # otherwise it is unknown
        result["blank"] = [
            node["name"] for node in owned_nodes.blank(lab, vms) if node["name"] in vms
        ]
    return {**result, "about": version.cluster_info(api)}


@DISABLE_QUORUM_GUARD.handled_by
def disable_quorum_guard(request: NodesRequest) -> None:
    api = kube.await_api(request["lab"])
    quorum_guard.turn_off(api, quorum_guard.reason(api) or " ".join(request["nodes"]))


@DELETE_MEMBER_CERTIFICATES.handled_by
def delete_member_certificates(request: NodesRequest) -> None:
    """Deletes the removed members' etcd certificates. The operator issues new ones."""
    api = kube.await_api(request["lab"])
    names = [*request["nodes"], *(f"{name}.{request['lab']['zone']}" for name in request["nodes"])]
    for name in names:
        for use in ("peer", "serving", "serving-metrics"):
            api.delete(f"{_SECRETS}/etcd-{use}-{name}")


@ENABLE_QUORUM_GUARD.handled_by
def enable_quorum_guard(request: LabRequest) -> None:
    quorum_guard.turn_on(kube.await_api(request["lab"]))


@UNFINISHED_RESTORE.handled_by
def unfinished_restore(_: None) -> UnfinishedRestore | None:
    unfinished: UnfinishedRestore | None = notes.read("restore")
    return unfinished


@END_RESTORE.handled_by
def end_restore(_: None) -> None:
    notes.write("restore", None)


@RESTORED.handled_by
def restored(request: Restored) -> None:
    """Makes the operators replace the restore pod and add the other etcd members."""
    with state.changing() as saved:  # the restore undid all changes since the backup
        saved.finished = dict.fromkeys(saved.finished, "unknown")
        saved.converged_digest = ""
    redeploy = partial(_redeploy, kube.client(request["lab"]), request)
    if error := Progress().retry(redeploy, "waiting for the API", _API_WAIT_SECONDS, kube.ApiError):
        raise Failure(
            f"{error}\nSee the logs of etcd and the API server in /var/log/pods on "
            f"{request['restore']['node']}, and run the same command again."
        )
    notes.write("restore", request["restore"])


def _redeploy(api: kube.Api, request: Restored) -> None:
    api.get(version.PATH)
    after_restore.make_safe(api)
    node_keys.authorize(api, revokes_former=True)  # the backup may hold a key that was rotated out
    if len(control_plane(request["lab"])) > 1:
        quorum_guard.turn_off(api, request["restore"]["checksum"])
    change = {"spec": {"forceRedeploymentReason": f"restore-{time.time():.0f}"}}
    if request["redeploys"]:
        say("restarting the control plane's pods and the network's")
        for app in ("ovnkube-control-plane", "ovnkube-node"):
            api.delete(f"{_OVN_PODS}?labelSelector=app%3D{app}")
        for kind in _KUBE_PODS:
            api.patch(f"{_OPERATORS}/{kind}/cluster", change)
    # The restored status may say that every node is up to date. Then only this starts a rollout.
    api.patch(quorum_guard.ETCD, change)
