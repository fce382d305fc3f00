"""Waits for every planned node to join the cluster, at the install and after each change."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from .. import diagnosis, paths, readiness
from ..boot import offers, once
from ..cluster import (
    deleted_nodes,
    drain,
    joining,
    kube,
    node_metadata,
    owned_nodes,
    placement,
    waiting,
)
from ..host import state
from ..host.system import Failure, delete, digest, say
from ..protocol import INSTALL, ClusterCredentials, ClusterView, Install, Node, planned

_ROUTER_CA = "/api/v1/namespaces/openshift-config-managed/configmaps/default-ingress-cert"


class Decision(NamedTuple):
    obsolete: set[str]  # Nodes of machines that have left the plan, or were recreated
    awaited: set[str]  # nodes that are still joining
    offered: list[Node]  # nodes that may still install themselves
    may_move_routers: bool  # not before every new node is Ready to run one
    is_done: bool


@INSTALL.handled_by
def install(request: Install) -> ClusterCredentials:
    lab, saved, vms = request["lab"], state.load(), _vms(request)
    if set(request["install_tokens"]) - {state.credentials()["token"]}:
        raise Failure(
            "These nodes were made for an install that this helper does not know: the helper was "
            "lost before the first pulumi up had ended. Run okd-infra reinstall."
        )
    if planned(lab) == lab["nodes"]:
        delete(paths.INSTALL / "bootstrap.ign")
    wanted_digest = digest([planned(lab), vms, request["placement"], *request["dresses"].items()])
    # A cluster that is down must not block an edit that leaves its nodes alone.
    if (is_new := wanted_digest != saved.converged_digest) or kube.client(lab).answers():
        _converge(request, awaits_routers=is_new)
    with state.changing() as saved:
        saved.members, saved.converged_digest = vms, wanted_digest
    offers.withdraw_all_but([])
    once.record_installed(planned(lab))
    # These files hold the cluster's keys, and any pod could fetch them from its node's address.
    delete(offers.BOOTSTRAP_IGNITION, paths.ISOS, offers.AGENT, paths.INSTALL / "boot-artifacts")
    return state.credentials()


def decide(
    request: Install,
    saved: state.State,
    cluster: ClusterView,
    nodes: dict[str, Any],
    replaced: set[str],  # the Nodes of earlier VMs
) -> Decision:
    lab, vms = request["lab"], _vms(request)
    joined = (vms.keys() & nodes.keys()) - replaced
    new = {
        name for name in vms if name not in nodes or owned_nodes.is_joining(nodes[name], vms[name])
    }
    # A VM that has joined before is not waited for, even if its Node was deleted by hand.
    new -= {name for name, vm in (saved.members or {}).items() if vms.get(name) == vm}
    unready = replaced | (new & readiness.missing(lab, cluster).keys())
    awaited = unready | (new & readiness.uncertified(cluster).keys())
    conditions = readiness.conditions(lab, cluster, is_installed=saved.is_installed)
    # A fault of an existing node or of an operator must not block edits to an installed cluster.
    is_healthy = saved.is_installed or not any(condition.faults for condition in conditions)
    return Decision(
        obsolete=replaced | owned_nodes.removed_from_plan(lab, nodes).keys(),
        awaited=awaited,
        offered=offers.installable(lab, joined, is_bootstrapped=cluster.is_bootstrapped),
        may_move_routers=not unready,
        is_done=is_healthy and not (awaited or cluster.approvable),
    )


def _vms(request: Install) -> dict[str, str]:
    return {node["name"]: request["vms"][node["name"]] for node in planned(request["lab"])}


def _converge(request: Install, *, awaits_routers: bool) -> None:
    lab, is_installed = request["lab"], state.load().is_installed
    api = kube.await_api(lab) if is_installed else kube.client(lab)
    if is_installed and lab["boot"] == "pxe":
        blank = owned_nodes.blank(lab, request["vms"])
        if unoffered := [node for node in blank if not offers.link_for(node).exists()]:
            joining.offer(request, unoffered)
    _print_boot_instructions(request)
    cluster = waiting.until(api, lab, request["timeout"], partial(_advance, api, request))
    missing = readiness.missing(lab, cluster)
    if awaits_routers and not missing:  # a router may need the node that is missing
        placement.await_routers(api)
    for name, text in (missing | readiness.unhealthy(cluster)).items():
        say(f"note: {name} is {text}")


def _print_boot_instructions(request: Install) -> None:
    lab, saved = request["lab"], state.load()
    if not (existing := [node for node in lab["nodes"] if "existing" in node]):
        return
    to_install = (
        owned_nodes.blank(lab, request["vms"])
        if saved.is_installed
        else offers.installable(lab, (), is_bootstrapped=saved.is_bootstrapped)
    )
    for node in existing:
        if node in to_install:
            was_used = once.was_installed(node)
            say(diagnosis.boot_instructions(lab, node, saved.is_installed, was_installed=was_used))


def _advance(api: kube.Api, request: Install, cluster: ClusterView, nodes: dict[str, Any]) -> bool:
    """Acts once on the cluster's current state. Returns whether the install is done."""
    with state.changing() as saved:
        saved.has_begun, saved.is_bootstrapped = True, cluster.is_bootstrapped
    replaced = owned_nodes.stale(api, request["lab"], nodes, _vms(request))
    decision = decide(request, saved, cluster, nodes, replaced)
    for name in sorted(decision.obsolete):
        if name not in replaced and (removed_vm := owned_nodes.vm_of(nodes[name])):
            deleted_nodes.remember_removal(api, name, removed_vm)
        if not owned_nodes.delete_unchanged(api, nodes[name]):
            return False
        say(f"deleted the Node {name}")
    for node in planned(request["lab"]):
        if (name := node["name"]) in nodes.keys() - decision.obsolete:
            vm = request["vms"][name]
            node_metadata.apply(api, nodes[name], request["dresses"].get(name))
            owned_nodes.annotate(api, node, nodes[name], vm, is_joining=name in decision.awaited)
            drain.uncordon(api, nodes[name], drain.REMOVAL)
            if owned_nodes.vm_of(nodes[name]) != vm:  # a new VM has reused a drained VM's Node
                drain.uncordon(api, nodes[name], drain.MAINTENANCE)
    if cluster.is_bootstrapped:
        delete(offers.BOOTSTRAP_IGNITION)
    offers.withdraw_all_but(decision.offered)
    is_placed = decision.may_move_routers and placement.apply(api, request["placement"])
    if is_placed and decision.is_done and not saved.is_installed:
        _finish_install(api)
    return is_placed and decision.is_done


def _finish_install(api: kube.Api) -> None:
    """Records the install as done. Adds the routers' CA to the kubeconfig, for `oc login`."""
    routers, identity = api.get(_ROUTER_CA)["data"]["ca-bundle.crt"], state.credentials()
    kubeconfig = kube.also_trusting(identity["kubeconfig"], routers)
    with state.changing() as saved:
        saved.identity = {**identity, "kubeconfig": kubeconfig}
        saved.is_installed = True
