"""The preflight check `ha`, which says what `proxmox.ha` needs and what it will not cover."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from okd_infra.findings import Finding, blocker, listed
from okd_infra.hypervisors.proxmox import ha_plan
from okd_infra.hypervisors.proxmox.client import HostState, ListedVm, Proxmox
from okd_infra.hypervisors.proxmox.host_rules import version_numbers
from okd_infra.hypervisors.proxmox.privileges import DATACENTER_ROLE, grant_command, need
from okd_infra.plan import Machine, Plan

CHECK = "ha"
LEAST_HOSTS = 3
_NEED = need("Sys.Audit Sys.Console", "/", role=DATACENTER_ROLE)
_REACH = "lets the token stop and move any guest"
IF_OFF = f"proxmox.ha is off; it is opt-in, because it needs Sys.Console on /, which {_REACH}"
IF_ON = "Proxmox HA can restart the helpers and the nodes on another host"


def granting(token_id: str) -> str:
    """Returns the fix for HA's privileges. They do not propagate, so they open no host's shell."""
    return f"run on a Proxmox host: {grant_command(token_id, [_NEED], {'/': _NEED.role})}"


def findings(
    plan: Plan, proxmox: Proxmox, hosts: Mapping[str, HostState], own: Mapping[int, ListedVm]
) -> Iterator[Finding]:
    if not (machines := ha_plan.candidates(plan)):
        return
    if missing := _NEED.privileges.difference(proxmox.grants("/")):
        message = f"proxmox.ha needs {listed(missing)} on /, which {proxmox.token_id} lacks"
        yield blocker(CHECK, f"{message}; Sys.Console {_REACH}", granting(proxmox.token_id))
    if len(hosts) < LEAST_HOSTS:
        yield Finding(
            CHECK,
            "error",
            f"HA needs {LEAST_HOSTS} hosts, and Proxmox has {len(hosts)}; "
            "a host that loses the quorum resets itself, with all of its guests",
            "turn proxmox.ha off, or add hosts; with two hosts and a QDevice, skip this check",
        )
    answering = [host for host, state in hosts.items() if state.answers]
    storages, used = cache(proxmox.storages), set[str]()
    tied: dict[str, list[Machine]] = defaultdict(list)
    for machine in machines:
        vm = own.get(machine.vm_id)
        if (host := vm.host if vm else machine.host) in answering:
            config = proxmox.config(vm) if vm else None
            if tie := ha_plan.tie_to_host(plan, machine, config, storages(host)):
                tied[tie].append(machine)
            else:
                used |= ha_plan.storages_used(plan, machine, config)
    movable = [vm for vm in machines if not any(vm in each for each in tied.values())]
    for tie, vms in tied.items():
        message = f"HA leaves out {listed(vm.name for vm in vms)}, because of {tie}"
        yield Finding(CHECK, "warning" if movable else "error", message, ha_plan.MAKE_MOVABLE)
    if not movable:
        return
    bridges = {plan.proxmox.bridge, *(nic.bridge for vm in movable for nic in vm.nics)}
    for host in answering:
        active = {name for name, storage in storages(host).items() if storage.is_active}
        if lacking := (used - active) | bridges.difference(proxmox.bridges(host)):
            message = f"HA may restart a VM on {host}, which lacks {listed(lacking)}"
            fix = "add that there, or keep the VMs off it with an HA rule or group of your own"
            yield Finding(CHECK, "warning", message, fix)
    oldest = min((version_numbers(proxmox.version(host)) for host in answering), default=())
    yield from _separation(plan, movable, list(hosts), oldest >= ha_plan.FIRST_WITH_RULES)


def _separation(
    plan: Plan, movable: list[Machine], hosts: list[str], has_rules: bool
) -> Iterator[Finding]:
    for group in ha_plan.groups(plan, [vm.vm_id for vm in movable]).values():
        names = listed(vm.name for vm in group)
        if not has_rules:
            message = f"Proxmox 8 has no rule to keep {names} apart"
            yield Finding(
                CHECK, "warning", message, "after a host's failure, move them apart again"
            )
        elif not ha_plan.can_keep_apart(plan, group, hosts):
            message = f"no rule keeps {names} apart, because the stack has too few hosts"
            yield Finding(CHECK, "warning", message, f"list {len(group)} hosts in proxmox.hosts")
        elif len(group) == len(hosts):
            message = f"a rule keeps {names} apart; with no spare host, each waits for its own"
            yield Finding(CHECK, "ok", message)
