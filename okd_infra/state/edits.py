"""Refuses edits that cannot apply to an installed cluster, and warns of partly applied ones."""

from collections.abc import Iterator, Mapping
from typing import Any

from okd_infra.config.models import Secrets
from okd_infra.errors import Problem, set_command
from okd_infra.onhelper import upgrades
from okd_infra.plan import Machine, Plan, capabilities
from okd_infra.state import key_edits, node_edits, range_edits
from okd_infra.state.facts import (
    ID_LABELS,
    frozen_settings,
    helper_seed,
    install_only,
    is_frozen,
)
from okd_infra.state.record import Record
from okd_infra.state.sharing import LOG_IN_OR_RECOVER

_REVERT_OR_REINSTALL = (
    "this cannot change after the install; revert it, "
    "or run okd-infra reinstall, which deletes the cluster"
)
_REVERT_OR_DESTROY = (
    "this cannot change after the install; revert it, or run pulumi destroy, "
    "which deletes the cluster and the backups on the helper, and then pulumi up"
)
# A reinstall keeps the helper's VM, whose address, MAC and id follow from these.
_NEED_NEW_HELPER = "cluster.name", "cluster.baseDomain", "network.cidr", "network.gateway"


def review(
    plan: Plan, public_key: str, record: Record | None, secrets: Secrets | None = None
) -> list[Problem]:
    """Errors for edits that cannot apply; warnings for those that do less than they seem to."""
    if record is None:
        return list(_bootstrap_off_before_install(plan))
    # Addresses, MACs and ids follow from the frozen settings, so their errors would be repeats.
    errors = list(range_edits.problems(plan, record))
    errors = errors or [*_changed_hypervisor(plan, record), *_changed_settings(plan, record)]
    errors = errors or list(_changed_machines(plan, record))
    errors = errors or [
        *_lost_capabilities(plan, record),
        *_lost_resolver(plan, record),
        *key_edits.problems(plan, public_key, record),
        *node_edits.problems(plan, record, secrets),
        *(lost_volumes(plan, record.keys.serial_key, record.nfs_helper) if record.keys else ()),
    ]
    warnings = [
        *_without_effect(plan, record),
        *(() if errors else _disruptive(plan, record)),
    ]
    distinct: dict[str, Problem] = {}
    for problem in errors + warnings:
        distinct.setdefault(problem.key, problem)
    return list(distinct.values())


def _bootstrap_off_before_install(plan: Plan) -> Iterator[Problem]:
    if not plan.settings.bootstrap and not plan.is_agent:
        yield Problem(
            "bootstrap",
            "is false, but this stack has not finished an install, which needs the bootstrap node",
            f"{LOG_IN_OR_RECOVER}; "
            f"for a new cluster, run: {set_command('bootstrap')} true && pulumi up",
        )


def _changed_hypervisor(plan: Plan, record: Record) -> Iterator[Problem]:
    now = plan.hardware.section
    for was in (key.partition(".")[0] for key in record.frozen if key.endswith(".firmware")):
        if now and now != was:
            fix = "revert it; for a lab on another hypervisor, make another stack"
            yield Problem(now, f"is set, but this lab's VMs were made on {was}", fix)


def _changed_settings(plan: Plan, record: Record) -> Iterator[Problem]:
    now = frozen_settings(plan)
    changed = [key for key in now if record.frozen.get(key, now[key]) != now[key]]
    causes = {"controlPlane.nodes": "controlPlane.count", "network.gateway": "network.cidr"}
    for key in changed:
        if causes.get(key) not in changed:
            was = record.frozen[key]
            if key == "loadBalancer":  # its stored text is a location, such as "outside it"
                was = f"a load balancer {was}"
            message = f"is {now[key]}, but the cluster was installed with {was}"
            needs_helper = key in _NEED_NEW_HELPER and not plan.settings.helper.existing
            fix = _REVERT_OR_DESTROY if needs_helper else _REVERT_OR_REINSTALL
            yield Problem(key, message, fix)


def _changed_machines(plan: Plan, record: Record) -> Iterator[Problem]:
    removed = {name: was for name, was in record.machines.items() if not plan.machine(name)}
    for machine in plan.machines:
        if was := record.machines.get(machine.name):
            yield from moved(machine, was)
            yield from _shrunk(machine, was["disks"] if machine.disks else [])
        elif machine.role != "helper":
            yield from _reused_ids(machine, removed)


def moved(machine: Machine, was: Mapping[str, Any]) -> Iterator[Problem]:
    now = machine.places
    fix = "revert it; to move a worker, remove it, run pulumi up, and add it again"
    fix = fix if machine.role == "worker" else _REVERT_OR_REINSTALL
    if machine.role != "helper" and machine.is_existing == bool(was["vmId"]):
        message = f"{machine.name} is {'a VM' if was['vmId'] else 'an existing machine'}"
        yield Problem(machine.keys["existing"], f"has changed, but {message}", fix)
        return
    for key, what in ID_LABELS.items():
        if is_frozen(machine, key) and now[key] != was[key]:
            message = f"gives {machine.name} the {what} {now[key]}, but it has {was[key]}"
            yield Problem(machine.keys[key], message, fix)
            return


def _shrunk(machine: Machine, sizes: list[int]) -> Iterator[Problem]:
    now = [disk.size_gib for disk in machine.disks]
    for index, size in enumerate(sizes):
        key = machine.keys["extraDisks" if index else "disk"]
        if index >= len(now):
            message = f"drops a disk of {size} GiB from {machine.name}, with all that is on it"
            yield Problem(key, message, "list the disk again")
        elif now[index] < size:
            message = f"is {now[index]} GiB, but {machine.name} has {size} GiB; disks cannot shrink"
            yield Problem(key, message, f"use {size}GiB or more")


def _reused_ids(machine: Machine, removed: Mapping[str, Mapping[str, Any]]) -> Iterator[Problem]:
    """Refuses a removed machine's address, MAC or id for a new one: Pulumi creates first."""
    now = machine.places
    for name, was in removed.items():
        if taken := [key for key in ID_LABELS if now[key] == was[key] != 0]:
            yield Problem(
                machine.keys[taken[0]],
                f"gives {machine.name} the {ID_LABELS[taken[0]]} that {name} still has",
                f"remove {name} and run pulumi up first, or choose another",
            )


def _lost_capabilities(plan: Plan, record: Record) -> Iterator[Problem]:
    before = record.applied_plan()
    had = capabilities.enabled(before.settings.cluster) if before else set(capabilities.ALL)
    version = before.settings.cluster.version if before else plan.settings.cluster.version
    if lost := had - capabilities.enabled(
        plan.settings.cluster.model_copy(update={"version": version})
    ):
        message = f"removes {', '.join(sorted(lost))}, but a cluster can only gain capabilities"
        yield Problem(capabilities.KEY, message, _REVERT_OR_REINSTALL)


def _lost_resolver(plan: Plan, record: Record) -> Iterator[Problem]:
    """Refuses to stop serving the nodes' first DNS server. They need it until they reboot."""
    is_shared = record.resolver_key == "loadBalancer.vip"
    is_ours = is_shared or record.resolver == str(plan.helpers[0].ip)
    if not is_ours or record.resolver in map(str, plan.resolvers):
        return
    message = f"removes {record.resolver}, which the nodes use as their DNS server"
    if plan.settings.dns.mode == "external":
        yield Problem("dns", message, _REVERT_OR_REINSTALL)
    elif plan.helpers[1:]:  # a second helper that leaves holds the address until the update's end
        fix = (
            "revert it; or first set helper.count: 1, remove loadBalancer.vip and run pulumi up, "
            "and then add the second helper again"
        )
        yield Problem(record.resolver_key, message, fix)


def lost_volumes(plan: Plan, serial_key: str, nfs_helper: str | None) -> Iterator[Problem]:
    is_vm = not plan.settings.helper.existing
    if is_vm and nfs_helper not in (None, helper_seed(plan, plan.helpers[0], serial_key)):
        yield Problem(
            "helper",
            "this edit needs a new helper VM, but the old one holds the volumes of finish.nfs",
            "revert it; or copy the data away, turn finish.nfs off and run pulumi up first",
        )


def _without_effect(plan: Plan, record: Record) -> Iterator[Problem]:
    version = install_only(plan, "")["cluster.version"]
    if record.install_only.get("cluster.version", version) != version:
        yield from _other_version(plan.settings.cluster.version, record.version)
    if plan.settings.bootstrap and record.history.bootstrap_retired and not plan.is_agent:
        message = "is true, but the bootstrap node was deleted and will not come back"
        yield Problem("bootstrap", message, f"run: {set_command('bootstrap')} false", True)


def _other_version(wanted: str, running: str | None) -> Iterator[Problem]:
    if wanted == running:
        return
    message, fix = "has changed", "to upgrade the nodes, run: okd-infra upgrade"
    if running:
        message = f"is {wanted}, but the cluster ran {running} at the last update"
        if upgrades.order(wanted) < upgrades.order(running):
            fix = f"set it to {running}; a cluster cannot go back to an older release"
    yield Problem("cluster.version", f"{message}; this only updates oc on the helper", fix, True)


def _disruptive(plan: Plan, record: Record) -> Iterator[Problem]:
    """Warns of edits that are right only once the same change has been made by hand."""
    hardware = plan.hardware
    if hardware.switch and record.switch not in ("", hardware.switch):
        message = f"moves every running VM from {record.switch} to {hardware.switch}"
        fix = "continue only if both carry network.cidr"
        yield Problem(f"{hardware.section}.bridge", message, fix, is_warning=True)
    for node in plan.existing_nodes:
        if (was := record.machines.get(node.name)) and was["mac"] != node.mac:
            message = f"is {node.mac}, but {node.name} was installed with {was['mac']}"
            fix = f"if this is another machine, run: okd-infra replace {node.name}"
            yield Problem(node.keys["mac"], message, fix, is_warning=True)
    for machine in plan.vms:
        was = record.machines.get(machine.name)
        if was and "host" not in machine.derived:
            yield from _elsewhere(machine, was["host"])
        fix = (
            "move it in the hypervisor first, and run pulumi up --refresh; or run okd-infra replace"
        )
        if was and any(
            d.storage != s for d, s in zip(machine.disks, was["storages"], strict=False)
        ):
            message = f"does not move the disks of {machine.name}"
            yield Problem(machine.keys["storage"], message, fix, is_warning=True)


def _elsewhere(machine: Machine, recorded_host: str) -> Iterator[Problem]:
    """Warns of a `host` setting that does not say where the VM is."""
    is_replaced = machine.role == "helper" and not machine.moved_to
    if not is_replaced and (host := machine.moved_to or recorded_host) != machine.host:
        message = f"is {machine.host}, but pulumi up does not move {machine.name} from {host}"
        fix = f"set it to {host}, migrate the VM, or run: okd-infra replace {machine.name}"
        yield Problem(machine.keys["host"], message, fix, is_warning=True)
