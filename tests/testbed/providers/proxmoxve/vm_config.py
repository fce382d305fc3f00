"""Between VmLegacy's properties and Proxmox's options. Rules: proxmoxtf/resource/vm/."""

import base64
import copy
import re
from urllib.parse import quote

DEFAULTS = {
    "acpi": True,
    "bios": "seabios",
    "migrate": False,
    "onBoot": True,
    "protection": False,
    "rebootAfterUpdate": True,
    "scsiHardware": "virtio-scsi-pci",
    "started": True,
    "stopOnDestroy": False,
    "tabletDevice": True,
    "agent": {"enabled": False, "timeout": "15m", "trim": False, "type": "virtio"},
    "cdrom": {"fileId": "", "interface": "ide3"},
    "cpu": {"cores": 1, "sockets": 1, "type": "qemu64"},
    "disks": {"cache": "none", "datastoreId": "local-lvm", "discard": "ignore", "size": 8},
    "efiDisk": {"datastoreId": "local-lvm", "preEnrolledKeys": False, "type": "2m"},
    "initialization": {"datastoreId": "local-lvm"},
    "memory": {"dedicated": 512, "floating": 0},
    "networkDevices": {"bridge": "vmbr0", "model": "virtio"},
    "serialDevices": {"device": "socket"},
}
# Proxmox's option for each property that it takes as it is.
DIRECT = {
    "acpi": "acpi",
    "bios": "bios",
    "description": "description",
    "hookScriptFileId": "hookscript",
    "hotplug": "hotplug",
    "keyboardLayout": "keyboard",
    "kvmArguments": "args",
    "machine": "machine",
    "name": "name",
    "onBoot": "onboot",
    "protection": "protection",
    "scsiHardware": "scsihw",
    "tabletDevice": "tablet",
}
DISK_OPTIONS = ("aio", "backup", "cache", "discard", "iothread", "replicate", "serial", "ssd")


def options(vm):
    """The config of a new VM. Its disks are not yet volumes."""
    cpu, memory = (DEFAULTS[block] | vm.get(block, {}) for block in ("cpu", "memory"))
    agent, startup = DEFAULTS["agent"] | vm.get("agent", {}), vm.get("startup", {})
    config = {option: vm.get(key) for key, option in DIRECT.items()} | {
        "agent": _text(enabled=agent["enabled"], fstrim_cloned_disks=agent["trim"]),
        "boot": "order=" + ";".join(vm.get("bootOrders") or _default_boot_order(vm)),
        "cores": cpu["cores"],
        "sockets": cpu["sockets"],
        "numa": cpu.get("numa"),
        "cpuunits": cpu.get("units"),
        "affinity": cpu.get("affinity"),
        "cpu": _text(cputype=cpu["type"], flags=";".join(cpu.get("flags", []))),
        "memory": memory["dedicated"],
        "balloon": memory["floating"],
        "hugepages": memory.get("hugepages"),
        "ostype": vm.get("operatingSystem", {}).get("type", "other"),
        "startup": _text(
            order=startup.get("order"), up=startup.get("upDelay"), down=startup.get("downDelay")
        ),
        "tags": ";".join(vm.get("tags", [])),
        "vga": _text(**vm.get("vga", {})),
    }
    if "smbios" in vm:
        texts = {k: base64.b64encode(v.encode()).decode() for k, v in vm["smbios"].items()}
        config["smbios1"] = _text(**{**texts, "uuid": vm["smbios"]["uuid"], "base64": True})
    for index, card in enumerate(vm.get("networkDevices", [])):
        config[f"net{index}"] = _card(card)
    for index, port in enumerate(vm.get("serialDevices", [])):
        config[f"serial{index}"] = port["device"]
    for device in vm.get("hostpcis") or []:
        config[device["device"]] = _text(mapping=device["mapping"], pcie=device.get("pcie"))
    for index, rng in enumerate(vm.get("rngs", [])):
        config[f"rng{index}"] = _text(source=rng["source"], max_bytes=rng.get("maxBytes", 1024))
    config |= _drives(vm) | _cloud_init(vm.get("initialization"))
    return {option: value for option, value in config.items() if value not in (None, "")}


def disk_text(disk, volume=None):
    settings = _text(**{key: disk.get(key) for key in DISK_OPTIONS})
    if volume:
        return f"{volume},{settings}"
    source = disk.get("importFrom")
    creation = _text(**{"format": disk.get("fileFormat"), "import-from": source})
    new_volume = f"{disk['datastoreId']}:{0 if source else disk['size']}"
    return ",".join(filter(None, [new_volume, creation, settings]))


def observed(vm, config):
    """The properties, corrected by what Proxmox says."""
    vm = copy.deepcopy(vm)
    for key, option in DIRECT.items():
        if option in config:
            is_flag = isinstance(DEFAULTS.get(key), bool)
            vm[key] = bool(config[option]) if is_flag else config[option]
    vm["description"] = config.get("description", "").strip()
    if "agent" in vm:
        vm["agent"]["enabled"] = config.get("agent", "").split(",")[0] in ("1", "enabled=1")
    if "cpu" in vm:
        vm["cpu"] |= {"cores": config.get("cores", 1), "sockets": config.get("sockets", 1)}
    if "memory" in vm:
        vm["memory"]["dedicated"] = int(config.get("memory", 512))
    smbios = dict(re.findall(r"(uuid|serial)=([^,]+)", config.get("smbios1", "")))
    if "serial" in smbios:
        smbios["serial"] = base64.b64decode(smbios["serial"]).decode()
    if "smbios" in vm or "serial" in smbios:
        vm["smbios"] = smbios
    if "tags" in vm:
        vm["tags"] = sorted(filter(None, config.get("tags", "").split(";")))
    if "cdrom" in vm and (drive := config.get(vm["cdrom"]["interface"])):
        file = drive.partition(",")[0]
        vm["cdrom"]["fileId"] = "" if file == "cdrom" else file
    for disk in vm.get("disks", []):
        disk.pop("speed", None)
        if size := re.search(r"size=(\d+)G", config.get(disk["interface"], "")):
            disk["size"] = int(size[1])
    for index, card in enumerate(vm.get("networkDevices", [])):
        if text := config.get(f"net{index}"):
            card["macAddress"] = re.match(r"\w+=([^,]+)", text)[1]
    return vm


def _drives(vm):
    drives = {disk["interface"]: disk_text(disk) for disk in vm.get("disks", [])}
    if efi := vm.get("efiDisk"):
        keys = {"pre-enrolled-keys": efi["preEnrolledKeys"]}
        settings = _text(efitype=efi["type"], format=efi.get("fileFormat"), **keys)
        drives["efidisk0"] = f"{efi['datastoreId']}:1,{settings}"
    if "cdrom" in vm:
        # With no file, it is the host's own drive.
        drives[vm["cdrom"]["interface"]] = f"{vm['cdrom']['fileId'] or 'cdrom'},media=cdrom"
    return drives


def _cloud_init(block):
    if block is None:
        return {}
    account, dns = block.get("userAccount", {}), block.get("dns", {})
    config = {
        block.get("interface") or "ide2": f"{block['datastoreId']}:cloudinit,media=cdrom",
        "ciuser": account.get("username"),
        "cipassword": account.get("password"),
        "sshkeys": quote("\n".join(account.get("keys", [])), safe=""),
        "ciupgrade": block.get("upgrade"),
        "nameserver": " ".join(dns.get("servers", [])),
        "searchdomain": dns.get("domain"),
    }
    for index, addressing in enumerate(block.get("ipConfigs", [])):
        ipv4 = addressing.get("ipv4", {})
        config[f"ipconfig{index}"] = _text(ip=ipv4.get("address"), gw=ipv4.get("gateway"))
    return config


def _card(card):
    model = "=".join(filter(None, [card["model"], card.get("macAddress")]))
    numbers = {"tag": card.get("vlanId"), "mtu": card.get("mtu"), "queues": card.get("queues")}
    numbers = {key: number or None for key, number in numbers.items()}
    return f"{model},{_text(bridge=card['bridge'], firewall=card.get('firewall'), **numbers)}"


def _default_boot_order(vm):
    """The CD comes first, so an installer on it runs again at every boot."""
    cdrom = [vm["cdrom"]["interface"]] if "cdrom" in vm else []
    disks = [disk["interface"] for disk in vm.get("disks", []) if disk["interface"][-1] == "0"]
    return [*cdrom, *disks, *(["net0"] if vm.get("networkDevices") else [])]


def _text(**settings):
    given = {key: value for key, value in settings.items() if value not in (None, "")}
    return ",".join(f"{k}={int(v) if isinstance(v, bool) else v}" for k, v in given.items())
