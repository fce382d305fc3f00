"""Kernel arguments in a copy of the live ISO, whose files xorriso locates."""

import pytest

from okd_infra.onhelper.boot import coreos
from okd_infra.onhelper.host.system import Failure
from tests.testbed import tools
from tests.testbed.okd.boot_image import BootImage
from tests.testbed.okd.installer.liveiso import LiveIso


@pytest.fixture
def iso(helper, tmp_path):
    tools.require("genisoimage", "xorriso")
    BootImage(tmp_path, "4.21.0", is_okd=True, is_el10=True, bootable=False)
    return tmp_path / "live.iso"


def test_the_copy_differs_only_in_its_kernel_arguments(iso, tmp_path):
    coreos.copy_with_arguments(iso, copy := tmp_path / "join.iso", "ip=dhcp")
    expected = LiveIso(iso.read_bytes())
    expected.set_kernel_arguments(f"{expected.default_kernel_arguments()} ip=dhcp")
    assert copy.read_bytes() == expected.data != iso.read_bytes()


def test_arguments_that_do_not_fit_make_no_copy(iso, tmp_path):
    with pytest.raises(Failure, match="no room"):
        coreos.copy_with_arguments(iso, tmp_path / "join.iso", "x" * 2000)
    assert not (tmp_path / "join.iso").exists()
