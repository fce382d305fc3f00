"""What is asked of Proxmox to resize and add a VM's disks."""

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox.disks import Change, changes

ROOT = "local-lvm:vm-500-disk-0,discard=on,size={}"


def disk(size_gib, cache="none"):
    return {"storage": "nvme", "size_gib": size_gib, "cache": cache}


@pytest.mark.parametrize("size", ["120G", "122880M", "1T", str(120 << 30)])
def test_a_disk_that_is_large_enough_and_one_that_is_not_ours_are_left_alone(size):
    present = {"scsi0": ROOT.format(size), "scsi1": "nvme:vm-9999-pvc-1,size=1G"}
    assert list(changes(present, [disk(120)])) == []


def test_disks_grow_and_are_added():
    assert list(changes({"scsi0": ROOT.format("3584M")}, [disk(40), disk(8)])) == [
        Change("resize", {"disk": "scsi0", "size": "40G"}),
        Change(
            "config", {"scsi1": "nvme:8,cache=none,discard=on,iothread=1,ssd=1,serial=okd-infra-1"}
        ),
    ]


def test_a_new_cache_mode_keeps_the_volume_and_its_other_options():
    assert list(changes({"scsi0": ROOT.format("40G")}, [disk(40, "writeback")])) == [
        Change("config", {"scsi0": "local-lvm:vm-500-disk-0,discard=on,cache=writeback"})
    ]


OURS = "nvme:vm-500-disk-1,discard=on,iothread=1,size=8G,ssd=1"
BY_HAND = "nvme:vm-500-disk-7,iothread=1,size=2G"
LOOKS_LIKE_OURS = "nvme:vm-500-disk-7,discard=on,iothread=1,size=2G,ssd=1"


@pytest.mark.parametrize(
    ("more", "own_count", "sizes", "expected"),
    [
        ({"scsi1": BY_HAND}, 1, [8], ["scsi2"]),
        ({"scsi1": LOOKS_LIKE_OURS}, 1, [8], ["scsi2"]),
        ({"scsi1": BY_HAND}, None, [8], ["scsi2"]),  # as after adopt
        ({"scsi1": BY_HAND}, 2, [8], ["scsi2"]),  # ours was deleted by hand
        ({"scsi1": OURS, "scsi2": LOOKS_LIKE_OURS}, 2, [8, 9], ["scsi3"]),
        ({"scsi1": BY_HAND, "scsi2": OURS}, 2, [9], ["resize scsi2"]),
        (
            {"scsi1": LOOKS_LIKE_OURS, "scsi2": f"{OURS},serial=okd-infra-1"},
            2,
            [9],
            ["resize scsi2"],
        ),
        ({"scsi1": f"{OURS},serial=okd-infra-1"}, 1, [8], []),  # the step was killed after it
        ({"scsi1": "nvme:vm-9-pvc-1,discard=on,iothread=1,size=1G,ssd=1"}, 2, [8], ["scsi2"]),
    ],
)
def test_only_a_disk_that_we_made_stands_for_an_entry(more, own_count, sizes, expected):
    found = changes({"scsi0": ROOT.format("40G"), **more}, list(map(disk, [40, *sizes])), own_count)
    told = [f"resize {c.values['disk']}" if c.path == "resize" else min(c.values) for c in found]
    assert told == expected


def test_with_no_count_a_disk_that_only_looks_like_ours_is_not_resized():
    present, before = {"scsi0": ROOT.format("40G"), "scsi1": LOOKS_LIKE_OURS}, [disk(40)]
    with pytest.raises(UserError, match=r"scsi1 .* may not be ours\n  revert that edit"):
        list(changes(present, [*before, disk(8)]))
    assert list(changes(present, before)) == []
    [added] = changes(present, [*before, disk(8)], own_count=len(before))
    assert list(added.values) == ["scsi2"]
