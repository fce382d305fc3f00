"""Finds, creates, changes and deletes domains. Every change is safe to repeat."""

import itertools
import re
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import cast

from okd_infra.hypervisors.libvirt import helper_image, pools, xml
from okd_infra.hypervisors.libvirt.pools import Pool
from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh
from okd_infra.hypervisors.owner_tags import Guest, is_iso_of

HOST = "libvirt"


def read_all(virsh: Virsh, is_wanted: Callable[[str], bool] = bool) -> dict[str, ET.Element]:
    """Returns the XML of the domains by name, as they will be at their next start."""

    def read(name: str) -> ET.Element | None:
        try:
            return virsh.read("dumpxml", "--inactive", "--domain", name)
        except Refused:
            return None  # deleted since it was listed

    names = list(filter(is_wanted, virsh.names("list", "--all")))
    with ThreadPoolExecutor(4) as threads:
        found = dict(zip(names, threads.map(read, names), strict=True))
    return {name: domain for name, domain in found.items() if domain is not None}


def find(virsh: Virsh, name: str) -> Guest | None:
    domain = read_all(virsh, name.__eq__).get(name)
    return None if domain is None else _guest(domain, 0, name in virsh.names("list"))


def list_guests(virsh: Virsh, tag: str, wanted: Mapping[str, int]) -> dict[int, Guest]:
    """Lists the lab's domains by VM id. A foreign one with a `wanted` name gets that name's id."""
    prefix = tag.removeprefix("okd-").rpartition("-")[0]  # their names start with this
    running, found = virsh.names("list"), {}
    for name, domain in read_all(virsh, lambda name: name.startswith(prefix)).items():
        guest = _guest(domain, wanted.get(name, 0), name in running)
        if name in wanted:
            found[wanted[name]] = guest
        elif tag in guest.tags:
            found.setdefault(guest.vm_id, guest)
    return found


def set_descriptions(virsh: Virsh, descriptions: Mapping[str, str]) -> None:
    for name, description in descriptions.items():
        live = ["--live"] if name in virsh.names("list") else []
        virsh.run("desc", "--config", *live, "--domain", name, "--new-desc", description)


def _guest(domain: ET.Element, vm_id: int, is_running: bool) -> Guest:
    create_spec = xml.create_spec_of(domain)
    return Guest(
        vm_id=vm_id or (create_spec["vm_id"] if create_spec else 0),
        name=domain.findtext("name", ""),
        host=HOST,
        tags=[create_spec["tag"]] if create_spec else [],
        is_running=is_running,
        description=domain.findtext("description", ""),
        uuid=domain.findtext("uuid", ""),
        mac=xml.attribute(domain, "devices/interface/mac", "address").upper(),
        disks=xml.files(domain, "disk") | xml.files(domain, "lun"),
        create_spec=create_spec or {},
    )


def has_kvm(capabilities: ET.Element) -> bool:
    return capabilities.find("guest/arch[@name='x86_64']/domain[@type='kvm']") is not None


def create(virsh: Virsh, create_spec: xml.CreateSpec, description: str) -> None:
    """Creates a domain and its disks. With no UUID given, libvirt refuses a name that is taken."""
    disks, cd_file = create_spec["shape"]["disks"], create_spec["iso"]
    try:
        if create_spec["image"]:
            cd_file = _upload_helper_image(Pool(virsh, disks[0]["storage"]), create_spec)
        elif cd_file and not any(_holds(pool, cd_file) for pool in pools.every(virsh)):
            cd_file = None  # the install has deleted it; CONVERGE inserts a new ISO
        files = [
            Pool(virsh, disk["storage"]).create(_volume(create_spec, index), disk["size_gib"])
            for index, disk in enumerate(disks)
        ]
        is_accelerated = has_kvm(virsh.read("capabilities"))
        virsh.run(
            "define",
            xml=xml.domain(create_spec, description, files, cd_file, has_kvm=is_accelerated),
        )
    except Exception:
        _delete_volumes_of(virsh, create_spec)
        raise


def _upload_helper_image(pool: Pool, create_spec: xml.CreateSpec) -> str:
    """Uploads the helper's image and cloud-init seed, and returns the seed's path."""
    image, size_gib = create_spec["image"], create_spec["shape"]["disks"][0]["size_gib"]
    assert image
    with tempfile.TemporaryDirectory(prefix="okd-infra-") as folder:
        helper_image.download(image["url"], image["sha256"], disk := Path(folder, "disk"))
        helper_image.write_seed(image["seed"], seed := Path(folder, "seed"))
        pool.store(_volume(create_spec, 0), disk, "qcow2", size_gib)
        return pool.store(f"{_volume_prefix(create_spec)}seed.iso", seed, "raw")


def _holds(pool: Pool, path: str) -> bool:
    return PurePosixPath(path).name in pool.volumes()


def _volume_prefix(create_spec: xml.CreateSpec) -> str:
    return f"{create_spec['tag']}.{create_spec['name']}.{create_spec['nonce']}."


def _volume(create_spec: xml.CreateSpec, index: int) -> str:
    return f"{_volume_prefix(create_spec)}{index}.qcow2"


def is_volume_of(tag: str, name: str) -> bool:
    """Tells whether a volume is the lab's. The whole name must match, so a user's copy does not."""
    disk = r"\.[a-z0-9-]+\.[0-9a-f]{8}\.(\d+\.qcow2|seed\.iso)"
    return bool(re.fullmatch(re.escape(tag) + disk, name)) or is_iso_of(tag, name)


def resize(
    virsh: Virsh, name: str, wanted: xml.HardwareSpec, before: xml.HardwareSpec | None
) -> None:
    """Changes a domain's hardware: disks at once, and the rest at the next power-on.

    `before` is the previous `wanted`. No disk is removed or shrunk. A disk or a NIC that somebody
    else has attached stays as it is.
    """
    domain = virsh.read("dumpxml", "--inactive", "--domain", name)
    create_spec, files = xml.create_spec_of(domain), xml.files(domain, "disk")
    assert create_spec
    former_nics = create_spec["shape"]["cards"] + (before["cards"] if before else [])
    new = xml.with_hardware(domain, wanted, [nic["mac"] for nic in former_nics])
    if xml.hardware_of(new) != xml.hardware_of(domain):
        virsh.run("define", xml=new)
    taken = {drive.get("dev") for drive in domain.iterfind("devices/disk/target")}
    free = (number for number in itertools.count(1) if xml.target(number) not in taken)
    for index, disk in enumerate(wanted["disks"]):
        volume, size = _volume(create_spec, index), disk["size_gib"]
        if target := _target_of(files, volume) if index else xml.target(0):
            _grow(virsh, name, target, files[target], size)
        else:
            added = xml.disk(next(free), Pool(virsh, disk["storage"]).create(volume, size))
            virsh.run("attach-device", "--persistent", "--domain", name, xml=added)


def has_disk(domain: ET.Element, index: int) -> bool:
    """Tells whether the planned disk with this index is attached."""
    create_spec, files = xml.create_spec_of(domain), xml.files(domain, "disk")
    if not index:
        return xml.target(0) in files
    return bool(create_spec and _target_of(files, _volume(create_spec, index)))


def _target_of(files: Mapping[str, str], volume: str) -> str | None:
    """Finds the drive that has a volume. An external snapshot changes the file's extension."""
    prefix = volume.removesuffix("qcow2")
    return next(
        (t for t, file in files.items() if PurePosixPath(file).name.startswith(prefix)), None
    )


def _grow(virsh: Virsh, name: str, target: str, file: str, size_gib: int) -> None:
    if int(virsh.run("domblkinfo", "--domain", name, target).split()[1]) >= size_gib << 30:
        return
    if name in virsh.names("list"):
        virsh.run("blockresize", "--domain", name, target, f"{size_gib}GiB")
    else:
        virsh.run("vol-resize", file, f"{size_gib}GiB")


def power_off(virsh: Virsh, name: str) -> None:
    try:
        virsh.run("destroy", "--domain", name)
    except Refused:
        if name in virsh.names("list"):
            raise


def destroy(virsh: Virsh, guest: Guest) -> None:
    """Deletes a domain and its own volumes. A disk that somebody else has attached stays."""
    power_off(virsh, guest.name)
    if guest.name in virsh.names("list", "--all"):
        everything = "--nvram", "--managed-save", "--snapshots-metadata", "--checkpoints-metadata"
        virsh.run("undefine", "--domain", guest.name, *everything)
    _delete_volumes_of(virsh, cast("xml.CreateSpec", guest.create_spec))


def _delete_volumes_of(virsh: Virsh, create_spec: xml.CreateSpec) -> None:
    prefix, tag = _volume_prefix(create_spec), create_spec["tag"]
    delete_volumes(virsh, lambda name: name.startswith(prefix) and is_volume_of(tag, name))


def delete_volumes(virsh: Virsh, is_ours: Callable[[str], bool]) -> None:
    """Deletes our volumes, except those attached to a domain: the user may have moved one."""
    in_use = {
        PurePosixPath(file).name
        for domain in read_all(virsh).values()
        for device in ("disk", "cdrom")
        for file in xml.files(domain, device).values()
    }
    for pool in pools.every(virsh):
        for volume in filter(is_ours, set(pool.volumes()) - in_use):
            pool.delete(volume)
