"""The names of installDisk that the agent installer can find."""

import pytest

from okd_infra.config.stackfile import Document
from okd_infra.plan import History
from tests.stacks import problems_of, settings
from tests.testbed.okd.node.assisted import finds_by_hint

ID_PATHS = {
    "pci-0000:00:17.0-ata-1": "pci-0000:00:17.0-ata-1.0",
    "virtio-pci-0000:04:00.0": "pci-0000:04:00.0",
    "pci-0000:00:14.0-usbv3-0:1:1.0-scsi-0:0:0:0": "pci-0000:00:14.0-usb-0:1:1.0-scsi-0:0:0:0",
}


def problems(disk, installer="agent", history=None):
    node = {"name": "m", "existing": True, "mac": "00:15:5d:01:00:01", "eraseOtherDisks": True}
    changes = {"cluster.installer": installer, "workers.a.nodes": [node | {"installDisk": disk}]}
    found = problems_of(Document("stack", settings(changes)), history=history)
    return [problem for problem in found if problem.key.endswith("installDisk")]


@pytest.mark.parametrize("link", ID_PATHS)
def test_a_second_link_is_named_with_the_one_that_works(link):
    given, right = (f"/dev/disk/by-path/{name}" for name in (link, ID_PATHS[link]))
    [problem] = problems(given)
    assert f"use {right}," in problem.fix
    assert not finds_by_hint(given) and finds_by_hint(right)
    assert problems(right) == []
    # coreos-installer follows any link.
    assert problems(given, "upi") == problems(given, history=History(is_installed=True)) == []
