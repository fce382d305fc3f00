"""`okd-infra restore`: restores etcd on one node, and runs `pulumi up` to rejoin the others."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from okd_infra.errors import UserError, quoted
from okd_infra.onhelper import protocol, snapshots, upgrades
from okd_infra.onhelper.protocol import ClusterInfo, Membership, UnfinishedRestore
from okd_infra.operations import absent_helpers, losses, restore_plan, updating
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.restore_plan import ObservedNode, RestorePlan
from okd_infra.plan import Machine, Plan
from okd_infra.remote import backups, etcd, own_machines, ssh
from okd_infra.remote.access import Access
from okd_infra.remote.kubelets import Kubelets
from okd_infra.remote.restoring import EtcdRestore
from okd_infra.render import facts
from okd_infra.state.record import Record

_RESTART_SECONDS = 60  # the operator restarts the restored member as the others join
_LOGIN_SECONDS = 300  # a node may have the backup's SSH keys until the helper corrects them


def restore(
    deployment: Deployment,
    backup: str,
    rebuilt: Sequence[str],
    consent: Consent,
    *,
    again: bool = False,
) -> None:
    """Restores a backup. An unfinished restore of the same backup is continued, unless `again`."""
    record, with_both = updating.require_record(deployment), deployment.require_helper()
    deployment = absent_helpers.left_out(deployment)
    access = deployment.access
    updating.next_plan(deployment)  # raises if the program cannot run
    _check_names(access.plan, rebuilt)
    with _opened_backup(with_both, backup) as (name, archive), access.shell() as shell:
        membership = updating.membership(deployment, shell)
        if membership["blank"]:
            absent_helpers.require_first(access, "a new VM needs it")
        cluster_info, checksum = _verify(name, archive, membership["about"], record)
        restoring = _new_restore(shell, access.plan, cluster_info)
        unfinished = None if again else shell.call(protocol.UNFINISHED_RESTORE, None)
        if unfinished and restore_plan.resumes(unfinished, backup, checksum, rebuilt, time.time()):
            _resume(deployment, shell, unfinished, consent)
        else:
            plan = _plan_restore(deployment, shell, restoring, membership, rebuilt)
            if plan.lost:
                absent_helpers.require_first(access, "a new VM needs it")
            is_self_healing = restoring.is_self_healing
            changes = restore_plan.changes(plan, access.plan, name, is_self_healing=is_self_healing)
            deleted = [observed.node for observed in plan.lost if observed.vm]
            if membership["has_api"] and deleted:
                changes += losses.of_pvcs(access, deleted)
            consent.ask(changes)
            unfinished = UnfinishedRestore(
                backup=name,
                checksum=checksum,
                was_latest=backup == backups.LATEST,
                rebuilt=[observed.node.name for observed in plan.lost],
                node=plan.recovery.node.name,
                others=[observed.node.name for observed in plan.others],
                restored_at=time.time(),
            )
            # Copy first, so that a failed transfer leaves everything running.
            restoring.prepare(plan.recovery.node, archive)
            consent.recheck()
            _restore_etcd(deployment, shell, restoring, plan)
            request = protocol.Restored(
                lab=facts.lab(access.plan), restore=unfinished, redeploys=not is_self_healing
            )
            shell.follow(protocol.RESTORED, request)
        _finish(deployment, shell, restoring, unfinished)
    print(f"The cluster is back at {unfinished['backup']}, and healthy.")


def _check_names(plan: Plan, rebuilt: Sequence[str]) -> None:
    names = [node.name for node in plan.control_plane]
    if unknown := set(rebuilt) - set(names):
        raise UserError(
            f"--rebuild {quoted(min(unknown))} is not in the control plane\n"
            f"  use {', '.join(names)}"
        )


@contextmanager
def _opened_backup(access: Access, backup: str) -> Iterator[tuple[str, Path]]:
    path = Path(backup)
    if path.exists():
        yield backup, path / snapshots.ARCHIVE if path.is_dir() else path
        return
    with tempfile.NamedTemporaryFile(prefix="okd-infra-") as archive:
        yield backups.fetch_scheduled(access, backup, archive), Path(archive.name)


def _verify(
    name: str, archive: Path, running: ClusterInfo | None, record: Record
) -> tuple[ClusterInfo, str]:
    """Checks that the backup is intact and of this cluster. Returns its cluster and checksum."""
    try:
        cluster_info, checksum = snapshots.verify(archive)
    except (snapshots.Damaged, OSError) as error:
        raise UserError(f"{name} is not a usable backup: {error}\n  use another") from None
    cluster_id = running["cluster_id"] if running else record.cluster_id
    version = running["version"] if running else record.version
    if not cluster_id and _has_credentials_of(archive, record):  # 0.1.0 recorded no id
        cluster_id, version = cluster_info["cluster_id"], cluster_info["version"]
    if cluster_info["cluster_id"] != cluster_id:
        raise UserError(
            f"{name} is of another cluster, {cluster_info['cluster_id']}\n"
            "  use one that was made since this cluster was installed"
        )
    if cluster_info["version"] != version:
        raise UserError(
            f"{name} was made on {cluster_info['version']}, and the nodes run {version}\n"
            f"  use one that was made on {version}; a restore cannot undo an upgrade"
        )
    return cluster_info, checksum


def _has_credentials_of(archive: Path, record: Record) -> bool:
    file = archive.with_name("kubeconfig")
    return file.is_file() and file.read_text(errors="replace") == record.identity["kubeconfig"]


def _new_restore(shell: ssh.Shell, plan: Plan, cluster_info: ClusterInfo) -> EtcdRestore:
    has_proxy = bool(plan.settings.cluster.proxy)
    vips = [str(vip) for vip in (plan.vips["apiVip"], plan.vips["ingressVip"]) if vip]
    return EtcdRestore(
        shell, upgrades.minor(cluster_info["version"]), print, has_proxy=has_proxy, vips=vips
    )


def _plan_restore(
    deployment: Deployment,
    shell: ssh.Shell,
    restoring: EtcdRestore,
    membership: Membership,
    rebuilt: Sequence[str],
) -> RestorePlan:
    plan, vms = deployment.access.plan, deployment.state.vms
    stored_vms = [vms[ip] for node in plan.control_plane if (ip := str(node.ip)) in vms]
    guests = updating.own_guests(deployment, stored_vms)

    def observe(node: Machine) -> ObservedNode:
        guest, answers = guests.get(str(node.ip)), shell.reaches(node)
        is_kept = answers and node.name not in rebuilt  # a broken node may fail any command
        return ObservedNode(
            node,
            vm=guest,
            is_blank=node.name in membership["blank"],
            answers=answers,
            has_run_etcd=is_kept and restoring.has_run_etcd(node),
            blocking_containers=list(restoring.blocking_containers(node)) if is_kept else (),
        )

    # `pulumi up` may be impossible before the restore, so editing the stack file is enough.
    is_protected = plan.settings.protect and deployment.document.values.get("protect") is True
    nodes = [observe(node) for node in plan.control_plane]
    return restore_plan.decide(nodes, rebuilt, is_protected=is_protected)


def _resume(
    deployment: Deployment, shell: ssh.Shell, unfinished: UnfinishedRestore, consent: Consent
) -> None:
    when = f"{datetime.fromtimestamp(unfinished['restored_at'], UTC):%Y-%m-%d %H:%M} UTC"
    restored = f"etcd was restored to {unfinished['backup']} at {when}"
    nodes = sorted(deployment.access.plan.control_plane, key=lambda n: n.name != unfinished["node"])
    try:
        etcd.reach(shell, nodes, _RESTART_SECONDS)
    except etcd.Unavailable:
        raise UserError(
            f"{restored}, and does not answer now\n"
            "  if its nodes are off, start them; else add --again to restore it once more"
        ) from None
    consent.announce(
        [
            f"{restored}. This finishes that restore. etcd is not restored again, so what was "
            "written since stays; --again would restore it once more.",
            *restore_plan.FINISHING,
        ]
    )
    _discard_lost_nodes(deployment, shell, lost=[])


def _restore_etcd(
    deployment: Deployment, shell: ssh.Shell, restoring: EtcdRestore, plan: RestorePlan
) -> None:
    recovery, *others = plan.survivors
    _discard_lost_nodes(deployment, shell, [observed.node for observed in plan.lost])
    shell.call(protocol.END_RESTORE, None)  # an earlier restore cannot be finished after this
    restoring.restore(recovery, others)
    restoring.reset_network([*plan.survivors, *deployment.access.plan.workers])


def _discard_lost_nodes(deployment: Deployment, shell: ssh.Shell, lost: Sequence[Machine]) -> None:
    """Deletes the `lost` nodes. The next update reinstalls them, and reapplies every setting."""
    record, vms = updating.require_record(deployment), deployment.state.vms
    to_delete = updating.own_guests(deployment, [vms[ip] for n in lost if (ip := str(n.ip)) in vms])
    for node in (node for node in lost if str(node.ip) in to_delete):
        record = record.on_host(node.name, to_delete[str(node.ip)].host)
    for node in (node for node in lost if node.is_existing):
        record = updating.with_new_install(record, node)
    unknown = dict.fromkeys(record.finished, "unknown")
    updating.save(deployment, replace(updating.with_new_attempt(record), finished=unknown))
    for node in (node for node in lost if node.is_existing):
        own_machines.power_off(shell, node)
    updating.delete_vms(deployment, to_delete.values())
    updating.forget_deleted(deployment, (str(node.ip) for node in lost))


def _finish(
    deployment: Deployment, shell: ssh.Shell, restoring: EtcdRestore, unfinished: UnfinishedRestore
) -> None:
    """Makes the cluster healthy, starting from one restored etcd member. Safe to run again."""
    plan = deployment.access.plan
    lab, timeout = facts.lab(plan), plan.settings.cluster.install_timeout
    [recovery] = [node for node in plan.control_plane if node.name == unfinished["node"]]
    others = [node for node in plan.control_plane if node.name in unfinished["others"]]
    nodes, is_single_node = [recovery, *others, *plan.workers], len(plan.control_plane) == 1
    shell.login_seconds = _LOGIN_SECONDS
    kubelets = Kubelets(shell, lab, nodes, print)
    kubelets.restart()
    kubelets.mend_registrations(updating.node_vms(deployment))
    kubelets.renew_certificates(timeout)
    restoring.start_keepalived(others)
    with kubelets.watched():
        if is_single_node:
            # The API is down while the pods are swapped, which would fail the update.
            restoring.wait_for_regular_pod(recovery, timeout)
        updating.update_as_deployed(deployment)
        if not is_single_node:  # the operator may wait until the lost members' Nodes are deleted
            restoring.wait_for_regular_pod(recovery, timeout)
        print("Waiting for a healthy cluster.")
        names = [node.name for node in plan.control_plane + plan.workers]
        shell.follow(
            protocol.REJOIN, protocol.TimedNodesRequest(lab=lab, nodes=names, timeout=timeout)
        )
    shell.call(protocol.END_RESTORE, None)
