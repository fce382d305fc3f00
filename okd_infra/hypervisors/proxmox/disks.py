"""Works out how to grow and add a VM's disks. The provider only creates them with the VM.

The provider finds a difference in every disk at every update, records a failed resize as done, and
would detach a disk that something else has attached. Nothing here removes or shrinks a disk, or
changes a foreign one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from okd_infra.errors import UserError
from okd_infra.onhelper.data_loss import OF_A_PVC

_SLOTS = [f"scsi{index}" for index in range(31)]
_OUR_OPTIONS = {"discard": "on", "iothread": "1", "ssd": "1"}
_SERIAL = "okd-infra-"  # a disk that is added later gets this serial, plus its index
_GIB_IN = {"K": 2**-20, "M": 2**-10, "G": 1, "T": 2**10}


class Disk(TypedDict):
    storage: str
    size_gib: int
    cache: str


class Change(NamedTuple):
    """A PUT to a path below the VM's."""

    path: str
    values: dict[str, str]


def changes(
    present: Mapping[str, str], wanted: Sequence[Disk], own_count: int | None = None
) -> Iterator[Change]:
    """Lists the changes. `own_count` is how many disks we have given the VM; by default, all."""
    own = own_slots(present, len(wanted) if own_count is None else own_count)
    # The storage driver takes any free slot, so ours need not be consecutive.
    last = max(map(_SLOTS.index, own.values()), default=-1)
    free = (slot for slot in _SLOTS[last + 1 :] if slot not in present)
    for index, disk in enumerate(wanted):
        if slot := own.get(index):
            if index and own_count is None:
                _refuse_growth_if_unsure(present, slot, disk["size_gib"])
            yield from growth(present, slot, disk["size_gib"])
            yield from cache_change(present, slot, disk["cache"])
        elif slot := next(free, None):
            options = {"cache": disk["cache"], **_OUR_OPTIONS, "serial": f"{_SERIAL}{index}"}
            yield Change("config", {slot: _text(f"{disk['storage']}:{disk['size_gib']}", options)})
        else:
            raise UserError(
                "the VM has no free slot for another disk\n  move pods with PVCs off it"
            )


def _refuse_growth_if_unsure(present: Mapping[str, str], slot: str, size_gib: int) -> None:
    """Refuses to grow a disk that may be the user's. After `adopt`, ours are not recorded."""
    volume, options = _parsed(present[slot])
    if "serial" not in options and any(growth(present, slot, size_gib)):
        raise UserError(
            f"{slot} ({volume}) is smaller than its entry in extraDisks, and may not be ours\n"
            "  revert that edit and run pulumi up, which records the VM's disks; then edit it again"
        )


def own_slots(present: Mapping[str, str], own_count: int) -> dict[int, str]:
    """The slot of each planned disk that exists, by its index in the plan.

    A disk that came with the VM, or from 0.2.0, has no serial number. It is known by its options.
    """
    own, unnumbered = {0: "scsi0"} if "scsi0" in present else {}, []
    for slot in (slot for slot in _SLOTS[1:] if slot in present):
        volume, options = _parsed(present[slot])
        serial = options.get("serial", "")
        if serial.startswith(_SERIAL) and (number := serial.removeprefix(_SERIAL)).isdigit():
            own.setdefault(int(number), slot)
        elif options.items() >= _OUR_OPTIONS.items() and OF_A_PVC not in volume:
            unnumbered.append(slot)
    without_slot = [index for index in range(1, own_count) if index not in own]
    return own | dict(zip(without_slot, unnumbered, strict=False))


def attached_by_others(present: Mapping[str, str], vm_id: int, own_count: int) -> list[str]:
    """Lists the slots of disks that we did not make, and that Proxmox would delete with the VM."""
    own = own_slots(present, own_count).values()
    belongs_to_the_vm = re.compile(rf"[:/](vm|base)-{vm_id}-|:{vm_id}/")
    return sorted(
        slot
        for slot, text in present.items()
        if slot not in own and belongs_to_the_vm.search(_parsed(text)[0])
    )


def growth(present: Mapping[str, str], slot: str, size_gib: int) -> Iterator[Change]:
    size = _parsed(present.get(slot, ""))[1].get("size", "")
    if size and float(size.rstrip("KMGT")) * _GIB_IN.get(size[-1], 2**-30) < size_gib:
        yield Change("resize", {"disk": slot, "size": f"{size_gib}G"})


def cache_change(present: Mapping[str, str], slot: str, cache: str) -> Iterator[Change]:
    volume, options = _parsed(present[slot])
    if options.get("cache", "none") != cache:
        # Proxmox works the size out again. A stale one would wait among the pending changes.
        kept = {key: value for key, value in options.items() if key != "size"}
        yield Change("config", {slot: _text(volume, kept | {"cache": cache})})


def _parsed(text: str) -> tuple[str, dict[str, str]]:
    volume, *options = text.split(",")
    return volume, dict(option.partition("=")[::2] for option in options)


def _text(volume: str, options: Mapping[str, str]) -> str:
    return ",".join([volume, *(f"{key}={value}" for key, value in options.items())])
