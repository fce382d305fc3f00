"""The Proxmox stand-in, alone on loopback, as proxmoxer sees it."""

import pytest
from proxmoxer import ProxmoxAPI, ResourceException
from proxmoxer.tools import Tasks

from tests.testbed.proxmox import Proxmox
from tests.testbed.proxmox.api import schema


@pytest.fixture
def proxmox(tmp_path):
    with Proxmox({"proxmox": {"pool": "okd"}}, tmp_path) as proxmox:
        yield proxmox


@pytest.fixture
def api(proxmox):
    return connect(proxmox, proxmox.token.secret)


def connect(proxmox, secret):
    user, name = proxmox.token.id.split("!")
    host = proxmox.endpoint.removeprefix("https://").rstrip("/")
    return ProxmoxAPI(
        host, user=user, token_name=name, token_value=secret, verify_ssl=str(proxmox.ca_file)
    )


def outcome(api, upid):
    return Tasks.blocking_status(api, upid, polling_interval=0.01)["exitstatus"]


def create(api, **config):
    assert outcome(api, api.nodes.pve.qemu.post(vmid=200, name="one", **config)) == "OK"
    return api.nodes.pve.qemu(200)


def test_a_wrong_token_is_refused(proxmox):
    with pytest.raises(ResourceException, match="401"):
        connect(proxmox, "wrong").version.get()


@pytest.mark.parametrize(
    ("config", "refusal"),
    [
        ({"startup": "order=1"}, "Sys.Modify"),
        ({"ide2": "cdrom,media=cdrom"}, "Sys.Console"),
        ({"args": "-cpu max"}, "only root"),
        ({"memroy": 1}, "not defined in schema"),
        ({"name": "under_score"}, "invalid format"),
        ({"scsi0": "local:8"}, "does not support vm images"),
        ({"pool": "other"}, "does not exist"),
    ],
)
def test_create_refuses(api, config, refusal):
    with pytest.raises(ResourceException, match=refusal):
        api.nodes.pve.qemu.post(vmid=200, **config)


def test_a_granted_privilege_counts(proxmox, api):
    proxmox.token.grant("Sys.Modify")
    assert create(api, startup="order=1").config.get()["startup"] == "order=1"
    assert "Sys.Modify" in api.access.permissions.get(path="/vms/200")["/vms/200"]


def test_memory_changes_at_the_next_power_on(proxmox, api):
    vm = create(api, memory=1024)
    outcome(api, vm.status.start.post())
    vm.config.put(memory=2048)
    assert {"key": "memory", "value": "1024", "pending": "2048"} in vm.pending.get()
    assert vm.status.current.get()["maxmem"] == 1 << 30

    assert outcome(api, vm.status.reboot.post()) == "OK"
    assert vm.status.current.get()["maxmem"] == 2 << 30
    assert proxmox.actions("one") == ["create", "start", "configure", "shutdown", "start"]


def test_an_attached_iso_that_is_gone_stops_the_vm(proxmox, api, tmp_path):
    iso = tmp_path / "agent.iso"
    iso.write_bytes(b"\r\n--boot\r\n")
    storage = api.nodes.pve.storage.local
    with iso.open("rb") as file:
        assert outcome(api, storage.upload.post(content="iso", filename=file)) == "OK"
    assert proxmox.volume("pve", "local:iso/agent.iso").file.read_bytes() == iso.read_bytes()
    vm = create(api, ide2="local:iso/agent.iso,media=cdrom")

    outcome(api, storage.content("local:iso/agent.iso").delete())
    assert "does not exist" in outcome(api, vm.status.start.post())
    vm.config.put(ide2="none,media=cdrom")
    assert outcome(api, vm.status.start.post()) == "OK"


@pytest.mark.parametrize(
    ("storage", "refusal"), [("local", "not configured"), ("local-lvm", "not a file based")]
)
def test_an_image_needs_import_content(proxmox, api, storage, refusal):
    proxmox.storages["local"].content.remove("import")
    with pytest.raises(ResourceException, match=refusal):
        api.nodes.pve.storage(storage)("download-url").post(
            content="import", filename="a.qcow2", url="https://images.example/a.qcow2"
        )


@pytest.mark.parametrize(("kind", "result"), [("lvmthin", "OK"), ("lvm", "not available")])
def test_snapshots_depend_on_the_storage(proxmox, api, kind, result):
    proxmox.storages["local-lvm"].type = kind
    vm = create(api, scsi0="local-lvm:8")
    assert result in outcome(api, vm.snapshot.post(snapname="before"))


def test_faults_strike_as_often_as_asked(proxmox, api):
    vm = create(api)
    proxmox.fail("POST .*/start", "500")
    proxmox.fail("POST .*/start", "lock")
    proxmox.fail("POST .*/start", "task", log=["kvm: no memory", "QEMU exited with code 1"])

    with pytest.raises(ResourceException, match="500"):
        vm.status.start.post()
    assert "got timeout" in outcome(api, vm.status.start.post())
    upid = vm.status.start.post()
    assert outcome(api, upid) == "QEMU exited with code 1"
    assert api.nodes.pve.tasks(upid).log.get()[0]["t"] == "kvm: no memory"
    assert outcome(api, vm.status.start.post()) == "OK"


def test_hosts_report_what_a_test_made_of_them(proxmox, api):
    host = proxmox.hosts["pve"]
    host.memory_mib, host.own_memory_mib = 8192, 0
    host.cpu_flags.remove("avx2")
    host.bridges["vmbr0"].mtu = 9000
    proxmox.add_foreign_vm(100, "nas", memory=2048)
    proxmox.storages["local"].used_gib = 95

    status = api.nodes.pve.status.get()
    assert status["memory"]["free"] == 6 << 30
    assert "avx2" not in status["cpuinfo"]["flags"].split()
    assert api.nodes.pve.network.get(type="any_bridge")[0]["mtu"] == "9000"
    assert api.nodes.pve.storage.local.status.get()["avail"] == 1 << 30
    assert [vm["name"] for vm in api.cluster.resources.get(type="vm")] == ["nas"]
    assert api.pools.get() == [{"poolid": "okd"}]


def test_values_as_the_real_plugin_words_them(api):
    vm = create(
        api,
        net0="model=virtio,bridge=vmbr0,firewall=0,macaddr=02:00:00:00:00:0a,mtu=1500",
        ipconfig0="gw=192.0.2.1,ip=192.0.2.9/24",
        scsi0="file=local-lvm:8,size=8589934592,aio=io_uring,backup=1",
        tags="b;a",
        template=0,
        ciupgrade=0,
    )
    vm.config.put(cores=2, delete="vcpus,cpulimit,serial1,virtiofs0,audio0")

    config = vm.config.get()
    assert config["net0"] == "virtio=02:00:00:00:00:0A,bridge=vmbr0,firewall=0,mtu=1500"
    assert (config["tags"], config["ciupgrade"], config["cores"]) == ("a;b", 0, 2)
    disk = api.nodes.pve.storage("local-lvm").content("local-lvm:vm-200-disk-0").get()
    assert (disk["format"], disk["size"]) == ("raw", 8 << 30)
    with pytest.raises(ResourceException, match=r"500.*VM 200 already exists on node 'pve'"):
        api.nodes.pve.qemu.post(vmid=200)


def test_a_vm_moves_between_pools_only_when_allowed(proxmox, api):
    proxmox.pools.add("other")
    create(api, pool="okd")
    with pytest.raises(ResourceException, match="'allow-move' is not set"):
        api.pools.put(poolid="other", vms="200")
    api.pools.put(poolid="other", vms="200", **{"allow-move": 1})
    assert [vm["id"] for vm in api.pools.get(poolid="other")[0]["members"]] == ["qemu/200"]
    api.pools.put(poolid="other", vms="200", delete=1)
    assert proxmox.vm(200).pool is None


@pytest.mark.skipif(not schema.FOLDER.is_dir(), reason="../shared/schemas is not there")
@pytest.mark.parametrize("version", ["8.4.21", "9.2.11"])
@pytest.mark.parametrize(
    ("config", "refusal"),
    [
        ({"net32": "virtio,bridge=vmbr0"}, "net32.*not defined in schema"),
        ({"net0": "virtio,bridge=vmbr0,tag=4095"}, r"net0\.tag"),
        ({"keyboard": "klingon"}, "enumeration"),
        ({"smbios1": "serial=" + "A" * 512}, "512 characters"),
    ],
)
def test_the_real_schema_refuses_what_the_handlers_would_pass(
    proxmox, api, version, config, refusal
):
    proxmox.version = version
    with pytest.raises(ResourceException, match=refusal):
        api.nodes.pve.qemu.post(vmid=200, **config)


def test_a_content_list_without_images_keeps_vms_from_starting(proxmox, api):
    proxmox.storages["local"].content.add("images")
    vm = create(api, scsi0="local:1")
    proxmox.shell("pvesm set local --content iso,vztmpl,backup,import")
    assert "does not support content-type 'images'" in outcome(api, vm.status.start.post())


def test_a_running_vms_nic_is_replugged_at_once(proxmox, api):
    vm = create(api, net0="virtio=02:00:00:00:00:01,bridge=vmbr0")
    proxmox.vm(200).start()
    vm.config.put(net0="virtio=02:00:00:00:00:01,bridge=vmbr0,mtu=1400")
    assert (proxmox.vm(200).pending, proxmox.actions(200)[-2]) == ({}, "replug")
    with pytest.raises(ResourceException, match="hotplug problem"):
        vm.config.put(net0="virtio=02:00:00:00:00:01,bridge=vmbr9")
    assert list(proxmox.vm(200).pending) == ["net0"]
