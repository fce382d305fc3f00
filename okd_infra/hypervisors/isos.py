"""Copies ISOs from the helper to the hypervisor, and deletes them.

They pass through the workstation, because the hypervisor may have no route to the helper.
"""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import is_iso_of
from okd_infra.onhelper import paths
from okd_infra.plan import Machine
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import Shell


def upload(access: Access, labels: Mapping[str, str]) -> dict[str, str]:
    """Uploads the ISOs that `labels` names by node, and returns the volume for each node's VM."""
    plan = access.plan
    wanted = {node: labels[node.name] for node in plan.node_vms if node.name in labels}
    if not wanted:
        return {}
    with access.shell() as shell:
        # The helper deletes the ISOs after the install, when they are not needed.
        listed = shell.run(["sudo", "-n", "find", str(paths.HOME), "-name", "*.iso"]).split()
        for label in sorted(set(wanted.values())):
            if str(source := paths.ISOS / f"{label}.iso") in listed:
                nodes = [node for node in wanted if wanted[node] == label]
                _relay(access, shell, source, plan.iso_name(label), nodes)
    volume = access.hypervisor.iso_volume
    return {node.name: volume(plan.iso_name(label)) for node, label in wanted.items()}


def insert(access: Access, labels: Mapping[str, str]) -> None:
    """Boots each blank node from its ISO if its CD drive is empty, as after its VM was replaced."""
    vms = access.hypervisor.vms() if labels else {}
    empty = {n: label for n, label in labels.items() if n in vms and not vms[n].cd_volume()}
    for name, volume in upload(access, empty).items():
        vms[name].shut_down(timeout=1)  # it is in its firmware, and ignores a shutdown request
        vms[name].insert(volume)
        vms[name].start()


def _relay(access: Access, shell: Shell, source: Path, name: str, nodes: Sequence[Machine]) -> None:
    with tempfile.TemporaryDirectory(prefix="okd-infra-") as folder:
        copy = Path(folder, name)
        with copy.open("w+b") as file:
            shell.run(["sudo", "-n", "cat", str(source)], into=file)
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum != shell.run(["sudo", "-n", "sha256sum", str(source)]).split()[0]:
            raise UserError(f"{name} was damaged in transfer\n  check the free space in {folder}")
        access.hypervisor.store_iso(name, copy, checksum, nodes)


def remove(access: Access, owner_id: str | None = None) -> None:
    """Ejects the lab's ISOs and then deletes them. A VM whose ISO is missing does not start.

    A destroy passes its `owner_id`, because another stack may have adopted the lab and its ISOs.
    """
    hypervisor = access.hypervisor
    if owner_id is not None and _has_other_owner(access, owner_id):
        return
    for vm in (vm for vm in hypervisor.vms().values() if vm.is_reachable):
        if is_iso_of(
            access.plan.tag, (vm.cd_volume() or "").removeprefix(hypervisor.iso_volume(""))
        ):
            vm.insert(None)
    hypervisor.delete_isos()


def _has_other_owner(access: Access, owner_id: str) -> bool:
    """Tells whether another stack owns the lab's nodes.

    Earlier releases saved an empty `owner_id`. That is safe, because a destroy has already deleted
    its own nodes.
    """
    nodes = {node.vm_id for node in access.plan.node_vms}
    found = access.hypervisor.list_guests([], access.plan.tag)
    return any(
        g.owner_tag and g.owner_tag.owner.id != owner_id for g in found.values() if g.vm_id in nodes
    )
