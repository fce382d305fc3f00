"""The preflight checks that ask Proxmox. This file reads; host_rules.py decides."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property

from okd_infra.live import host_rules as rules
from okd_infra.live.findings import Finding, waived
from okd_infra.live.privileges import needs
from okd_infra.live.proxmox import Proxmox, Vm
from okd_infra.live.proxmox_api import Refused
from okd_infra.plan import Plan

_PARALLEL_READS = 8


def check_hosts(plan: Plan, proxmox: Proxmox, *, before_install: bool = True) -> list[Finding]:
    """At least one finding for each check. Raises UserError if Proxmox cannot be asked at all.

    After the install, only what keeps a new VM from working is an error: a full host or a wrong
    clock must not block the update that would relieve it.
    """
    survey = _Survey(plan, proxmox, before_install)
    checks: dict[str, tuple[Callable[[], Iterator[Finding]], str]] = {
        "privileges": (survey.privileges, f"{proxmox.token_id} has all that this stack needs"),
        "version": (survey.version, "every host is online and recent enough"),
        "storage": (survey.storage, "content types and free space fit"),
        "bridge": (survey.bridge, f"{plan.settings.proxmox.bridge} fits on every host"),
        "ids": (survey.ids, "no other guest has a planned VM id or MAC"),
        "memory": (survey.memory, "every host has room at the peak"),
        "cpu": (survey.cpu, f"every host has x86-64-v{plan.settings.cluster.cpu_level}"),
        "clock": (survey.clock, "every host agrees with this machine"),
    }
    findings: list[Finding] = []
    for name, (check, all_is_well) in checks.items():
        if name in plan.settings.preflight.skip:
            findings.append(waived(name))
            continue
        try:
            found = list(dict.fromkeys(check()))
        except Refused as refusal:
            # A missing privilege has its own finding, which says how to grant it.
            is_echo = refusal.status == 403 and name != "privileges"
            message = f"not checked: {refusal.message}"
            found = [Finding(name, "warning" if is_echo else "error", message, refusal.fix)]
        if not found and name in ("storage", "bridge", "memory", "cpu", "clock") and survey.absent:
            found = [Finding(name, "warning", f"not checked on {', '.join(survey.absent)}")]
        findings += found or [Finding(name, "ok", all_is_well)]
    if before_install or not any(f.level == "error" for f in findings) or survey.has_new_vms():
        return findings
    return [replace(f, level="warning") if f.level == "error" else f for f in findings]


class _Survey:
    """Asks each question once, and only for a check that is not waived."""

    def __init__(self, plan: Plan, proxmox: Proxmox, before_install: bool) -> None:
        self._plan, self._proxmox, self._before_install = plan, proxmox, before_install
        self._online = proxmox.hosts()
        planned = sorted({vm.host for vm in plan.vms})
        self._hosts = [host for host in planned if self._online.get(host)]
        self.absent = [host for host in planned if not self._online.get(host)]
        self._host = cache(proxmox.host)
        self._granted = cache(proxmox.privileges)
        self._bridges = cache(proxmox.bridges)

    @cached_property
    def _vms(self) -> dict[int, Vm]:
        return self._proxmox.vms()

    def has_new_vms(self) -> bool:
        own = rules.own_vms(self._plan, self._vms)
        return any(vm.vm_id not in own for vm in self._plan.vms)

    def privileges(self) -> Iterator[Finding]:
        settings = self._plan.settings.proxmox
        wanted = needs(self._plan, before_install=self._before_install)
        if any(self._is_vnet(host) for host in self._hosts[:1]):
            # Its grant lies below its SDN zone, and Proxmox lists no vnet without that grant.
            wanted = [need for need in wanted if "SDN.Use" not in need.privileges]
        granted = {path: self._granted(path) for need in wanted for path in need.paths}
        yield from rules.privileges(wanted, granted, self._proxmox.token_id)
        if settings.pool and "Pool.Audit" in granted[f"/pool/{settings.pool}"]:
            yield from rules.pool(settings.pool, self._proxmox.pools())

    def _is_vnet(self, host: str) -> bool:
        bridge = self._bridges(host).get(self._plan.settings.proxmox.bridge)
        return bridge is not None and bridge.kind == "vnet"

    def version(self) -> Iterator[Finding]:
        for host in self.absent:
            yield from rules.presence(host, self._online)
        for host in self._hosts:
            yield from rules.version(host, self._proxmox.version(host))

    def storage(self) -> Iterator[Finding]:
        storages = {host: self._proxmox.storages(host) for host in self._hosts}
        return rules.storage(self._plan, storages, self._vms, before_install=self._before_install)

    def bridge(self) -> Iterator[Finding]:
        for host in self._hosts:
            yield from rules.bridge(self._plan, host, self._bridges(host))

    def ids(self) -> Iterator[Finding]:
        tag, vms = self._plan.tag, self._vms
        others = [vm for vm in vms.values() if tag not in vm.tags and self._online.get(vm.host)]
        sees_all = "VM.Audit" in self._granted("/vms")
        unseen = [vm.vm_id for vm in self._plan.vms if not sees_all and vm.vm_id not in vms]
        with ThreadPoolExecutor(_PARALLEL_READS) as threads:
            macs = dict(threads.map(self._macs, others))
            free = list(threads.map(self._proxmox.is_id_free, unseen))
        hidden = {vm_id for vm_id, is_free in zip(unseen, free, strict=True) if not is_free}
        return rules.ids(self._plan, vms, macs, hidden)

    def _macs(self, vm: Vm) -> tuple[int, set[str]]:
        try:
            return vm.vm_id, self._proxmox.macs(vm)
        except Refused as refusal:
            if "does not exist" not in refusal.message:
                raise
            return vm.vm_id, set()  # deleted since it was listed

    def memory(self) -> Iterator[Finding]:
        for host in self._hosts:
            yield from rules.memory(self._plan, self._host(host), self._vms)

    def cpu(self) -> Iterator[Finding]:
        for host in self._hosts:
            yield from rules.cpu(self._plan, self._host(host))

    def clock(self) -> Iterator[Finding]:
        for host in self._hosts:
            yield from rules.clock(host, self._proxmox.clock(host), time.time())
