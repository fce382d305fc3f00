"""Power-on: what keeps QEMU from starting, and how a config becomes a test machine."""

from urllib.parse import unquote

from ..hardware import Hardware
from ..helper.seed import Seed
from ..site.network import BRIDGE, OFFICE_GATEWAY
from . import drives
from .errors import Refusal
from .hosts import X86_64_V2, X86_64_V3
from .options import properties

FLAGS_OF_MODEL = {
    "x86-64-v2": X86_64_V2,
    "x86-64-v2-AES": X86_64_V2 | {"aes"},
    "x86-64-v3": X86_64_V2 | X86_64_V3,
}


class IdleMachine:
    """A VM that is on, and in which nothing happens."""

    running = True

    def cut_power(self):
        self.running = False

    shut_down = cut_power


def power_on(vm):
    proxmox = vm.proxmox
    cdroms = {
        slot: proxmox.volume(vm.host, drive["file"]).file
        for slot, drive in vm.drives.items()
        if ":iso/" in drive["file"]
    }
    check_host(vm, proxmox.hosts[vm.host])
    _check_devices(vm)
    for disk in vm.disks.values():
        storage = proxmox.storages[disk.id.partition(":")[0]]
        if "images" not in storage.content:
            raise Refusal(f"storage '{storage.name}' does not support content-type 'images'")
    if not proxmox.site or "net0" not in vm.config:
        return IdleMachine()
    hardware = _hardware(vm, cdroms)
    for slot, disk in vm.disks.items():
        if disk.file and slot in hardware.boot_order:
            return proxmox.site.power_on_helper(hardware, _seed(vm, hardware.mac), disk.file)
    return proxmox.site.power_on_node(hardware)


def check_host(vm, host):
    if vm.cores > host.cpus:
        raise Refusal(f"MAX {host.cpus} vcpus allowed per VM on this node")
    if vm.memory_mib > host.memory_mib:
        raise Refusal("start failed: cannot set up guest memory 'pc.ram': Cannot allocate memory")
    if missing := FLAGS_OF_MODEL.get(cpu_type(vm), frozenset()) - host.cpu_flags:
        raise Refusal(f"start failed: host doesn't support requested features: {sorted(missing)}")
    model = cpu_type(vm).removeprefix("custom-")
    if model != cpu_type(vm) and model not in vm.proxmox.custom_cpus:
        raise Refusal(f"Custom cputype '{model}' not found")
    check_cards(vm, host)


def _cards(vm):
    return [properties(vm.config[f"net{n}"]) for n in range(32) if f"net{n}" in vm.config]


def _check_devices(vm):
    for option, value in vm.config.items():
        name = option.startswith("hostpci") and properties(value)["mapping"]
        if name and vm.host not in vm.proxmox.pci_mappings.get(name, ()):
            raise Refusal(f"PCI device mapping not found for '{name}'")


def check_cards(vm, host):
    for card in _cards(vm):
        if not (bridge := vm.proxmox.bridge(host.name, card.get("bridge"))):
            raise Refusal(f"bridge '{card.get('bridge')}' does not exist")
        if "tag" in card and card["bridge"] in vm.proxmox.vnets and not bridge.vlan_aware:
            raise Refusal(f"vm vlans are not allowed on vnet {card['bridge']}")
        if int(card.get("mtu", 1)) > bridge.mtu:
            raise Refusal(
                f"netdev net0: MTU '{card['mtu']}' is bigger than the bridge MTU '{bridge.mtu}'"
            )


def cpu_type(vm):
    return properties(vm.config.get("cpu", "kvm64"), "cputype")["cputype"]


def wiring(vm):
    """The fields of `Hardware` that can change while the VM runs."""
    first, *further = _cards(vm)
    return {
        "switch": vm.proxmox.site.network.switch(first["bridge"], first.get("tag")),
        "further_macs": tuple(next(iter(card.values())).lower() for card in further),
    }


def _hardware(vm, cdroms):
    config, card = vm.config, properties(vm.config["net0"])
    bridge_mtu = vm.proxmox.bridge(vm.host, card["bridge"]).mtu
    # 1 means the bridge's, which is also the default from Proxmox 9.
    mtu = int(card.get("mtu", 1 if vm.proxmox.release >= (9, 0) else 1500))
    return Hardware(
        vm_id=vm.id,
        name=vm.name,
        host=vm.host,
        mac=next(iter(card.values())).lower(),
        mtu=bridge_mtu if mtu == 1 else mtu,
        bridge=BRIDGE,
        firmware=config.get("bios", "seabios"),
        secure_boot="pre-enrolled-keys=1" in config.get("efidisk0", ""),
        has_rng="rng0" in config,
        cpu_type=cpu_type(vm),
        cores=vm.cores,
        memory_mib=vm.memory_mib,
        disks={slot: disk.size >> 30 for slot, disk in vm.disks.items() if slot != "efidisk0"},
        boot_order=tuple(config.get("boot", "").removeprefix("order=").split(";")),
        cdroms=cdroms,
        directory=vm.directory,
        uuid=properties(config.get("smbios1", "")).get("uuid", ""),
        **wiring(vm),
    )


def _seed(vm, mac):
    config = vm.config
    slot = next((slot for slot, drive in vm.drives.items() if drives.is_cloud_init(drive)), None)
    # Debian's cloud kernel has no driver for the SATA controller behind q35's IDE slots.
    if not slot or (slot.startswith("ide") and "q35" in config.get("machine", "")):
        return None
    addressing = properties(config.get("ipconfig0", ""))
    return Seed(
        hostname=vm.name,
        mac=mac,
        address=addressing.get("ip"),
        gateway=addressing.get("gw"),
        # Unless told otherwise, a guest inherits the hypervisor's resolver.
        nameservers=config.get("nameserver", OFFICE_GATEWAY).split(),
        search_domains=config.get("searchdomain", "hypervisor.example").split(),
        user=config.get("ciuser"),
        ssh_keys=unquote(config.get("sshkeys", "")).splitlines(),
        upgrade=config.get("ciupgrade", "1") == "1",
    )
