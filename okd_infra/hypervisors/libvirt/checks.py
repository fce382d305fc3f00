"""The preflight checks that ask libvirt."""

from collections import Counter
from collections.abc import Callable, Iterator

from okd_infra.config.models import ClusterSettings
from okd_infra.findings import Finding, as_warning, blocker, listed, waived
from okd_infra.hypervisors import cpu
from okd_infra.hypervisors.libvirt import domains, networks, pools, xml
from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh
from okd_infra.plan import Plan

OLDEST = (7, 2)  # the first version that selects firmware by its features
_HOST_RESERVE_MIB = 2048
# Without the URI, virsh would connect to the user's session daemon.
_ON_HOST = "run on the host: virsh -c qemu:///system"


def check_host(plan: Plan, virsh: Virsh, *, before_install: bool) -> list[Finding]:
    """Runs every check. Unless a VM is to be created, errors are only warnings.

    Otherwise a full host would block the update that relieves it.
    """
    host = _Host(plan, virsh)
    checks: dict[str, tuple[Callable[[], Iterator[Finding]], str]] = {
        "version": (host.version, "libvirt is recent enough"),
        "storage": (host.storage, "every pool is a folder with enough free space"),
        "bridge": (host.network, f"{plan.hardware.switch} is usable"),
        "ids": (host.macs, "no other VM has a planned MAC"),
        "memory": (host.memory, "the host has enough memory at the peak"),
        "cpu": (host.processor, f"the host has KVM and x86-64-v{plan.settings.cluster.cpu_level}"),
    }
    findings = []
    for name, (check, if_ok) in checks.items():
        if name in plan.settings.preflight.skip:
            findings.append(waived(name))
        else:
            findings += list(check()) or [Finding(name, "ok", if_ok)]
    if before_install or host.new:
        return findings
    return [as_warning(finding) for finding in findings]


def too_old(virsh: Virsh, cluster: ClusterSettings) -> Finding | None:
    model = virsh.read("cpu-baseline", "--features", xml=virsh.read("capabilities"))
    flags = {feature.get("name", "").replace(".", "_") for feature in model.iterfind("feature")}
    return cpu.too_old(cluster, "the host", model.findtext("model", ""), flags)


class _Host:
    def __init__(self, plan: Plan, virsh: Virsh) -> None:
        self._plan, self._virsh, self._others = plan, virsh, {}
        own = set()
        for name, domain in domains.read_all(virsh).items():
            if (create_spec := xml.create_spec_of(domain)) and create_spec["tag"] == plan.tag:
                own.add(create_spec["vm_id"])
            else:
                self._others[name] = domain
        self.new = [machine for machine in plan.vms if machine.vm_id not in own]

    def version(self) -> Iterator[Finding]:
        running = self._virsh.run("version", "--daemon").split()[-1]
        if tuple(map(int, running.split("."))) < OLDEST:
            fix = "upgrade it to {}.{} or later".format(*OLDEST)
            yield blocker("version", f"the host runs libvirt {running}", fix)
        if self._plan.hardware.firmware == "uefi":
            capabilities = self._virsh.read(
                "domcapabilities", "--arch", "x86_64", "--machine", "q35"
            )
            if capabilities.find("os/enum[@name='firmware'][value='efi']") is None:
                fix = "install OVMF there, or set libvirt.firmware: bios"
                yield blocker("version", "the host has no UEFI firmware", fix)

    def storage(self) -> Iterator[Finding]:
        usable = [pool.name for pool in pools.every(self._virsh)]
        wanted = Counter({self._plan.hardware.storage: 0})
        for disk in (disk for machine in self.new for disk in machine.disks):
            wanted[disk.storage] += disk.size_gib
        for name, size in wanted.items():
            start = f"pool-start --build {name}; pool-autostart {name}"
            if name in usable:
                free = int(self._virsh.read("pool-dumpxml", name).findtext("available", "0")) >> 30
                if size > free:
                    message = f"{name} has {free} GiB free; the new disks can grow to {size} GiB"
                    yield Finding(
                        "storage", "warning", message, "free some space, or use another pool"
                    )
            elif name in self._virsh.names("pool-list", "--inactive"):
                fix = f"{_ON_HOST} '{start}'"
                yield blocker("storage", f"the pool {name} is not active", fix)
            elif name in self._virsh.names("pool-list"):
                fix = f"use one of: {listed(usable)}"
                yield blocker(
                    "storage", f"the pool {name} is not a folder, so it cannot hold qcow2", fix
                )
            else:
                define = f"pool-define-as {name} dir --target /var/lib/libvirt/images/{name}"
                fix = f"use one of: {listed(usable)}; or {_ON_HOST} '{define}; {start}'"
                yield blocker("storage", f"libvirt has no pool {name}", fix)

    def network(self) -> Iterator[Finding]:
        plan = self._plan
        wanted = {nic.bridge for machine in plan.vms for nic in machine.nics}
        if plan.hardware.is_nat:
            own = networks.own_names(plan.tag)
            for name, theirs in networks.ranges(self._virsh).items():
                for network in (n for n in theirs if n.overlaps(plan.cidr) and name not in own):
                    message = f"{plan.cidr} overlaps {network}, of libvirt's network {name}"
                    yield Finding("bridge", "error", message, "choose another network.cidr")
        else:
            wanted.add(plan.hardware.switch)
        for name in sorted(wanted):
            yield from self._bridge(name)

    def _bridge(self, name: str) -> Iterator[Finding]:
        try:
            present = [
                line.split()[0] for line in self._virsh.run("iface-list", "--all").splitlines()
            ]
        except Refused:
            yield Finding("bridge", "warning", "not checked: this libvirt lists no bridges")
            return
        if name not in present:
            fix = f"make it, or use one of: {listed(present)}"
            yield Finding("bridge", "error", f"the host has no bridge {name}", fix)

    def macs(self) -> Iterator[Finding]:
        planned = {machine.mac.lower(): machine for machine in self._plan.machines}
        for name, domain in self._others.items():
            for nic in domain.iterfind("devices/interface/mac"):
                if machine := planned.get(nic.attrib["address"]):
                    message = f"MAC {machine.mac} of {machine.name} is taken by {name}"
                    yield Finding("ids", "error", message, "give that VM another MAC")

    def memory(self) -> Iterator[Finding]:
        total = xml.mebibytes(self._virsh.run("nodeinfo").partition("Memory size:")[2])
        ours, running = sum(vm.memory_mib for vm in self._plan.vms), self._virsh.names("list")
        theirs = sum(
            xml.mebibytes(domain.findtext("memory", "0"))
            for name, domain in self._others.items()
            if name in running
        )
        if ours + theirs > total - _HOST_RESERVE_MIB:
            yield Finding(
                "memory",
                "error" if ours > total - _HOST_RESERVE_MIB else "warning",
                f"the stack needs {ours >> 10} GiB, and other VMs may take {theirs >> 10}; "
                f"the host has {total >> 10} GiB, and needs 2 itself",
                "lower the memory settings; cluster.installer: agent needs no bootstrap node",
            )

    def processor(self) -> Iterator[Finding]:
        if not domains.has_kvm(self._virsh.read("capabilities")):
            message = "the host has no KVM, and an emulated CPU is far too slow for a cluster"
            fix = "turn on VT-x or AMD-V in its firmware, or nested virtualisation if it is a VM"
            yield Finding("cpu", "error", message, fix)
        if finding := too_old(self._virsh, self._plan.settings.cluster):
            yield finding
