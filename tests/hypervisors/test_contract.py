"""What the rest of the program may rely on, whatever the hypervisor. libvirt is the real one."""

import hashlib
from contextlib import ExitStack

import pytest

from okd_infra.hypervisors import isos
from okd_infra.remote.access import Access
from tests.hypervisors.libvirt import bench
from tests.hypervisors.proxmox.datacenter import Lab
from tests.stacks import example_plan, plan_of, settings
from tests.testbed.proxmox import Proxmox

SMALL = "helper: {existing: true, ip: 192.168.7.9}, bootstrap: false, controlPlane.memory: 2GiB"
NODES = ["control-plane-1", "control-plane-2", "control-plane-3"]


def on_proxmox(directory, cleanup):
    server = cleanup.enter_context(Proxmox(settings(SMALL), directory))
    lab = Lab(server, plan_of(SMALL))
    lab.create_own_vms()
    return lab.access


def on_libvirt(directory, cleanup):
    host = cleanup.enter_context(bench.host(directory))
    access = bench.access(host, SMALL)
    bench.make_vms(access)
    return access


def on_nothing(*_):
    return Access(example_plan("own-machines"), "", "no key")


@pytest.fixture(params=[on_proxmox, on_libvirt, on_nothing])
def access(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with ExitStack() as cleanup:
        yield request.param(tmp_path, cleanup)


def test_every_back_end_keeps_the_contract(access, tmp_path):
    hypervisor, plan = access.hypervisor, access.plan
    vms, ids = hypervisor.vms(), {machine.vm_id for machine in plan.vms}
    assert sorted(vms) == (NODES if plan.hardware.section else [])
    assert hypervisor.list_guests([], plan.tag).keys() == hypervisor.list_guests(ids).keys() == ids
    assert hypervisor.list_guests([], "okd-another-000000") == {}
    assert [f for f in hypervisor.check(before_install=False) if f.level == "error"] == []

    (file := tmp_path / "any.iso").write_bytes(bytes(4096))
    for name, vm in list(vms.items())[:1]:
        assert vm.host in hypervisor.hosts()
        assert (vm.was_running, vm.obstacle, vm.has_pending()) == (True, None, False)
        for _ in range(2):
            vm.shut_down(timeout=1)
        assert not (vm.is_running() or hypervisor.vms()[name].was_running)

        iso, checksum = plan.iso_name("agent"), hashlib.sha256(file.read_bytes()).hexdigest()
        for _ in range(2):
            hypervisor.store_iso(iso, file, checksum, plan.node_vms)
            vm.insert(hypervisor.iso_volume(iso))
            vm.start()
        assert (vm.is_running(), vm.cd_volume()) == (True, hypervisor.iso_volume(iso))
    for _ in range(2):
        isos.remove(access)
    assert not any(vm.cd_volume() for vm in list(vms.values())[:1])

    for guest in hypervisor.list_guests(ids).values():
        assert guest.obstacle is None
        hypervisor.destroy(guest)
    assert hypervisor.list_guests(ids, plan.tag) == hypervisor.vms() == {}
