"""Builds and reads the XML of our libvirt domains."""

import json
import re
import xml.etree.ElementTree as ET
from collections.abc import Collection, Sequence
from string import ascii_lowercase
from typing import Any, TypedDict

CD_DRIVE = "sda"
_NAMESPACE = "urn:okd-infra"
_KEPT_OF_A_NIC = "boot", "address", "filterref", "bandwidth", "driver"
ET.register_namespace("okd", _NAMESPACE)


class Nic(TypedDict):
    kind: str  # network or bridge
    source: str
    mac: str
    mtu: int


class Disk(TypedDict):
    storage: str
    size_gib: int


class HardwareSpec(TypedDict):
    """The hardware of a domain that can change after it is created."""

    cores: int
    memory_mib: int
    cards: list[Nic]  # the NICs
    disks: list[Disk]


class CreateSpec(TypedDict):
    """What a domain was created from. It is stored in the domain's metadata, as `birth`.

    That lets a later update repeat exactly the same request.
    """

    nonce: str  # in its volumes' names, so that it never reuses an earlier domain's disk
    seed: str  # a hash of the settings that can change only by replacing the domain
    tag: str
    vm_id: int
    name: str
    shape: HardwareSpec
    firmware: str
    boots_iso: bool
    token: str
    iso: str | None
    image: dict[str, Any] | None  # of a helper: its URL, checksum, and cloud-init's files


class Network(TypedDict):
    name: str
    bridge: str
    gateway: str
    prefix: int
    mtu: int


def _element(tag: str, *children: ET.Element | str | None, **attributes: object) -> ET.Element:
    element = ET.Element(tag, {name: str(value) for name, value in attributes.items()})
    element.extend(child for child in children if isinstance(child, ET.Element))
    element.text = "".join(child for child in children if isinstance(child, str)) or None
    return element


def create_spec_of(domain: ET.Element) -> CreateSpec | None:
    """Returns the stored create spec, or None for a foreign domain or a clone."""
    create_spec: CreateSpec | None = json.loads(
        domain.findtext(f"metadata/{{{_NAMESPACE}}}birth") or "null"
    )
    return create_spec if create_spec and create_spec["name"] == domain.findtext("name") else None


def domain(
    create_spec: CreateSpec,
    description: str,
    files: Sequence[str],
    cd_file: str | None,
    *,
    has_kvm: bool,
) -> ET.Element:
    is_helper = bool(create_spec["image"])
    # The disk boots first. Only while it is blank does the firmware go on to the installer.
    drive, nics = cd_drive(cd_file), [interface(each) for each in create_spec["shape"]["cards"]]
    if not is_helper:
        (drive if create_spec["boots_iso"] else nics[0]).append(_element("boot", order=2))
    agent = _element(
        "channel", _element("target", type="virtio", name="org.qemu.guest_agent.0"), type="unix"
    )
    return _element(
        "domain",
        _element("name", create_spec["name"]),
        _element("description", description),
        _element("metadata", _element(f"{{{_NAMESPACE}}}birth", json.dumps(create_spec))),
        _element("memory", str(create_spec["shape"]["memory_mib"]), unit="MiB"),
        _element("vcpu", str(create_spec["shape"]["cores"])),
        _firmware(create_spec["firmware"]),
        _element("features", _element("acpi"), _element("apic")),
        _element("cpu", mode="host-passthrough" if has_kvm else "maximum"),
        _element(
            "devices",
            _element("controller", type="scsi", model="virtio-scsi"),
            *(disk(index, file) for index, file in enumerate(files)),
            drive,
            *nics,
            _element("serial", type="pty"),
            _element("graphics", _element("listen", type="none"), type="vnc"),
            _element("rng", _element("backend", "/dev/urandom", model="random"), model="virtio"),
            _element("memballoon", model="none"),
            agent if is_helper else None,
        ),
        type="kvm" if has_kvm else "qemu",
    )


def _firmware(kind: str) -> ET.Element:
    machine = _element("type", "hvm", arch="x86_64", machine="q35")
    if kind == "bios":
        return _element("os", machine, _element("bios", rebootTimeout=1000))
    # OKD's shim and iPXE are not signed by Microsoft.
    unsigned = _element("firmware", _element("feature", name="secure-boot", enabled="no"))
    return _element("os", machine, unsigned, firmware="efi")


def target(index: int) -> str:
    """Names a disk. Only the first is VirtIO, so Linux always calls it vda. The CD drive is sda."""
    if not index:
        return "vda"
    repeats, letter = divmod(index, len(ascii_lowercase))
    return f"sd{'a' * repeats}{ascii_lowercase[letter]}"


def disk(index: int, file: str) -> ET.Element:
    return _element(
        "disk",
        _element("driver", name="qemu", type="qcow2", discard="unmap"),
        _element("source", file=file),
        _element("target", dev=target(index), bus="scsi" if index else "virtio"),
        None if index else _element("boot", order=1),
        type="file",
        device="disk",
    )


def cd_drive(file: str | None) -> ET.Element:
    """Builds a SCSI CD drive, because Debian's cloud kernel has no driver for q35's SATA."""
    return _element(
        "disk",
        _element("driver", name="qemu", type="raw"),
        _element("source", file=file) if file else None,
        _element("target", dev=CD_DRIVE, bus="scsi"),
        type="file",
        device="cdrom",
    )


def interface(wanted: Nic) -> ET.Element:
    return _element(
        "interface",
        _element("mac", address=wanted["mac"]),
        _element("source", **{wanted["kind"]: wanted["source"]}),
        _element("model", type="virtio"),
        _element("mtu", size=wanted["mtu"]),
        type=wanted["kind"],
    )


def attribute(element: ET.Element, path: str, name: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(name, "")


def files(domain: ET.Element, device: str) -> dict[str, str]:
    """Returns each drive's file, block device or volume, by target name."""
    drives = domain.iterfind(f"devices/disk[@device='{device}']")
    return {attribute(drive, "target", "dev"): _source(drive) for drive in drives}


def _source(drive: ET.Element) -> str:
    names = (attribute(drive, "source", key) for key in ("file", "dev", "volume", "name"))
    return next(filter(None, names), "")


def hardware_of(domain: ET.Element) -> tuple[object, ...]:
    """Returns the hardware that changes only at power-on, in a form that can be compared."""
    return domain.findtext("vcpu"), domain.findtext("memory"), nics_of(domain)


def nics_of(domain: ET.Element) -> list[tuple[str, str, str]]:
    """Returns each NIC's MAC, its network or bridge, and its MTU."""
    return [
        (
            attribute(each, "mac", "address"),
            attribute(each, "source", "network") or attribute(each, "source", "bridge"),
            attribute(each, "mtu", "size"),
        )
        for each in domain.iterfind("devices/interface")
    ]


def with_hardware(
    domain: ET.Element, wanted: HardwareSpec, former_macs: Collection[str]
) -> ET.Element:
    """Returns a copy with the wanted cores, memory and NICs. NICs that were added by hand stay."""
    copy = ET.fromstring(ET.tostring(domain))
    kibibytes = wanted["memory_mib"] * 1024
    sizes = {"vcpu": wanted["cores"], "memory": kibibytes, "currentMemory": kibibytes}
    for tag, value in sizes.items():
        for element in copy.iterfind(tag):
            element.text = str(value)
            element.attrib.pop("current", None)  # it would keep some of the cores offline
    [devices] = copy.findall("devices")
    present = {attribute(each, "mac", "address"): each for each in devices.findall("interface")}
    for old in present.values():
        devices.remove(old)
    for each in wanted["cards"]:
        devices.append(new := interface(each))
        new.extend(part for part in present.get(each["mac"], ()) if part.tag in _KEPT_OF_A_NIC)
    ours = {*former_macs, *(each["mac"] for each in wanted["cards"])}
    devices.extend(element for mac, element in present.items() if mac not in ours)
    return copy


def mebibytes(text: str) -> int:
    """Converts the first number in the text from KiB to MiB."""
    return int(re.findall(r"\d+", text)[0]) // 1024
