"""The preflight checks for Proxmox. This module collects the facts, and the rules evaluate them."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial

from okd_infra.findings import Finding, as_warning, waived
from okd_infra.hypervisors.proxmox import (
    collisions,
    device_rules,
    ha_checks,
    privilege_rules,
    storage_access,
)
from okd_infra.hypervisors.proxmox import host_rules as rules
from okd_infra.hypervisors.proxmox.api import Api, Refused
from okd_infra.hypervisors.proxmox.client import PARALLEL_READS, Bridge, Proxmox
from okd_infra.hypervisors.proxmox.privileges import LOCAL_ZONE, Situation, needs
from okd_infra.plan import Plan

_FIRST_VM_ID = 100
_PER_HOST = "storage", "bridge", "memory", "cpu", "clock"
_ABOUT_ADDITIONS = "devices", "ha", "storage-token"  # these stay errors after the install


def check_hosts(
    plan: Plan, proxmox: Proxmox, *, before_install: bool = True, storage_token: str = ""
) -> list[Finding]:
    """Runs every check, with at least one finding each. Raises UserError if Proxmox is unreachable.

    After the install, only what keeps a new VM from working is an error: a full host or a wrong
    clock must not block the update that would relieve it.
    """
    lab = _Checks(plan, proxmox, before_install)
    checks: dict[str, tuple[Callable[[], Iterator[Finding]], str]] = {
        "privileges": (lab.privileges, f"{proxmox.token_id} has all that this stack needs"),
        "version": (lab.version, "every host is online and recent enough"),
        "storage": (lab.storage, "the content types and free space are sufficient"),
        "bridge": (lab.bridge, f"{plan.proxmox.bridge} is usable on every host"),
        "ids": (lab.ids, "no other guest has a planned VM id or MAC"),
        "memory": (lab.memory, "every host has enough memory at the peak"),
        "cpu": (lab.cpu, f"every host has x86-64-v{plan.settings.cluster.cpu_level}"),
        "clock": (lab.clock, "every host agrees with this machine"),
        "addresses": (lab.addresses, "no guest that the token sees is set to a planned address"),
    }
    if any(vm.pci for vm in plan.vms):
        checks["devices"] = lab.devices, "every host has the devices of its nodes"
    if plan.proxmox.ha or lab.has_hosts_for_ha:
        checks["ha"] = lab.ha, ha_checks.IF_ON if plan.proxmox.ha else ha_checks.IF_OFF
    if storage_token:
        checks["storage-token"] = (
            partial(lab.storage_token, storage_token),
            "it has all that it needs, and no more",
        )
    findings: list[Finding] = []
    for name, (check, if_ok) in checks.items():
        if name in plan.settings.preflight.skip:
            findings.append(waived(name))
            continue
        try:
            found = list(dict.fromkeys(check()))
        except Refused as refusal:
            # A missing privilege has its own finding, which says how to grant it.
            is_reported = refusal.status == 403 and name != "privileges"
            message = f"not checked: {refusal.message}"
            found = [Finding(name, "warning" if is_reported else "error", message, refusal.fix)]
        if not found and name in _PER_HOST and lab.unreachable:
            found = [Finding(name, "warning", f"not checked on {', '.join(lab.unreachable)}")]
        findings += found or [Finding(name, "ok", if_ok)]
    if before_install or lab.new:
        return findings
    return [f if f.check in _ABOUT_ADDITIONS else as_warning(f) for f in findings]


def _as_warnings(findings: Iterable[Finding]) -> Iterator[Finding]:
    return map(as_warning, findings)


class _Checks:
    """The checks. Each fact is fetched once, and only for a check that is not waived."""

    def __init__(self, plan: Plan, proxmox: Proxmox, before_install: bool) -> None:
        self._plan, self._proxmox, self._before_install = plan, proxmox, before_install
        self._states, self._vms = proxmox.host_states(), proxmox.vms()
        self._own = rules.own_vms(plan, self._vms)
        self.new = [vm for vm in plan.vms if vm.vm_id not in self._own]
        self._planned = sorted({vm.host for vm in plan.vms})
        self._required = {vm.host for vm in (plan.vms if before_install else self.new)}
        answering = {host for host, state in self._states.items() if state.answers}
        self._hosts = [host for host in self._planned if host in answering]
        self.unreachable = sorted(self._required - answering)
        self.has_hosts_for_ha = len(self._states) >= ha_checks.LEAST_HOSTS
        self._host = cache(proxmox.host)
        self._grants = cache(proxmox.grants)
        self._bridges = cache(proxmox.bridges)
        self._version = cache(proxmox.version)

    def _on_each(self, rule: Callable[[str], Iterable[Finding]]) -> Iterator[Finding]:
        """Applies a rule to each host. A host that gets no new VM can only cause a warning."""
        for host in self._hosts:
            yield from rule(host) if host in self._required else _as_warnings(rule(host))

    @cached_property
    def _other_guests(self) -> list[collisions.OtherGuest]:
        others = (vm for vm_id, vm in self._vms.items() if vm_id not in self._own)
        return collisions.guests(self._proxmox, others)

    @cached_property
    def _taken_ids(self) -> set[int]:
        """Planned ids that other guests have, whether or not the token sees them."""
        wanted = [vm.vm_id for vm in self.new]
        with ThreadPoolExecutor(PARALLEL_READS) as threads:
            free = list(threads.map(self._proxmox.is_id_free, wanted))
        return {vm_id for vm_id, is_free in zip(wanted, free, strict=True) if not is_free}

    @cached_property
    def _our_bridge(self) -> dict[str, Bridge]:
        """The planned bridge on each host that has it."""
        name = self._plan.proxmox.bridge
        return {h: self._bridges(h)[name] for h in self._hosts if name in self._bridges(h)}

    def privileges(self) -> Iterator[Finding]:
        plan, token_id = self._plan, self._proxmox.token_id
        vnets = [bridge for bridge in self._our_bridge.values() if bridge.kind == "vnet"]
        situation = Situation(
            version=max((rules.version_numbers(self._version(h)) for h in self._hosts), default=()),
            pools={vm_id: vm.pool for vm_id, vm in self._own.items()},
            # Proxmox lists a vnet whose zone is hidden only to a token that may use it.
            zone=vnets[0].zone if vnets else LOCAL_ZONE,
        )
        wanted = needs(plan, before_install=self._before_install, situation=situation)
        foreign = {f"/vms/{vm_id}" for vm_id in self._taken_ids}  # never suggest a grant there
        wanted = [need for need in wanted if foreign.isdisjoint(need.paths)]
        paths = {path for need in wanted for path in (*need.paths, need.above) if path}
        with ThreadPoolExecutor(PARALLEL_READS) as threads:
            grants = dict(zip(paths, threads.map(self._grants, paths), strict=True))
        yield from privilege_rules.privileges(wanted, grants, token_id)
        if (pool := plan.proxmox.pool) and "Pool.Audit" in grants[f"/pool/{pool}"]:
            yield from privilege_rules.pool(pool, self._proxmox.pools())
        if self.new and situation.checks_new_tags and "Sys.Modify" not in self._grants("/"):
            tags = {"okd-infra", plan.tag, *(vm.role for vm in self.new)}
            yield from privilege_rules.tags(tags, self._proxmox.tag_policy(), token_id)

    def version(self) -> Iterator[Finding]:
        for host in self._planned:
            waiting = [vm for vm in self.new if vm.host == host]
            found = rules.presence(host, self._states, waiting)
            yield from found if host in self._required else _as_warnings(found)
        yield from self._on_each(lambda host: rules.version(host, self._version(host)))

    def storage(self) -> Iterator[Finding]:
        def findings_on(hosts: Sequence[str]) -> Iterator[Finding]:
            storages = {host: self._proxmox.storages(host) for host in hosts}
            return rules.storage(
                self._plan, storages, self._vms, before_install=self._before_install
            )

        # The hosts are checked together, because they may share a storage.
        yield from findings_on([host for host in self._hosts if host in self._required])
        yield from _as_warnings(findings_on([h for h in self._hosts if h not in self._required]))
        if any(each.proxmox for each in self._plan.settings.storage.values()):
            everywhere = {host: self._proxmox.storages(host) for host in self._hosts}
            yield from device_rules.classes(self._plan, everywhere)

    def devices(self) -> Iterator[Finding]:
        return device_rules.devices(self._plan, self._proxmox.pci_mappings())

    def ha(self) -> Iterator[Finding]:
        return ha_checks.findings(self._plan, self._proxmox, self._states, self._own)

    def storage_token(self, token: str) -> Iterator[Finding]:
        settings = self._plan.proxmox
        driver = Api(settings.endpoint, token, settings.insecure)
        yield from storage_access.missing_rights(self._plan, driver, self._own)
        # Even if this check is waived, the program refuses excess rights for a new class.
        excess = storage_access.excess_rights(self._plan, driver, self._plan.settings.storage)
        yield from excess if self._before_install else _as_warnings(excess)

    def bridge(self) -> Iterator[Finding]:
        yield from self._on_each(lambda h: device_rules.nics(self._plan, h, self._bridges(h)))
        yield from self._on_each(lambda host: rules.bridge(self._plan, host, self._bridges(host)))
        has_running_vm = any(vm.is_running for vm in self._own.values())
        for vnet in self._our_bridge.values():
            if vnet.kind == "vnet" and not vnet.mtu and not has_running_vm:
                uses_all = self._grants("/sdn/zones").get("SDN.Use", False)
                token_id = self._proxmox.token_id if uses_all else None
                yield from rules.unknown_mtu(self._plan, vnet, token_id)

    def ids(self) -> Iterator[Finding]:
        return collisions.ids(self._plan, self._other_guests, self._taken_ids, self._free_ids())

    def _free_ids(self) -> Iterator[int]:
        """Yields free VM ids that are followed by another free one, for a second helper."""
        known = {*self._vms, *(vm.vm_id for vm in self._plan.vms)}
        for first in itertools.count(_FIRST_VM_ID, 2):
            pair = first, first + 1
            if known.isdisjoint(pair) and all(map(self._proxmox.is_id_free, pair)):
                yield first

    def addresses(self) -> Iterator[Finding]:
        settings = self._plan.proxmox
        taken = collisions.holders(
            self._other_guests, self._our_bridge, settings.bridge, settings.vlan
        )
        if not self._before_install:
            # A machine that exists cannot move, and must not keep a new one from being made.
            existing = {vm.ip for vm in self._plan.vms if vm.vm_id in self._own} & taken.keys()
            shared = {address: taken.pop(address) for address in existing}
            yield from _as_warnings(collisions.addresses(self._plan, shared))
        yield from collisions.addresses(self._plan, taken)
        if self.new:
            yield from collisions.unread_labs(self._other_guests)

    def memory(self) -> Iterator[Finding]:
        return self._on_each(lambda host: rules.memory(self._plan, self._host(host), self._vms))

    def cpu(self) -> Iterator[Finding]:
        yield from self._on_each(lambda host: rules.cpu(self._plan, self._host(host)))
        model = self._plan.proxmox.cpu_type
        if model.startswith("custom-") and self._hosts:
            yield from rules.custom_cpu(model, self._proxmox.cpu_models(self._hosts[0]))

    def clock(self) -> Iterator[Finding]:
        return self._on_each(lambda host: rules.clock(host, self._proxmox.clock(host), time.time()))
