"""A node up to its install: real firmware, and the mistakes that stop a real machine."""

import hashlib
import json

import pytest

from tests.testbed.okd import bench as site

pytestmark = pytest.mark.lab

SCSI0 = "/dev/disk/by-path/pci-0000:09:01.0-scsi-0:0:0:0"
TWO_DISKS = {"disks": {"scsi0": 120, "scsi1": 200}}
IGNITION = f"coreos.inst.ignition_url={site.FILES}/waiting.ign"
REAL = {"master-1": "seabios", "master-2": "ovmf"}


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    with site.Bench(tmp_path_factory.mktemp("boot"), REAL, router_dhcp=True) as bench:
        for name, file in bench.boot_images()["pxe"].items():
            bench.files[name] = bench.download(file["location"])
            assert hashlib.sha256(bench.files[name]).hexdigest() == file["sha256"]
        # Nothing answers on 22623, so an installed node waits there.
        merge = {"merge": [{"source": f"http://{site.HELPER}:22623/config/worker"}]}
        config = {"ignition": {"version": "3.2.0", "config": merge}}
        bench.files["waiting.ign"] = json.dumps(config).encode()
        yield bench


@pytest.fixture
def bench(shared_bench):
    yield shared_bench
    for name, machine in shared_bench.machines.items():
        machine.cut_power()
        for disk in (shared_bench.directory / name).glob("scsi*"):
            disk.unlink()
    shared_bench.okd.nodes.clear()


def boot(bench, name="worker-1", device="/dev/sda", *, static=True, **hardware):
    address = site.static_address(name) * static
    bench.offer(name, f"{address} coreos.inst.install_dev={device} {IGNITION}")
    bench.power_on(name, **hardware)
    node = bench.okd.nodes[name]
    bench.wait(lambda: node.errors or "Ignition" in node.last_line, "an outcome", timeout=400)
    return node


@pytest.mark.parametrize("name", REAL)
@pytest.mark.soak
def test_real_firmware_boots_from_the_network(bench, name):
    node = boot(bench, name, firmware=REAL[name])
    assert (node.errors, node.installs, node.address) == ([], 1, site.address(name))
    assert "iPXE" in node.console.with_suffix(".serial").read_text(errors="replace")


def test_a_path_names_the_first_of_two_disks(bench):
    node = boot(bench, device=SCSI0, **TWO_DISKS)
    assert (node.errors, node.install_disk) == ([], "scsi0")


def test_without_a_static_address_the_routers_lease_wins(bench):
    assert boot(bench, static=False).address != site.address("worker-1")


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (TWO_DISKS, "/dev/sda is scsi1"),
        ({"device": "/dev/vda"}, "there is no disk"),
        ({"cpu_type": "x86-64-v2-AES"}, "x86-64-v3"),
        ({"firmware": "ovmf", "has_rng": False}, "entropy"),
        ({"firmware": "ovmf", "secure_boot": True}, "Secure Boot"),
        ({"boot_order": ("scsi0",)}, "no bootable device"),
    ],
)
def test_a_mistake_stops_the_node(bench, mistake, error):
    assert error in boot(bench, **mistake).errors[0]
