"""The Proxmox stand-in with three hosts: migration, and hosts that go off."""

import pytest
from proxmoxer import ResourceException
from requests import ConnectionError as NoAnswer

from tests.testbed.proxmox import Proxmox
from tests.testbed.proxmox.errors import Refusal
from tests.testbed.proxmox.storages import Volume, disk_storage
from tests.testbed.waiting import wait_until

from .test_proxmox import connect, create, outcome

LIVE = {"target": "b", "online": 1, "with-local-disks": 1}


@pytest.fixture
def proxmox(tmp_path):
    with Proxmox({"proxmox": {"hosts": ["a", "pve", "b"]}}, tmp_path) as proxmox:
        proxmox.storages |= {name: disk_storage(name) for name in ("ceph", "zfs")}
        proxmox.token.grant("VM.Migrate")
        proxmox.lag = proxmox.migration_seconds = 0
        yield proxmox


@pytest.fixture
def api(proxmox):
    return connect(proxmox, proxmox.token.secret)


def running(proxmox, api, storage="local-lvm", **config):
    vm = create(api, scsi0=f"{storage}:8", **config)
    proxmox.vm(200).start()
    return vm


def log_of_failed(proxmox, api, upid):
    assert outcome(api, upid) in ("migration aborted", "migration problems")
    assert (proxmox.vm(200).host, proxmox.vm(200).lock) == ("pve", None)
    return "\n".join(proxmox.tasks[upid].log)


def listed(api):
    (entry,) = api.cluster.resources.get(type="vm")
    return entry["node"], entry["status"]


def test_a_running_vm_moves_with_its_disk_and_the_old_host_forgets_it(proxmox, api):
    vm = running(proxmox, api)
    found = vm.migrate.get()
    assert (found["allowed_nodes"], found["not_allowed_nodes"]) == (["a", "b"], {"a": {}, "b": {}})
    assert [disk["volid"] for disk in found["local_disks"]] == ["local-lvm:vm-200-disk-0"]
    with pytest.raises(ResourceException, match="without --online"):
        vm.migrate.post(target="b")
    assert "with-local-disks" in log_of_failed(proxmox, api, vm.migrate.post(target="b", online=1))
    assert outcome(api, vm.migrate.post(**LIVE)) == "OK"
    assert listed(api) == ("b", "running")
    assert not proxmox.storages["local-lvm"].volumes("pve")
    assert proxmox.vm(200).disks["scsi0"].size == 8 << 30
    with pytest.raises(ResourceException, match="does not exist"):
        vm.status.current.get()
    assert "does not exist" in outcome(api, vm.status.stop.post())


def test_migration_takes_a_privilege_and_an_unlocked_vm(proxmox, api):
    vm = running(proxmox, api)
    proxmox.vm(200).lock = "backup"
    with pytest.raises(ResourceException, match="locked"):
        vm.migrate.get()
    proxmox.token.revoke("VM.Migrate")
    with pytest.raises(ResourceException, match=r"VM\.Migrate"):
        vm.migrate.post(**LIVE)


@pytest.mark.parametrize(
    ("storage", "online", "offline"),
    [
        ("local-lvm", "non-replicated snapshot", "non-migratable snapshot"),
        ("zfs", "non-replicated snapshot", None),
        ("ceph", None, None),
    ],
)
def test_a_snapshot_holds_a_local_disk_back(proxmox, api, storage, online, offline):
    outcome(api, running(proxmox, api, storage).snapshot.post(snapname="clean"))
    for target, problem in (("b", online), ("a", offline)):
        if problem:
            with pytest.raises(Refusal, match=problem):
                proxmox.vm(200).migrate(target)
        else:
            proxmox.vm(200).migrate(target)
            assert proxmox.vm(200).host == target
        proxmox.vm(200).shut_down()


def test_an_iso_a_device_a_bridge_and_an_offline_target_each_stop_it(proxmox, api):
    iso = "local:iso/a.iso"
    proxmox.storages["local"].volumes("pve")[iso] = Volume(iso, "iso", "iso", 1 << 20)
    vm = running(proxmox, api, ide2=f"{iso},media=cdrom", net0="virtio,bridge=vmbr0")

    def failure():
        return log_of_failed(proxmox, api, vm.migrate.post(**LIVE))

    assert "local cdrom image" in failure()
    vm.config.put(ide2="none,media=cdrom")
    proxmox.hosts["b"].bridges.clear()
    assert "bridge 'vmbr0' does not exist" in failure()
    proxmox.cut_power("b")
    assert "Can't connect" in failure()
    proxmox.vm(200).config["hostpci0"], proxmox.pci_mappings["gpu"] = "mapping=gpu", ["pve", "b"]
    assert vm.migrate.get()["allowed_nodes"] == ["b"]
    assert "mapped devices: hostpci0:gpu" in failure()


def test_a_source_that_dies_in_a_migration_leaves_the_lock(proxmox, api):
    proxmox.migration_seconds = 60
    upid = running(proxmox, api).migrate.post(**LIVE)
    wait_until(lambda: proxmox.vm(200).lock, "the lock", 5, interval=0.01)
    proxmox.cut_power("pve")
    proxmox.tasks[upid].wait()
    proxmox.power_on("pve")
    assert (outcome(api, upid), proxmox.vm(200).lock) == ("unexpected status", "migrate")


def test_a_dead_hosts_vm_is_listed_as_running_for_a_while(proxmox, api):
    vm = running(proxmox, api, onboot=1)
    proxmox.cut_power("pve")
    assert not proxmox.vm(200).running
    assert listed(api) == ("pve", "running")
    proxmox.statistics_expire = 0
    assert listed(api) == ("pve", "unknown")
    with pytest.raises(ResourceException, match="595"):
        vm.status.current.get()
    proxmox.power_on("pve")
    proxmox.reboot("pve")
    assert proxmox.actions(200)[2:] == ["stop", "start", "shutdown", "start"]


def test_without_a_quorum_nothing_starts_or_changes(proxmox, api):
    vm = running(proxmox, api, onboot=1)
    proxmox.endpoint_host = "pve"
    for host in proxmox.hosts:
        proxmox.cut_power(host)
    with pytest.raises(NoAnswer):
        api.version.get()
    proxmox.power_on("pve")
    assert api.cluster.status.get()[0]["quorate"] == 0
    with pytest.raises(ResourceException, match="no quorum"):
        vm.status.start.post()
    with pytest.raises(ResourceException, match="Permission denied"):
        vm.config.put(cores=2)
    assert not proxmox.vm(200).running
    proxmox.power_on("b")
    assert proxmox.vm(200).running
