"""Checks the planned PCI devices, extra NICs and storage classes against what Proxmox reports."""

from collections import Counter
from collections.abc import Iterator, Mapping

from okd_infra.findings import Finding, blocker, listed
from okd_infra.hypervisors.proxmox.client import Bridge, Storage
from okd_infra.plan import Plan


def devices(plan: Plan, mappings: Mapping[str, list[str]]) -> Iterator[Finding]:
    users = {(name, vm.host): vm for vm in plan.vms for name in vm.pci}
    for (name, host), count in Counter((n, vm.host) for vm in plan.vms for n in vm.pci).items():
        key = users[name, host].keys["pci"]
        if name not in mappings:
            fix = (
                f"make it under Datacenter > Resource Mappings, or use in {key}: {listed(mappings)}"
            )
            yield blocker("devices", f"the token sees no PCI mapping named {name}", fix)
        elif (available := mappings[name].count(host)) < count:
            message = f"{key} takes {count} of {name} on {host}, which has {available}"
            hosts = listed(set(mappings[name]))
            fix = f"limit the pool's hosts and count to the hosts that have it: {hosts}"
            yield blocker("devices", message, fix)


def nics(plan: Plan, host: str, bridges: Mapping[str, Bridge]) -> Iterator[Finding]:
    for vm in (vm for vm in plan.vms if vm.host == host):
        for nic in vm.nics:
            if not (found := bridges.get(nic.bridge)):
                message = f"{nic.bridge} on {host} does not exist, or the token may not use it"
                yield blocker("bridge", message, f"use in {vm.keys['nics']}: {listed(bridges)}")
            elif nic.mtu > (mtu := found.mtu or 1500):
                message = f"{nic.bridge} on {host} has MTU {mtu}, under {nic.mtu}"
                fix = f"set mtu to {mtu} in {vm.keys['nics']}, or raise the bridge's"
                yield Finding("bridge", "error" if found.mtu else "warning", message, fix)


def classes(plan: Plan, storages: Mapping[str, Mapping[str, Storage]]) -> Iterator[Finding]:
    """Checks that each class has its storage. `storages` is by host, then by name."""
    usable = {
        s.name for found in storages.values() for s in found.values() if "images" in s.content
    }
    for name, given in plan.settings.storage.items():
        if given.proxmox and given.proxmox not in usable:
            message = f"no planned host has a storage {given.proxmox} that holds disks"
            yield blocker(
                "storage", message, f"set storage.{name}.proxmox to one of: {listed(usable)}"
            )
