"""Finds, makes, changes and deletes domains. Each change is a no-op once it is made."""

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
from okd_infra.hypervisors.marks import Guest, is_iso_of

HOST = "libvirt"


def described(virsh: Virsh, is_wanted: Callable[[str], bool] = bool) -> dict[str, ET.Element]:
    """By name, as they will be at their next start."""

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
    domain = described(virsh, name.__eq__).get(name)
    return None if domain is None else _guest(domain, 0, name in virsh.names("list"))


def survey(virsh: Virsh, tag: str, wanted: Mapping[str, int]) -> dict[int, Guest]:
    """The lab's domains by their ids, and any other that has a `wanted` name by that one's."""
    start = tag.removeprefix("okd-").rpartition("-")[0]  # of the cluster's name, and so of theirs
    running, found = virsh.names("list"), {}
    for name, domain in described(virsh, lambda name: name.startswith(start)).items():
        guest = _guest(domain, wanted.get(name, 0), name in running)
        if name in wanted:
            found[wanted[name]] = guest
        elif tag in guest.tags:
            found.setdefault(guest.vm_id, guest)
    return found


def describe(virsh: Virsh, descriptions: Mapping[str, str]) -> None:
    for name, description in descriptions.items():
        live = ["--live"] * (name in virsh.names("list"))
        virsh.run("desc", "--config", *live, "--domain", name, "--new-desc", description)


def _guest(domain: ET.Element, vm_id: int, is_running: bool) -> Guest:
    birth = xml.birth_of(domain)
    return Guest(
        vm_id=vm_id or (birth["vm_id"] if birth else 0),
        name=domain.findtext("name", ""),
        host=HOST,
        tags=[birth["tag"]] if birth else [],
        is_running=is_running,
        description=domain.findtext("description", ""),
        uuid=domain.findtext("uuid", ""),
        mac=xml.attribute(domain, "devices/interface/mac", "address").upper(),
        disks=xml.files(domain, "disk") | xml.files(domain, "lun"),
        birth=birth or {},
    )


def has_kvm(capabilities: ET.Element) -> bool:
    return capabilities.find("guest/arch[@name='x86_64']/domain[@type='kvm']") is not None


def make(virsh: Virsh, birth: xml.Birth, description: str) -> None:
    """libvirt itself refuses a name that is taken, since this brings no UUID."""
    disks, medium = birth["shape"]["disks"], birth["iso"]
    try:
        if birth["image"]:
            medium = _import(Pool(virsh, disks[0]["storage"]), birth)
        elif medium and not any(_holds(pool, medium) for pool in pools.every(virsh)):
            medium = None  # the install is over; a later step brings another
        files = [
            Pool(virsh, disk["storage"]).create(_volume(birth, index), disk["size_gib"])
            for index, disk in enumerate(disks)
        ]
        can_accelerate = has_kvm(virsh.read("capabilities"))
        virsh.run(
            "define", xml=xml.domain(birth, description, files, medium, has_kvm=can_accelerate)
        )
    except Exception:
        _delete_volumes_of(virsh, birth)
        raise


def _import(pool: Pool, birth: xml.Birth) -> str:
    """Returns the path of the seed."""
    image, size_gib = birth["image"], birth["shape"]["disks"][0]["size_gib"]
    assert image
    with tempfile.TemporaryDirectory(prefix="okd-infra-") as folder:
        helper_image.download(image["url"], image["sha256"], disk := Path(folder, "disk"))
        helper_image.write_seed(image["seed"], seed := Path(folder, "seed"))
        pool.store(_volume(birth, 0), disk, "qcow2", size_gib)
        return pool.store(f"{_stem(birth)}seed.iso", seed, "raw")


def _holds(pool: Pool, path: str) -> bool:
    return PurePosixPath(path).name in pool.volumes()


def _stem(birth: xml.Birth) -> str:
    return f"{birth['tag']}.{birth['name']}.{birth['nonce']}."


def _volume(birth: xml.Birth, index: int) -> str:
    return f"{_stem(birth)}{index}.qcow2"


def is_volume_of(tag: str, name: str) -> bool:
    """By its whole name, so that a copy which the user has put beside it does not count."""
    disk = r"\.[a-z0-9-]+\.[0-9a-f]{8}\.(\d+\.qcow2|seed\.iso)"
    return bool(re.fullmatch(re.escape(tag) + disk, name)) or is_iso_of(tag, name)


def fit(virsh: Virsh, name: str, wanted: xml.Shape, before: xml.Shape | None) -> None:
    """Disks change at once, and the rest at the next power-on. `before` is the last `wanted`.

    No disk is removed or shrunk. A disk or a NIC that somebody else has attached stays as it is.
    """
    domain = virsh.read("dumpxml", "--inactive", "--domain", name)
    birth, files = xml.birth_of(domain), xml.files(domain, "disk")
    assert birth
    former = [card["mac"] for shape in (birth["shape"], before) if shape for card in shape["cards"]]
    if xml.shape_of(new := xml.reshaped(domain, wanted, former)) != xml.shape_of(domain):
        virsh.run("define", xml=new)
    taken = {drive.get("dev") for drive in domain.iterfind("devices/disk/target")}
    free = (number for number in itertools.count(1) if xml.target(number) not in taken)
    for index, disk in enumerate(wanted["disks"]):
        volume, size = _volume(birth, index), disk["size_gib"]
        if target := _target_of(files, volume) if index else xml.target(0):
            _grow(virsh, name, target, files[target], size)
        else:
            added = xml.disk(next(free), Pool(virsh, disk["storage"]).create(volume, size))
            virsh.run("attach-device", "--persistent", "--domain", name, xml=added)


def _target_of(files: Mapping[str, str], volume: str) -> str | None:
    """An external snapshot's file has the volume's name with another ending."""
    start = volume.removesuffix("qcow2")
    return next(
        (t for t, file in files.items() if PurePosixPath(file).name.startswith(start)), None
    )


def _grow(virsh: Virsh, name: str, target: str, file: str, size_gib: int) -> None:
    if int(virsh.run("domblkinfo", "--domain", name, target).split()[1]) >= size_gib << 30:
        return
    if name in virsh.names("list"):
        virsh.run("blockresize", "--domain", name, target, f"{size_gib}GiB")
    else:
        virsh.run("vol-resize", file, f"{size_gib}GiB")


def cut_power(virsh: Virsh, name: str) -> None:
    try:
        virsh.run("destroy", "--domain", name)
    except Refused:
        if name in virsh.names("list"):
            raise


def destroy(virsh: Virsh, guest: Guest) -> None:
    """A disk that somebody else has attached stays."""
    cut_power(virsh, guest.name)
    if guest.name in virsh.names("list", "--all"):
        everything = "--nvram", "--managed-save", "--snapshots-metadata", "--checkpoints-metadata"
        virsh.run("undefine", "--domain", guest.name, *everything)
    _delete_volumes_of(virsh, cast("xml.Birth", guest.birth))


def _delete_volumes_of(virsh: Virsh, birth: xml.Birth) -> None:
    stem, tag = _stem(birth), birth["tag"]
    delete_volumes(virsh, lambda name: name.startswith(stem) and is_volume_of(tag, name))


def delete_volumes(virsh: Virsh, is_ours: Callable[[str], bool]) -> None:
    """One that any domain has attached stays: the user may have moved it there."""
    in_use = {
        PurePosixPath(file).name
        for domain in described(virsh).values()
        for device in ("disk", "cdrom")
        for file in xml.files(domain, device).values()
    }
    for pool in pools.every(virsh):
        for volume in filter(is_ours, set(pool.volumes()) - in_use):
            pool.delete(volume)
