"""Checks the settings of the hypervisor and of the user's existing machines."""

import re
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from okd_infra.config.models import BootstrapNode, Node, Settings, Sizes
from okd_infra.config.parsing import MISSING
from okd_infra.errors import Problem
from okd_infra.plan import Plan
from okd_infra.plan.rules import pools

_VM_SETTINGS = "cores", "memory", "disk", "storage", "extra_disks", "vm_id", "host", "pci", "nics"
# udev's further links in /dev/disk/by-path, and how each differs from the disk's ID_PATH.
_OTHER_LINKS = {r"-ata-\d+$": r"\g<0>.0", r"^virtio-pci-": "pci-", r"-usbv\d+-": "-usb-"}


def _sections(settings: Settings) -> dict[str, Sizes]:
    listed = {
        f"{key}.nodes[{index}]": node
        for key, pool in pools(settings).items()
        for index, node in enumerate(pool.nodes or ())
    }
    return {
        "helper": settings.helper,
        "bootstrapNode": settings.bootstrap_node,
        **pools(settings),
        **listed,
    }


def hypervisor(plan: Plan) -> Iterator[Problem]:
    settings = plan.settings
    if settings.proxmox and settings.libvirt:
        yield Problem("libvirt", "cannot be used with proxmox", "remove one", rests_on=("proxmox",))
    elif plan.vms and not plan.hardware.section:
        fix, basis = "add it, with endpoint; or add libvirt, with uri", ["libvirt"]
        if plan.existing_nodes:
            fix += f"; or make {plan.vms[0].name} an existing machine too"
            basis += [vm.keys["existing"] for vm in plan.vms]
        yield Problem("proxmox", MISSING, fix, rests_on=tuple(basis))


def unsupported_settings(plan: Plan) -> Iterator[Problem]:
    settings, lacks = plan.settings, plan.hardware.lacks
    if not lacks or (plan.vms and not plan.hardware.section):
        return
    used = {
        f"storage.{name}.proxmox": "storage.proxmox"
        for name, each in settings.storage.items()
        if each.proxmox
    }
    if settings.finish.snapshot:
        used["finish.snapshot"] = "finish.snapshot"
    for key, section in _sections(settings).items():
        used |= {f"{key}.{to_camel(name)}": to_camel(name) for name in section.model_fields_set}
        for index, nic in enumerate(getattr(section, "nics", None) or ()):
            if nic.vlan:
                used[f"{key}.nics[{index}].vlan"] = "nics.vlan"
    for key, feature in sorted(used.items()):
        if feature in lacks:
            yield Problem(key, "is a setting that only Proxmox has", "remove it")


def nat(plan: Plan) -> Iterator[Problem]:
    if not plan.hardware.is_nat:
        return
    bridge = "set libvirt.bridge to a bridge of the host that is on your network"
    for machine in (machine for machine in plan.machines if machine.is_existing):
        message = "is true, but no other machine can join the stack's NAT network"
        yield Problem(machine.keys["existing"], message, bridge, rests_on=("libvirt",))
    if plan.hardware.is_remote and not plan.settings.helper.jump_host:
        message = "is not set, and a NAT network can only be reached from its host"
        fix = f"set it to USER@HOST of libvirt.uri, or {bridge}"
        yield Problem("helper.jumpHost", message, fix, rests_on=("libvirt",))


def existing_nodes(plan: Plan) -> Iterator[Problem]:
    for key, node in _sections(plan.settings).items():
        if not isinstance(node, Node | BootstrapNode):
            continue
        if not node.existing:
            message, fix = "is for existing machines", "remove it, or set existing: true"
            basis = (f"{key}.existing",)
            if node.install_disk:
                yield Problem(f"{key}.installDisk", message, fix, rests_on=basis)
            if node.erase_other_disks:
                yield Problem(f"{key}.eraseOtherDisks", message, fix, rests_on=basis)
            continue
        if not node.mac:
            fix = "add the MAC of the NIC that is on network.cidr"
            yield Problem(f"{key}.mac", "an existing machine needs it", fix)
        if not node.install_disk:
            fix = "add the disk to erase, such as /dev/sda or /dev/nvme0n1"
            yield Problem(f"{key}.installDisk", "an existing machine needs it", fix)
        elif plan.is_agent and not plan.history.is_installed:
            yield from _unknown_to_the_agent(f"{key}.installDisk", node.install_disk)
        for name in sorted(node.model_fields_set.intersection(_VM_SETTINGS)):
            yield Problem(f"{key}.{to_camel(name)}", "is a setting of VMs", "remove it")


def _unknown_to_the_agent(key: str, disk: str) -> Iterator[Problem]:
    """Refuses a disk name that the agent installer cannot find. It knows only udev's ID_PATH.

    We do not correct the name ourselves: `ata-1` may also be the second disk of its port, and the
    install erases the disk.
    """
    folder, _, name = disk.rpartition("/")
    if folder.endswith("by-id"):
        message = "is a name by id, which the agent installer refuses"
        yield Problem(key, message, "use its name in /dev/disk/by-path/")
    elif folder.endswith("by-path"):
        known = name
        for alias, replacement in _OTHER_LINKS.items():
            known = re.sub(alias, replacement, known)
        if known != name:
            message = f"{disk} is a second name of the disk, which the agent installer cannot find"
            fix = f"use {folder}/{known}, if ls -l shows that it is the same disk"
            yield Problem(key, message, fix)


def other_disks(plan: Plan, *, is_live: bool) -> Iterator[Problem]:
    """Requires eraseOtherDisks on each existing machine, whose disks we cannot see beforehand.

    Offline this is a warning: the cluster may be installed, and later installs erase only one disk.
    """
    if not plan.is_agent or plan.history.is_installed:
        return
    for key, node in _sections(plan.settings).items():
        if isinstance(node, Node) and node.existing and not node.erase_other_disks:
            yield Problem(
                f"{key}.eraseOtherDisks",
                f"is not set, so {node.name} will not be installed: the agent installer erases "
                "the boot sector of every bootable disk in a machine",
                "set it to true once the machine has no other disk that you need; "
                "or use cluster.installer: upi, which writes only installDisk",
                is_warning=not is_live,
                rests_on=("cluster.installer", f"{key}.existing"),
            )


RULES = hypervisor, unsupported_settings, nat, existing_nodes
