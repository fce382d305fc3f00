"""The phase CONVERGE, which makes the VMs and the cluster match the plan."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypedDict

from okd_infra.engine.last_result import last_result
from okd_infra.errors import UserError
from okd_infra.findings import Finding, as_text
from okd_infra.hypervisors import isos
from okd_infra.onhelper import protocol
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.preflight import others
from okd_infra.reconcile import etcd_members, ha, key_rotation, nics, node_settings, standby
from okd_infra.reconcile.helper_link import HelperLink
from okd_infra.reconcile.prepare import UploadedIsos
from okd_infra.reconcile.session import Session, connected
from okd_infra.remote import operation_lock
from okd_infra.remote.access import Access

SNAPSHOT_NAME = "clean-install"
# A task's name is also its key in the saved journal.
RESIZE = "resizing VMs"
_REMOVE_ISOS = "removing ISOs"
_REMOVE_REPLACED, _AWAIT_MEMBERS = "making room for new nodes", "waiting for etcd members"
_SNAPSHOT = "taking the snapshot"


class Request(TypedDict):
    """The input of CONVERGE. A field is None if this lab does not need that task."""

    has_earlier_phases_run: bool  # False if --target has left one out
    resize: dict[str, Any] | None
    isos: protocol.Reissue | None
    uploaded_isos: UploadedIsos | None
    install: protocol.Install
    nics: dict[str, Any]
    keys: key_rotation.PublicKeys
    node_settings: protocol.NodeSettings | None
    finish: protocol.Finish
    addons: protocol.ApplyAddons | None
    registry: protocol.LabRequest | None
    alerts: protocol.Alerts
    snapshot: bool


def run(session: Session, request: Request) -> object:
    if not request["has_earlier_phases_run"]:
        # CONFIGURE drains a leaving worker. Without that, this phase would delete a busy Node.
        raise UserError(
            "--target has left out steps that must run before this one\n"
            "  run pulumi up without --target"
        )
    with connected(session) as (access, helper):
        # Asked again here, because an edit of an add-on's files runs only this step.
        others.refuse_during_operation(operation_lock.other_holder_on(helper.shell))
        journal = standby.journal(access) or helper.journal("converge")
        earlier_warning = journal.result_of(_SNAPSHOT)
        findings: list[Finding] = []
        found = tasks(request, access, helper, journal, session["attempt"], findings)
        if instance := session["standby_instance"]:
            found = standby.added_to(found, access, instance, request["install"], findings)
        journal.run(found)
        summary = helper.shell.call(
            protocol.SUMMARY, protocol.LabRequest(lab=request["install"]["lab"])
        )
    warning = journal.result_of(_SNAPSHOT)
    warnings = as_text(findings), "" if warning == earlier_warning else warning
    return {
        "journal": journal.entries,
        "nodes": journal.result_of(node_settings.NAME),
        "summary": summary,
        "update_id": session["update_id"],
        "warnings": "\n".join(filter(None, warnings)),
    }


def tasks(
    request: Request,
    access: Access,
    helper: HelperLink,
    journal: Journal,
    attempt: str,
    warnings: list[Finding],
) -> list[Task]:
    snapshot = []
    if request["snapshot"]:
        # Once for each install: a later snapshot would be of a used cluster.
        install = request["install"]["install_tokens"]
        snapshot.append(Task(_SNAPSHOT, partial(take_snapshot, access), install))
    # A snapshot holds every attached disk, so it comes before a driver that attaches disks.
    has_disk_driver = any(each.proxmox for each in access.plan.settings.storage.values())
    return [
        *_vm_tasks(request, access, helper, journal),
        *_joining_tasks(request, access, helper, journal),
        *_node_tasks(request, access, helper, attempt, warnings),
        helper.task("applying the finish settings", protocol.FINISH, request["finish"]),
        *(snapshot if has_disk_driver else []),
        *_addon_tasks(request, helper),
        helper.task("routing alerts", protocol.ROUTE_ALERTS, request["alerts"]),
        *([] if has_disk_driver else snapshot),
        # Last, because HA may migrate a VM, which locks it.
        *ha.tasks(access, request["install"]["vms"], journal, attempt, warnings),
    ]


def _vm_tasks(
    request: Request, access: Access, helper: HelperLink, journal: Journal
) -> Iterator[Task]:
    if wanted := request["resize"]:
        # In 0.2.0 this was a separate command. This phase inherits its last result by an alias.
        before = journal.result_of(RESIZE) or last_result()
        yield Task(RESIZE, partial(access.hypervisor.resize, wanted, before), wanted)
    if reissue := request["isos"]:
        # Not in PREPARE, which runs too early to see that a VM was created again.
        insert = partial(_insert_isos, access, helper, reissue)
        yield Task("inserting ISOs", insert, [reissue, request["uploaded_isos"]], [_REMOVE_ISOS])


def _joining_tasks(
    request: Request, access: Access, helper: HelperLink, journal: Journal
) -> Iterator[Task]:
    install, shell = request["install"], helper.shell
    members = protocol.planned(install["lab"])
    lab: protocol.Lab = {**install["lab"], "nodes": members}
    if len(members) > 1:
        vms = {node["name"]: install["vms"][node["name"]] for node in members}
        node_vms = protocol.NodeVms(lab=lab, vms=vms)
        remove_replaced = partial(etcd_members.remove_replaced, shell, node_vms)
        yield Task(_REMOVE_REPLACED, remove_replaced, helper.inputs(node_vms), [_AWAIT_MEMBERS])

    # Runs every time, because it also brings back a worker whose removal was cancelled.
    yield Task("waiting for the nodes", partial(shell.follow, protocol.INSTALL, install))

    def await_members() -> None:
        if journal.result_of(_REMOVE_REPLACED):
            etcd_members.await_quorum(shell, lab, install["timeout"])

    if len(protocol.control_plane(lab)) > 1:
        yield Task(_AWAIT_MEMBERS, await_members, inputs=[])
    if request["isos"]:
        yield Task(_REMOVE_ISOS, partial(isos.remove, access), inputs=[])


def _node_tasks(
    request: Request, access: Access, helper: HelperLink, attempt: str, warnings: list[Finding]
) -> Iterator[Task]:
    lab = request["install"]["lab"]
    if wanted := request["nics"]:
        vms = [request["install"]["vms"][name] for name in wanted]
        yield Task("bringing up NICs", partial(nics.bring_up, helper.shell, wanted), [wanted, vms])
    if (keys := request["keys"])["former"]:
        # A restore brings the old key back. It also changes `attempt`, so this task runs again.
        rotate = partial(key_rotation.rotate, access, lab, keys)
        yield Task("removing the old SSH key", rotate, [keys, attempt, *access.absent])
        if access.plan.bootstrap:
            # Runs every time, because this node may have been off the last time.
            rotate = partial(key_rotation.rotate_bootstrap, access, lab, keys, warnings)
            yield Task("removing the bootstrap node's old SSH key", rotate)
    if settings := request["node_settings"]:
        # Before the add-ons, whose images may need a new mirror or login.
        yield node_settings.task(settings, helper.shell, attempt, warnings)


def _addon_tasks(request: Request, helper: HelperLink) -> Iterator[Task]:
    if addons := request["addons"]:
        yield helper.task(
            "applying add-ons, certificates and logins", protocol.APPLY_ADDONS, addons
        )
    if registry := request["registry"]:
        # After the add-ons, since one of them may bring the PVC's storage class.
        yield helper.task("waiting for the registry's PVC", protocol.AWAIT_REGISTRY, registry)


def _insert_isos(access: Access, helper: HelperLink, reissue: protocol.Reissue) -> None:
    isos.insert(access, helper.shell.call(protocol.REISSUE, reissue))


def take_snapshot(access: Access) -> str:
    """Takes a snapshot of all nodes, or takes none and returns a warning.

    Snapshots of only some nodes could not restore the cluster.
    """
    nodes = access.plan.control_plane + access.plan.workers
    if reason := access.hypervisor.snapshot(SNAPSHOT_NAME, nodes):
        return as_text([Finding("snapshot", "warning", f"none is taken, because {reason}")])
    return ""
