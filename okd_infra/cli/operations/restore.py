"""Returns the cluster to a backup: this restores one member, and `pulumi up` brings the others."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from okd_infra.cli.asking import Consent
from okd_infra.cli.deployment import Deployment
from okd_infra.cli.operations import updating
from okd_infra.engine.state_file import editing
from okd_infra.errors import UserError, quoted
from okd_infra.history.record import Record
from okd_infra.live import backups, own_machines, ssh
from okd_infra.live.access import Access
from okd_infra.live.restoring import Restoring
from okd_infra.onhelper import protocol, snapshots, upgrades
from okd_infra.onhelper.protocol import About, Standing
from okd_infra.plan import Machine
from okd_infra.render import requests


def restore(deployment: Deployment, backup: str, rebuilt: Sequence[str], consent: Consent) -> None:
    deployment = updating.settled(deployment)
    record, access = updating.installed(deployment), deployment.reached()
    updating.next_plan(deployment)
    with _located(access, backup) as (name, archive), access.shell() as shell:
        standing = updating.standing(deployment, shell)
        about, checksum = _fit(name, archive, standing["about"], record)
        if standing["unguarded_for"] == checksum:
            print(f"etcd is restored to {name} already, and its other members are still to join.")
        else:
            survivors = _survivors(deployment, shell, standing, rebuilt)
            lost = [node for node in access.plan.control_plane if node not in survivors]
            consent.ask([_warning(name, access, lost)])
            _give_up(deployment, record, lost)
            _restore(access, shell, archive, about, checksum, survivors)
    updating.update_unasked(deployment)
    everyone = [node.name for node in access.plan.control_plane + access.plan.workers]
    timeout = access.plan.settings.cluster.install_timeout
    with deployment.reopened().reached().shell() as shell:
        request = protocol.Maintain(lab=requests.lab(access.plan), nodes=everyone, timeout=timeout)
        shell.follow(protocol.REJOIN, request)
    print(f"The cluster is back at {name}, and healthy.")


@contextmanager
def _located(access: Access, backup: str) -> Iterator[tuple[str, Path]]:
    path = Path(backup)
    if path.exists():
        yield backup, path / snapshots.ARCHIVE if path.is_dir() else path
        return
    with tempfile.NamedTemporaryFile(prefix="okd-infra-") as archive:
        yield backups.fetch_shelved(access, backup, archive), Path(archive.name)


def _fit(name: str, archive: Path, running: About | None, record: Record) -> tuple[About, str]:
    try:
        about, checksum = snapshots.verify(archive)
    except (snapshots.Damaged, OSError) as error:
        raise UserError(f"{name} is not a sound backup: {error}\n  use another") from None
    cluster_id = running["cluster_id"] if running else record.cluster_id
    version = running["version"] if running else record.version
    if not cluster_id and _has_credentials_of(archive, record):  # 0.1.0 did not note the id
        cluster_id, version = about["cluster_id"], about["version"]
    if about["cluster_id"] != cluster_id:
        raise UserError(
            f"{name} is of another cluster, {about['cluster_id']}\n"
            "  use one that was made since this cluster was installed"
        )
    if about["version"] != version:
        raise UserError(
            f"{name} was made on {about['version']}, and the nodes run {version}\n"
            f"  use one that was made on {version}; a restore cannot undo an upgrade"
        )
    return about, checksum


def _has_credentials_of(archive: Path, record: Record) -> bool:
    file = archive.with_name("kubeconfig")
    return file.is_file() and file.read_text(errors="replace") == record.identity["kubeconfig"]


def _survivors(
    deployment: Deployment, shell: ssh.Shell, standing: Standing, rebuilt: Sequence[str]
) -> list[Machine]:
    """Two old members that came back later would make a second cluster, so none may be left."""
    nodes, vms = deployment.access.plan.control_plane, deployment.state.vms
    if unknown := set(rebuilt) - {node.name for node in nodes}:
        names = ", ".join(node.name for node in nodes)
        raise UserError(
            f"--rebuild {quoted(min(unknown))} is not in the control plane\n  use {names}"
        )
    guests = updating.own_guests(deployment, [vms[ip] for n in nodes if (ip := str(n.ip)) in vms])
    survivors = []
    for node in (node for node in nodes if node.name not in (*rebuilt, *standing["blank"])):
        guest, answers = guests.get(str(node.ip)), shell.reaches(node)
        if answers and not (node.is_existing or (guest and guest.is_running)):
            fix = "power that one off; if its host was given up for dead, it is still running"
            raise UserError(f"{node.name} has no running VM, yet {node.ip} answers\n  {fix}")
        if (guest or node.is_existing) and not answers:
            raise UserError(
                f"{node.name} {'has a VM, but ' if guest else ''}does not answer\n"
                f"  start it, or add --rebuild {node.name} to give up what is on its disk"
            )
        survivors += [node] * answers
    if not survivors:
        raise UserError(
            "no control-plane node is left, and a backup can only be restored on one\n"
            "  restore one's VM from the hypervisor's own backup, or run okd-infra reinstall"
        )
    return survivors


def _warning(name: str, access: Access, lost: Sequence[Machine]) -> str:
    lines = [
        f"This returns {access.plan.zone} to {name}. Every object made or changed since is lost, "
        "and the API is away meanwhile. The data in volumes stays as it is now."
    ]
    return "\n".join(
        lines
        + [f"{n.name} {'is installed anew' if n.is_existing else 'gets a blank VM'}." for n in lost]
    )


def _give_up(deployment: Deployment, record: Record, lost: Sequence[Machine]) -> None:
    vms = deployment.state.vms
    doomed = updating.own_guests(deployment, [vms[ip] for n in lost if (ip := str(n.ip)) in vms])
    for node in (node for node in lost if str(node.ip) in doomed):
        record = record.on_host(node.name, doomed[str(node.ip)].host)
    with deployment.access.shell() as shell:
        for node in (node for node in lost if node.is_existing):
            own_machines.power_off(shell, node)
            record = updating.with_new_install(record, node)
    with editing(deployment.name) as state:  # this fails while an update runs
        unknown = dict.fromkeys(record.finished, "unknown")
        updating.remember(state, deployment, replace(updating.renewed(record), finished=unknown))
    if lost:
        updating.destroy(deployment, doomed.values())
        with editing(deployment.name) as state:
            updating.forget(state, deployment, (str(node.ip) for node in lost))


def _restore(
    access: Access,
    shell: ssh.Shell,
    archive: Path,
    about: About,
    checksum: str,
    survivors: Sequence[Machine],
) -> None:
    plan, has_proxy = access.plan, bool(access.plan.settings.cluster.proxy)
    restoring = Restoring(shell, upgrades.minor(about["version"]), has_proxy, print)
    restoring.restore(archive, survivors)
    restoring.refresh([*survivors, *plan.workers])
    request = protocol.Restored(
        lab=requests.lab(plan),
        checksum=checksum if len(plan.control_plane) > 1 else None,
        redeploys=not restoring.heals_itself,
    )
    shell.follow(protocol.RESTORED, request)
