"""Each shape of lab, from up to destroy."""

import re
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial

import pytest

from okd_infra.render import records
from tests.lab import extras
from tests.lab.support import Rehearsal, api_answers, dial, resolve
from tests.testbed.okd.cluster.api import condition
from tests.testbed.okd.installer.pki import decoded
from tests.testbed.site.authority import CA_FILE
from tests.testbed.site.downloads import DEBIAN_IMAGE
from tests.testbed.tools import IMAGES, find
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
soak = pytest.mark.soak


@contextmanager
def traffic(client, address):
    """Yields a growing list of whether each request was answered."""
    answers, is_over = [], threading.Event()

    def ask():
        while not is_over.wait(0.04):
            answers.append(api_answers(client, address))

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield answers
    finally:
        is_over.set()
        thread.join()


def test_single_node_boots_an_iso_behind_a_jump_host_and_later_gains_a_worker(tmp_path):
    # The mirror lacks the release, so the install has to fall back to the source.
    mirrors = [{"source": "quay.io/okd/scos-release", "mirrors": ["mirror.lab.example/okd"]}]
    changes = {"cluster.imageMirrors": mirrors, "cluster.trustBundle": CA_FILE.read_text()}
    with Rehearsal("single-node", tmp_path, changes, router_dhcp=True) as lab:
        lab.mirror.publish("https://mirror.lab.example/v2/")
        lab.up()
        assert lab.node("okd-sno").boots[0] == "cdrom"
        assert not any(file.endswith(".iso") for file in lab.proxmox.files())
        assert (
            lab.ssh(
                lab.helper, "sudo find /var/lib/okd-infra/isos /var/www -name '*.iso'", check=False
            )
            == ""
        )
        assert lab.ssh(lab.helper, "sudo ss -Hlun sport = :67") == ""
        assert lab.say("ssh", "okd-sno", "--", "hostname").strip() == "okd-sno"

        lab.edit("workers.late", {"count": 1, "firstIp": "192.168.90.40"})
        with lab.vms_touched() as touched:
            lab.up()
        assert {name for name, _ in touched} == {"late-1"}
        assert lab.okd.cluster.router_nodes == ["okd-sno"]
        assert not condition(lab.okd.api.get("ClusterOperator", "ingress"), "Progressing")
        assert not any(file.endswith(".iso") for file in lab.proxmox.files())
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


def test_compact_ha_survives_the_loss_of_either_helper_and_of_haproxy(tmp_path):
    with Rehearsal("compact-ha", tmp_path) as lab:
        # The second helper's id is checked while the first one's VM is only half made.
        lab.proxmox.hold_task("download", "pve2", until=lambda: lab.proxmox.vms)
        lab.proxmox.hold_task("qmcreate", "pve1", until=lambda: len(lab.proxmox.vms) > 1)
        lab.up()
        lab.assert_converged()
        assert {lab.vm(name).host for name in ("helper", "helper-2")} == {"pve1", "pve2"}
        assert lab.ssh(lab.helper, "ls /var/www/okd-infra/agent", check=False) == ""
        plan, client = lab.plan, lab.client("192.168.1.240")
        shared = str(plan.shared_address)

        def holds_the_address(helper):
            return f"{shared}/" in lab.ssh(str(helper.ip), "ip address")

        def await_service():
            wait_until(lambda: api_answers(client, shared), "the API at the shared address", 20)
            assert resolve(client, shared, f"api.{plan.zone}") == [shared]

        active, spare = sorted(plan.helpers, key=holds_the_address, reverse=True)
        await_service()
        with traffic(client, shared) as answers:
            lab.vm(active.name).cut_power()
            wait_until(lambda: False in answers and all(answers[-20:]), "traffic to resume", 30)
        await_service()
        lab.vm(active.name).start()
        lab.wait_for_ssh(str(active.ip))
        wait_until(lambda: api_answers(client, active.ip), "the first helper's HAProxy", 60)
        lab.ssh(str(spare.ip), "sudo systemctl stop haproxy")
        await_service()
        assert holds_the_address(active)
        lab.assert_destroy_leaves_nothing()


@soak
def test_round_robin_installs_through_a_proxy_and_the_flag_shortens_the_records(tmp_path):
    with Rehearsal("round-robin", tmp_path) as lab:
        lab.up()
        client, api = lab.client("192.168.126.240"), "api.ocp4.lab.example"
        assert len(resolve(client, lab.helper, api)) == 4
        assert (lab.helper, "CONNECT", "github.com:443") in lab.proxy.requests
        lab.edit("bootstrap", False)
        lab.up()
        assert resolve(client, lab.helper, api) == [f"192.168.126.10{n}" for n in (1, 2, 3)]
        assert set(lab.okd.cluster.router_nodes) == {"worker0", "worker1"}
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


@soak
def test_openshift_boots_by_real_uefi_and_keeps_its_pull_secret(tmp_path):
    with Rehearsal("openshift-infra", tmp_path, real_firmware=["compute-2"]) as lab:
        update, seen = lab.start_up(), set()
        while update.poll() is None:
            seen.update(lab.ssh(lab.helper, "ps -eww -o args", check=False).splitlines())
            time.sleep(0.5)
        assert update.returncode == 0, update.finish() + lab.okd.describe()
        assert any("onhelper" in line for line in seen)
        text = "".join(
            [*seen, update.finish(), str(lab.state()), lab.ssh(lab.helper, "sudo journalctl")]
        )
        assert [name for name, value in lab.secret_values().items() if value in text] == []
        assert set(lab.okd.cluster.router_nodes) <= {"compute-1", "compute-2", "compute-3"}
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


@soak
def test_own_dns_is_verified_before_any_node_boots(tmp_path):
    with Rehearsal("own-dns", tmp_path) as lab:
        [server] = lab.external_dns
        for text in records.zones(lab.plan).values():
            server.add_records(text)
        server.remove("api-int.testcluster.lab.example")
        server.add_records({"compute-2.testcluster.lab.example": "192.168.40.99"})
        output = lab.failed_up()
        assert "api-int.testcluster.lab.example A is missing" in output
        assert "is 192.168.40.99; it should be 192.168.40.62" in output
        assert lab.proxmox.vm_names == ["testcluster-proxy"]

        for text in records.zones(lab.plan).values():
            server.add_records(text)
        lab.up()
        assert "Europe/Warsaw" in lab.ssh(lab.helper, "timedatectl; htop --version")
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


@soak
def test_compact_vips_needs_no_balancer_and_later_gains_a_worker(tmp_path):
    with Rehearsal("compact-vips", tmp_path, {"helper.imageCache": True}) as lab:
        lab.up()
        assert lab.ssh(lab.helper, "command -v haproxy; ls /etc/haproxy", check=False) == ""
        lab.edit("workers.late", {"count": 1, "firstIp": "192.168.1.200"})
        lab.up()
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


@soak
def test_an_external_balancer_works_with_the_rendered_backends(tmp_path):
    changes = {"loadBalancer": {"mode": "external", "vip": "192.168.40.5"}}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        lab.say("render", "--out", "rendered")
        config = lab.project.directory / "rendered/external/haproxy.cfg"
        config.write_text(config.read_text().replace("/var/lib/haproxy", str(tmp_path)))
        # It ends with its namespace.
        subprocess.run(
            lab.client("192.168.40.5").command(find("haproxy"), "-D", "-f", config), check=True
        )
        lab.up()
        assert lab.ssh(lab.helper, "ls /etc/haproxy", check=False) == ""
        lab.assert_converged()


@soak
def test_one_control_plane_node_installs_with_two_workers(tmp_path):
    changes = {"controlPlane.count": 1, "workers.compute.count": 2}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        lab.up()
        assert lab.okd.cluster.router_nodes == ["control-plane-1"]
        lab.assert_converged()


@soak
def test_an_existing_helper_gets_its_own_files_back(tmp_path):
    changes = {"helper": {"existing": True, "ip": "192.168.40.15", "user": "admin"}}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        lab.start_unmanaged_machine(lab.helper)
        lab.ssh(
            lab.helper, "sudo mkdir /etc/chrony && echo '# mine' | sudo tee /etc/chrony/chrony.conf"
        )
        lab.up()
        assert "okd-helper" not in lab.proxmox.vm_names
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()
        left = "sudo find / /run -xdev -path '*okd-infra*'; sudo grep -rl okd-infra /etc"
        assert lab.ssh(lab.helper, left, check=False) == ""
        assert lab.ssh(lab.helper, "cat /etc/chrony/chrony.conf") == "# mine\n"
        assert lab.ssh(lab.helper, "sudo ss -Hltn sport = :6443 or sport = :8080") == ""


@soak
def test_mirrors_a_cache_manifests_and_a_local_domain(tmp_path):
    mirror, version = "https://mirror.lab.example/okd", "4.21.0-okd-scos.11"
    changes = {
        "cluster.baseDomain": "lab.local",
        "cluster.downloadMirror": mirror,
        "cluster.trustBundle": CA_FILE.read_text(),
        "cluster.manifests": "manifests",
        "helper.imageCache": True,
        "helper.imageUrl": f"{mirror}/helper.qcow2",
        "helper.packageMirror": f"{mirror}/debian",
        "proxmox.pool": "okd",
        "proxmox.startOrder": True,
    }
    with Rehearsal("minimal", tmp_path, changes) as lab:
        lab.proxmox.token.grant("Sys.Modify")
        for url, content in lab.okd.releases.downloads.items():
            lab.internet.withdraw(url)
            lab.mirror.publish(f"{mirror}/{version}/{url.rpartition('/')[2]}", content)
        lab.mirror.publish(f"{mirror}/helper.qcow2", lab.internet.page(DEBIAN_IMAGE).content)
        lab.mirror.publish(f"{mirror}/debian", IMAGES / "mirror")
        (folder := lab.project.directory / "manifests").mkdir()
        (folder / "mine.yaml").write_text(
            "{apiVersion: v1, kind: Namespace, metadata: {name: mine}}\n---\n"
            "{apiVersion: v1, kind: Namespace, metadata: {name: too, resourceVersion: '7'}}"
        )
        lab.up()
        assert lab.okd.api.get("Namespace", "mine")
        assert lab.okd.api.get("Namespace", "too")
        assert lab.say("oc", "get", "nodes").count(" Ready ") == 3
        assert lab.vm("helper").pool == "okd"
        assert all(request.url.startswith(mirror) for request in lab.mirror.requests)
        lab.edit("helper.imageCache", False)
        lab.up()
        assert "cache" not in lab.ssh(lab.helper, "ps -eww -o args")
        lab.assert_converged()


@soak
@pytest.mark.parametrize("example", ["single-node", "compact-ha"])
def test_one_node_and_two_helpers_publish_tunnel_and_gain_a_capability(example, tmp_path):
    shop, smaller = "shop.example.org", {"baseline": "None", "add": ["Ingress"]}
    changes = {"publish.domains": [shop], "cluster.capabilities": smaller}
    with Rehearsal(example, tmp_path, changes) as lab:
        lab.up()
        extras.route(lab, shop)
        visitor, chain = (
            lab.client("198.51.100.77"),
            lab.okd.api.get("Secret", "published", "okd-infra"),
        )

        def serves_the_issued_one(helper):
            with dial(visitor, helper.ip, 8443) as connection:
                shown = ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))
            return shown in decoded(chain["data"]["tls.crt"])

        for helper in lab.plan.helpers:
            wait_until(partial(serves_the_issued_one, helper), f"{helper.name}'s certificate", 90)
            assert extras.fetch(visitor, helper.ip, f"https://{shop}:8443/").status == 200
        tunnel = lab.start_verb("tunnel")
        tunnel.wait_for("The tunnel is open")
        file = re.search("KUBECONFIG=(.+)", tunnel.output)[1]
        assert " Ready " in extras.local_oc(lab, "get", "nodes", kubeconfig=file)

        lab.edit("cluster.capabilities.add", ["Ingress", "Console"])
        lab.up()
        asked = lab.okd.api.get("ClusterVersion", "version")["spec"]["capabilities"]
        assert asked["additionalEnabledCapabilities"] == ["Console", "Ingress"]
        lab.edit("cluster.capabilities", smaller)
        assert "removes Console" in lab.refusal()
