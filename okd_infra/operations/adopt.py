"""`okd-infra adopt`: moves a lab into this stack, and rebuilds the record from its machines."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from okd_infra.config.keys import public_half
from okd_infra.engine.state_file import exported
from okd_infra.errors import UserError
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper import paths
from okd_infra.operations import absent_helpers, pulumi_up, updating
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import History, Plan
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import Shell
from okd_infra.render import serving
from okd_infra.state import moves
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.migrate import keys_from_ssh_key
from okd_infra.state.record import ADOPTION, Record
from okd_infra.state.sharing import LOG_IN


def adopt(deployment: Deployment, consent: Consent) -> None:
    if deployment.record:
        deployment = deployment.reopened()  # as it is deployed, without pending edits
    deployment = absent_helpers.require_both(deployment, "it would keep the former owner")
    access, plan = deployment.access, deployment.access.plan
    guests = _find_vms(access)
    keys = _keys_on_helper(access, guests)
    record = deployment.record or _new_record(access, guests, keys)
    consent.ask(list(_describe(deployment, guests)))
    adoption = {"tag": plan.tag, "record": record and record.text(), "keys": asdict(keys)}
    # Pulumi passes its environment to the program, so the secrets are on no command line.
    os.environ[ADOPTION] = json.dumps(adoption)
    if deployment.record:
        updating.update_as_deployed(deployment)
    else:
        pulumi_up.run(deployment, "--yes", "--skip-preview", environment={})
    _delete_former_images(deployment)


def _describe(deployment: Deployment, guests: Mapping[str, Guest]) -> Iterator[str]:
    owners = sorted({guest.owner_tag.owner.stack for guest in guests.values() if guest.owner_tag})
    yield f"Taking {len(guests)} VMs from {', '.join(owners) or 'a stack that they do not name'}."
    yield "That stack can then neither change nor delete them. Its helper image is deleted."
    yield f"This locks out everyone who uses that stack. Instead, {LOG_IN}."
    if new := [vm.name for vm in deployment.access.plan.vms if vm.name not in guests]:
        yield f"These have no VM, and get a new one: {', '.join(new)}."
    if not deployment.record:
        yield f"Pulumi then runs the whole program, and applies {deployment.document.source}."


def _find_vms(access: Access) -> dict[str, Guest]:
    """Finds the lab's VMs, by machine name. Raises unless all are in the plan and running."""
    plan = access.plan
    guests = access.hypervisor.list_guests([], plan.tag)
    if plan.vms and not guests:
        raise UserError(
            f"{access.hypervisor.title} has no VM with this lab's tag, {plan.tag}\n"
            "  use the cluster.name, cluster.baseDomain and network.cidr that it was made with"
        )
    planned = {machine.vm_id: machine.name for machine in plan.vms}
    if unplanned := [f"{g.name} ({g.vm_id})" for g in guests.values() if g.vm_id not in planned]:
        raise UserError(
            f"the stack file lacks {', '.join(unplanned)}, which the update would therefore drain"
            f"\n  add each again, with bootstrap: true for the bootstrap node; "
            f"from a VM that is only a copy, remove the tag {plan.tag}"
        )
    # okd-infra start leaves the bootstrap node off.
    bootstrap_id = plan.bootstrap.vm_id if plan.bootstrap else None
    if stopped := [g.name for g in guests.values() if not g.is_running and g.vm_id != bootstrap_id]:
        raise UserError(f"{', '.join(stopped)}: not running\n  start the lab's VMs first")
    return {planned[vm_id]: guest for vm_id, guest in guests.items()}


def _keys_on_helper(access: Access, guests: Mapping[str, Guest]) -> KeyMaterial:
    plan, helper = access.plan, access.plan.helpers[0]
    if helper in plan.vms and helper.name not in guests:
        raise UserError(
            "the helper is gone, and it had the only copy of the cluster's credentials\n"
            "  restore its VM from a backup, or delete the lab's VMs by hand"
        )
    with access.shell() as shell:
        if stored := _read_json(shell, paths.KEYS):
            return KeyMaterial(**stored["material"])
        certificates = _read_json(shell, paths.FOR_TIMERS).get("certificates") or {}
    # An earlier release set this helper up. Its private CA may derive from a former SSH key.
    keys = keys_from_ssh_key(access.private_key, plan.zone)
    if private_ca := certificates.get("authority"):
        return replace(keys, private_ca_seed=serving.seed_of(private_ca[1]))
    return keys


def _read_json(shell: Shell, file: PurePath) -> dict[str, Any]:
    """Reads a JSON file on the helper. Returns an empty mapping if there is none."""
    text = shell.run(["sudo", "-n", "sh", "-c", '[ ! -e "$0" ] || cat "$0"', str(file)])
    return dict(json.loads(text or "{}"))


def _new_record(access: Access, guests: Mapping[str, Guest], keys: KeyMaterial) -> Record | None:
    """Rebuilds the record. Returns None if the install has not finished."""
    plan = access.plan
    with access.shell() as shell:
        saved = _read_json(shell, paths.STATE)
        if not saved.get("is_installed"):
            return None
        oc = f"sudo -n {paths.TOOLS}/oc --kubeconfig {paths.KUBECONFIG} get -o json"
        scheduler = json.loads(shell.run([*shlex.split(oc), "scheduler", "cluster"]))
    history = History(
        hosts={name: guest.host for name, guest in guests.items()},
        bootstrap_retired=not (
            plan.bootstrap and (plan.bootstrap.is_existing or plan.bootstrap.name in guests)
        ),
        installs={n.name: (saved["members"] or {}).get(n.name, "") for n in plan.existing_nodes},
        masters_schedulable=bool(scheduler["spec"].get("mastersSchedulable")),
        is_installed=True,
    )
    return Record.after_update(
        _with_origins(access, replace(plan, history=history), guests, keys),
        public_half(access.private_key),
        None,
        keys=keys,
        identity=saved["identity"],
        helper="unknown",
        attempt=datetime.now(UTC).isoformat(),
        finished=saved["finished"],
    )


def _with_origins(
    access: Access, plan: Plan, guests: Mapping[str, Guest], keys: KeyMaterial
) -> Plan:
    """Finds the hosts that migrated helpers were created on, or Pulumi would replace them."""
    planned = {machine.name: machine.host for machine in plan.machines}
    plan = replace(plan, history=replace(plan.history, hosts=planned))
    serials = {name: guest.serial for name, guest in guests.items()}
    hosts = {*plan.hardware.hosts, *access.hypervisor.hosts()}
    origins = moves.origins_of(plan, serials, keys.serial_key, hosts)
    return replace(plan, history=replace(plan.history, origins=origins))


def _delete_former_images(deployment: Deployment) -> None:
    """Deletes the former stack's helper images, after this stack has downloaded its own."""
    own_ids = {resource.get("id") for resource in exported(deployment.name)["resources"]}
    deployment.access.hypervisor.delete_images(keeping=own_ids)
