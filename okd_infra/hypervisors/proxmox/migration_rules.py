"""Decides where a running VM can migrate to, by the rules of qemu-server's QemuMigrate.pm.

Proxmox's own preconditions leave out CPUs, bridges and versions. A wrong bridge would fail the
migration late, and a wrong CPU would crash the guest after it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from okd_infra.findings import listed
from okd_infra.hypervisors.datacenter import Capacity, Mobility
from okd_infra.hypervisors.proxmox import host_rules
from okd_infra.hypervisors.proxmox.client import GIB, Bridge, Host, ListedVm, Storage
from okd_infra.plan import Machine, Plan

_COPYABLE_STORAGE = {"dir", "btrfs", "zfspool", "lvmthin", "lvm"}
_HOSTS_OWN_CPU = re.compile(r"(^|,|cputype=)(host|max)(,|$)")
_DRIVE = re.compile(r"(scsi|virtio|sata|ide|efidisk|tpmstate|unused)\d+")


class HostFacts(NamedTuple):
    host: Host
    version: str
    storages: Mapping[str, Storage]
    bridges: Mapping[str, Bridge]


class VmFacts(NamedTuple):
    listed: ListedVm
    config: Mapping[str, Any]  # as the VM runs now
    preconditions: Mapping[str, Any]  # Proxmox's answer to GET .../migrate

    @property
    def local_disks(self) -> list[Mapping[str, Any]]:
        """The volumes to copy. A cloud-init drive is small, and Proxmox always takes it along."""
        volumes = self.preconditions["local_disks"]
        return [each for each in volumes if not re.search(r"vm-\d+-cloudinit", each["volid"])]

    @property
    def storages(self) -> set[str]:
        drives = [str(text) for slot, text in self.config.items() if _DRIVE.fullmatch(slot)]
        return {found[1] for text in drives if (found := re.match(r"([\w.-]+):", text))}

    @property
    def bridges(self) -> set[str]:
        nics = [str(text) for slot, text in self.config.items() if re.fullmatch(r"net\d+", slot)]
        return set(re.findall(r"\bbridge=([^,]+)", ",".join(nics)))


def mobility(plan: Plan, machine: Machine, vm: VmFacts, hosts: Mapping[str, HostFacts]) -> Mobility:
    source = hosts[vm.listed.host]
    if obstacle := next(_obstacles(plan, machine, vm, source), None):
        return Mobility(obstacle=obstacle)
    local_gib = Counter[str]()
    for disk in vm.local_disks:
        local_gib[disk["volid"].partition(":")[0]] += math.ceil(int(disk.get("size", 0)) / GIB)
    targets = {name: facts for name, facts in hosts.items() if name != vm.listed.host}
    barred = {}
    for name, target in targets.items():
        reasons = (
            *_by_proxmox(vm, name),
            *_by_storage(vm, source, target),
            *_by_network(plan, vm, source, target),
            *_by_cpu(plan, machine, vm, source.host, target.host),
        )
        if reasons:
            barred[name] = reasons[0]
    older = frozenset(name for name, each in targets.items() if _release(each) < _release(source))
    return Mobility(Capacity(vm.listed.memory_mib, local_gib), barred=barred, older_hosts=older)


def _release(facts: HostFacts) -> tuple[int, ...]:
    return host_rules.version_numbers(facts.version)[:2]


def _obstacles(plan: Plan, machine: Machine, vm: VmFacts, source: HostFacts) -> Iterator[str]:
    if devices := vm.preconditions["local_resources"]:
        yield f"it uses this host's devices ({listed(devices)})"
    if others := vm.preconditions.get("dependent-ha-resources"):
        yield f"an HA rule would move {listed(others)} with it"
    for disk in vm.local_disks:
        volume = disk["volid"]
        storage = source.storages.get(volume.partition(":")[0])
        if disk.get("cdrom"):
            yield f"it or one of its snapshots has the local CD {volume}"
        elif not re.search(rf"[:/]vm-{machine.vm_id}-", volume):  # a PVC's disk, or a device
            yield f"its local disk {volume} does not belong to the VM"
        elif disk.get("referenced_in_snapshot"):
            yield f"its local disk {volume} has a snapshot"
        elif storage and storage.kind not in _COPYABLE_STORAGE:
            yield f"Proxmox cannot copy disks from {storage.name}, which is {storage.kind} storage"
    for name, given in plan.settings.storage.items():
        storage = source.storages.get(given.proxmox or "")
        # The node's zone label would still attract the pods whose volumes stay on this host.
        if given.proxmox and machine.role != "helper" and not (storage and storage.is_shared):
            yield f"the volumes of storage.{name} are not on shared storage"


def _by_proxmox(vm: VmFacts, target: str) -> Iterator[str]:
    refusals = vm.preconditions.get("not_allowed_nodes", {}).get(target, {})
    if storages := refusals.get("unavailable_storages"):
        yield f"lacks the storage {listed(storages)}"
    if devices := refusals.get("unavailable-resources"):
        yield f"lacks the device for {listed(devices)}"
    if refusals.get("blocking-ha-resources"):
        yield "is ruled out by an HA rule"


def _by_storage(vm: VmFacts, source: HostFacts, target: HostFacts) -> Iterator[str]:
    for name in sorted(vm.storages & source.storages.keys()):
        if not (name in target.storages and target.storages[name].is_active):
            yield f"has no active storage {name}"


def _by_network(plan: Plan, vm: VmFacts, source: HostFacts, target: HostFacts) -> Iterator[str]:
    for name in sorted(vm.bridges):
        here, there = source.bridges.get(name), target.bridges.get(name)
        if not (there and there.is_active):
            yield f"has no active bridge {name} that the token may use"
        elif any(each and each.kind == "bridge" and not each.ports for each in (here, there)):
            yield f"is not connected to this host by {name}, which has no port"
    for finding in host_rules.bridge(plan, target.host.name, target.bridges):
        if finding.level == "error":
            yield f"has an unsuitable bridge: {finding.message}"


def _by_cpu(plan: Plan, machine: Machine, vm: VmFacts, source: Host, target: Host) -> Iterator[str]:
    if not target.has_kvm:
        yield "has no hardware virtualisation"
    if int(vm.config.get("cores", 1)) * int(vm.config.get("sockets", 1)) > target.threads:
        yield f"has only {target.threads} threads"
    if _HOSTS_OWN_CPU.search(vm.config.get("cpu", "")):
        if source.cpu_model != target.cpu_model:
            yield f"has another CPU ({target.cpu_model}), and the VM's CPU type is host"
        elif missing := source.cpu_flags - target.cpu_flags:
            yield f"lacks the CPU flags {listed(missing)}, and the VM's CPU type is host"
    elif machine.role != "helper" and host_rules.cpu_level(plan.settings.cluster, target):
        yield "has too old a CPU"
