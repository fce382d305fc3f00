import hashlib
import socket
import socketserver
import threading
from contextlib import closing
from multiprocessing import connection
from types import SimpleNamespace

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import api as proxmox_api
from okd_infra.hypervisors.proxmox.client import ListedVm, Proxmox
from tests.hypervisors.proxmox.datacenter import VERSIONS
from tests.stacks import settings
from tests.testbed import proxmox as stand_in
from tests.testbed.site import web
from tests.testbed.site.proxy import Relay


@pytest.fixture(params=VERSIONS)
def server(request, tmp_path, monkeypatch):
    monkeypatch.setattr(proxmox_api, "RETRY_PAUSES", (0, 0))
    with stand_in.Proxmox(settings(), tmp_path) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
        server.version = request.param
        yield server


@pytest.fixture
def api(server):
    return Proxmox(server.endpoint, server.token.text, insecure=False)


@pytest.fixture
def vm(server, api):
    server.add_foreign_vm(500, "web", running=False, memory=2048, tags="a;b")
    return api.vms()[500]


def failure(action, *arguments):
    with pytest.raises(UserError) as raised:
        action(*arguments)
    return str(raised.value)


def upload(api, folder, content=b"iso", sha256=None):
    (folder / "local name").write_bytes(content)
    sha256 = sha256 or hashlib.sha256(content).hexdigest()
    api.upload_iso("pve", "local", "agent.iso", folder / "local name", sha256)


def test_vms_are_listed(vm):
    assert vm == ListedVm(500, "web", "pve", False, frozenset("ab"), 2048)


def test_the_list_does_not_lag_as_the_clusters_does(server, api, vm):
    def lagging(vm_id):
        listed = api._api.get("cluster", "resources", type="vm")
        return next((e.get("name"), e["status"]) for e in listed if e["vmid"] == vm_id)

    server.lag = 3600
    api.start(vm)
    api._api.change(
        "create", lambda: api._api.send("post", "nodes", "pve", "qemu", vmid=501, name="new")
    )
    assert (lagging(500), lagging(501)) == (("web", "stopped"), (None, "unknown"))
    assert [(vm.name, vm.is_running) for vm in api.vms().values()] == [
        ("web", True),
        ("new", False),
    ]


def test_power_changes_once_however_often_it_is_asked(server, api, vm):
    api.start(vm)
    api.start(vm)
    assert server.vm(500).running
    api.shut_down(vm, 1)
    api.shut_down(vm, 1)
    assert server.actions(500) == ["start", "shutdown"]


def test_a_guest_that_ignores_the_button_loses_power(server, api, vm):
    api.start(vm)
    server.vm(500).machine.shut_down = lambda *_: None
    api.shut_down(vm, 0)
    assert not server.vm(500).running


def test_a_change_that_waits_for_a_restart_is_pending(server, api, vm):
    api.start(vm)
    assert not api.has_pending(vm)
    server.vm(500).configure({"cores": "8"})
    assert api.has_pending(vm)


def test_an_iso_is_uploaded_ejected_and_deleted(server, api, vm, tmp_path):
    upload(api, tmp_path)
    (volume,) = api.volumes("pve", "local", "iso")
    assert volume == "local:iso/agent.iso"
    server.vm(500).configure({"ide2": f"{volume},media=cdrom"})
    api.insert(vm, "ide2", "none")
    assert api.config(vm)["ide2"] == "none,media=cdrom"
    api.delete_volume("pve", volume)
    api.delete_volume("pve", volume)
    assert server.files() == []


def test_a_large_iso_arrives_whole_even_on_a_second_try(server, api, tmp_path):
    content = bytes(range(256)) * 50_000  # proxmoxer streams from 10 MiB on
    server.fail("POST .*/upload", "lock")
    upload(api, tmp_path, content)
    assert server.volume("pve", "local:iso/agent.iso").file.read_bytes() == content


class StallingRelay(socketserver.BaseRequestHandler):
    """Holds back the rest of an upload until Proxmox gives up on it."""

    def handle(self):
        with socket.create_connection(self.server.target) as proxmox:
            other, sent = {self.request: proxmox, proxmox: self.request}, 0
            stalls = False
            while True:
                if not stalls and sent > 100_000 and self.server.stalls:
                    stalls, self.server.stalls = True, self.server.stalls - 1
                source = connection.wait([proxmox] if stalls else list(other))[0]
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)
                sent += len(data)


@pytest.mark.parametrize("stalls", [1, 3])
def test_an_upload_that_stalls_is_repeated(server, tmp_path, stalls):
    server.patience, content = 0.3, bytes(1_000_000)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), StallingRelay) as relay:
        relay.daemon_threads, relay.stalls = True, stalls
        relay.target = "127.0.0.1", int(server.endpoint.rstrip("/").rpartition(":")[2])
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        api = Proxmox(f"https://127.0.0.1:{relay.server_address[1]}/", server.token.text, False)
        try:
            if stalls == 3:
                said = failure(upload, api, tmp_path, content)
                assert "broke off" in said and "proxmox.endpoint" not in said
                server.patience = 5
            upload(api, tmp_path, content)
        finally:
            relay.shutdown()
    assert relay.stalls == 0
    assert server.volume("pve", "local:iso/agent.iso").file.read_bytes() == content


def test_a_damaged_iso_is_not_kept(server, api, tmp_path):
    assert "checksum mismatch" in failure(upload, api, tmp_path, b"iso", "0" * 64)
    assert server.files() == []


def test_a_snapshot_is_taken_once(server, api, vm):
    server.vm(500).configure({"scsi0": "local-lvm:1"})
    assert api.can_snapshot(vm)
    api.snapshot(vm, "installed", "a & b")
    api.snapshot(vm, "installed", "again")
    assert api.snapshots(vm) == {"installed": True}
    assert server.vm(500).snapshots["installed"]["description"] == "a & b"
    server.vm(500).configure({"scsi1": "local:1"})
    assert not api.can_snapshot(vm)


@pytest.mark.parametrize(
    ("state", "lock"), [("prepare", "snapshot"), ("delete", "snapshot-delete")]
)
def test_a_half_made_snapshot_is_taken_again(server, api, vm, state, lock):
    server.vm(500).snapshots["installed"] = {"name": "installed", "snapstate": state}
    server.vm(500).lock = lock
    assert api.snapshots(vm) == {"installed": False}
    said = failure(api.snapshot, vm, "installed", "whole")
    server.shell(said.rpartition(": ")[2])
    api.snapshot(vm, "installed", "whole")
    assert api.snapshots(vm) == {"installed": True}


def test_a_locked_vm_is_explained(server, api, vm):
    server.vm(500).lock = "backup"
    fix = "wait for its backup task; if none is running, run on its host: qm unlock 500"
    assert failure(api.start, vm).endswith(fix)
    assert failure(api.insert, vm, "ide2", "none").endswith(fix)


def test_a_failed_task_shows_its_log(server, api, vm):
    server.fail("POST .*/start", "task", log=["kvm: no memory", "QEMU exited with code 1"])
    assert failure(api.start, vm).splitlines() == [
        "Proxmox could not start web: QEMU exited with code 1",
        "    kvm: no memory",
        "    TASK ERROR: QEMU exited with code 1",
        "  fix that on pve, then try again",
    ]


def test_a_lock_is_waited_for_but_not_for_ever(server, api, vm):
    server.fail("POST .*/start", "lock", times=5)
    assert "can't lock file" in failure(api.start, vm)
    api.start(vm)
    assert server.vm(500).running


def test_a_read_is_repeated_after_a_server_error(server, api):
    server.fail("GET /cluster/resources", times=2)
    assert api.vms() == {}


def test_a_change_is_not_repeated_after_a_server_error(server, api, vm):
    server.fail("POST .*/start")
    assert "500" in failure(api.start, vm)
    assert not server.vm(500).running


def test_a_missing_privilege_is_named(server, api, vm):
    server.token.revoke("VM.PowerMgmt")
    assert failure(api.start, vm).splitlines() == [
        "Proxmox refused POST /nodes/pve/qemu/500/status/start: "
        "403 Permission check failed (/vms/500, VM.PowerMgmt)",
        "  okd-infra doctor prints the pveum line that grants what is missing",
    ]


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ("okd-infra@pve!pulumi=hunter2", "does not accept the token okd-infra@pve!pulumi\n"),
        ("hunter2", "is not a Proxmox API token"),
        ("a@pve!b=hunter2\nX-Header: 1", "is not a Proxmox API token"),
    ],
)
def test_a_bad_token_is_not_repeated(server, token, message):
    said = failure(lambda: Proxmox(server.endpoint, token, False).vms())
    assert message in said
    assert "hunter2" not in said


def test_an_unknown_ca_gets_no_token_unless_insecure(server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    said = failure(Proxmox(server.endpoint, server.token.text, False).vms)
    assert "is not trusted" in said
    assert "SSL_CERT_FILE" in said
    assert server.requests == []
    assert Proxmox(server.endpoint, server.token.text, True).vms() == {}


def test_a_name_that_the_certificate_lacks_is_not_blamed_on_its_ca(server):
    endpoint = server.endpoint.replace("127.0.0.1", "localhost")
    said = failure(Proxmox(endpoint, server.token.text, False).vms)
    assert "by a name that is in its certificate" in said
    assert "SSL_CERT_FILE" not in said


def test_a_missing_ca_file_is_named(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "gone.pem")
    assert "gone.pem, which is not a file" in failure(Proxmox, server.endpoint, "a@b!c=d", False)


@pytest.mark.parametrize(
    ("listens", "reason"), [(False, "Connection refused"), (True, "timed out")]
)
def test_a_dead_endpoint_is_explained(monkeypatch, listens, reason):
    monkeypatch.setattr(proxmox_api, "RETRY_PAUSES", (0,))
    monkeypatch.setattr(proxmox_api, "TIMEOUTS", (0.2, 0.2))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        endpoint = f"https://127.0.0.1:{port.getsockname()[1]}/"
        cause, fix = failure(Proxmox(endpoint, "a@b!c=d", False).vms).splitlines()
    assert cause.startswith(f"Proxmox at {endpoint} does not answer: ")
    assert cause.endswith(reason)
    assert "proxmox.endpoint" in fix


def test_a_proxy_changes_nothing_about_whom_it_trusts(server, monkeypatch):
    proxy = SimpleNamespace(requests=[], resolve=lambda name: name)
    with closing(web.Server(None, 0, Relay, proxy)) as relay:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{relay.server_address[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert Proxmox(server.endpoint, server.token.text, False).hosts()
        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(UserError, match="is not trusted"):
            Proxmox(server.endpoint, server.token.text, False).hosts()
        assert Proxmox(server.endpoint, server.token.text, True).hosts()
    assert len(proxy.requests) >= 3
