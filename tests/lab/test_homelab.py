"""examples/homelab.yaml from one update, and its life afterwards. Each test builds on the last."""

import re
import time

import pytest

from tests.bench.planned_work import traffic
from tests.lab import extras
from tests.lab.extras import fetch
from tests.lab.support import Rehearsal, resolve
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.resources import pod_template
from tests.testbed.okd.installer.pki import decoded, encoded
from tests.testbed.site import authority
from tests.testbed.site.services import ACME_DIRECTORY, PUBLIC_DNS, PublicDomains
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
SHOP, VISITOR, REPOSITORY = "shop.example.org", "198.51.100.77", "https://git.home.example/lab.git"
OWN_ACME = {
    "certificates.dnsProvider": "rfc2136",
    "certificates.server": ACME_DIRECTORY,
    "certificates.resolvers": [PUBLIC_DNS],
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("homelab", tmp_path_factory.mktemp("homelab"), OWN_ACME) as lab:
        lab.serve_addons()
        lab.public = PublicDomains(
            lab.network, lab.directory / "public", ["home.example", "example.org"]
        )
        lab.edit("cluster.trustBundle", lab.public.root)  # Pebble's is not a public one
        lab.visitor = lab.client(VISITOR)
        lab.repositories[REPOSITORY] = "argo:git-token-of-the-lab"
        lab.proxmox.pci_mappings["rtx3060"] = ["pve3"]
        for export in ("okd", "backup"):
            (lab.network.nas / "192.168.40.5/tank" / export).mkdir(parents=True)
        lab.set_secret("adminPasswords.admin", "a long password")
        lab.set_secret("gitopsCredentials", lab.repositories[REPOSITORY])
        lab.set_secret("acmeCredentials", "\n".join(map("=".join, lab.public.credentials.items())))
        extras.make_storage_token(lab)
        extras.follow_fixes(lab, lab.say("doctor", check=False))
        lab.up()
        yield lab


def node(lab, name):
    return lab.okd.api.get("Node", name)


def test_one_update_gives_all_of_it(lab):
    status = lab.status()
    settings = "certificates", "gitops", "storage (nfs)", "storage (proxmox)"
    assert status["extras"] == dict.fromkeys([*settings, "the catalog okderators"])
    assert set(status["names"]) == {SHOP, "nas.home.example"}
    assert resolve(lab.visitor, lab.helper, "nas.home.example") == ["192.168.40.5"]
    extras.assert_trusted(lab, lab.visitor, lab.public.root)
    assert (
        lab.network.nas / extras.claim(lab, "files", "app-1", storageClassName="shared")
    ).is_dir()
    driver = lab.okd.api.get("Secret", "proxmox-csi", "okd-infra-proxmox-storage")["data"]
    assert authority.CA_FILE.read_text() in decoded(driver["authorities.crt"])
    lab.assert_converged()


def test_the_pools_have_their_hosts_devices_and_marks(lab):
    gpu = lab.vm("gpu-1")
    assert (gpu.host, gpu.config["hostpci0"].count("mapping=rtx3060")) == ("pve3", 1)
    taint = {"key": "nvidia.com/gpu", "value": "true", "effect": "NoSchedule"}
    assert node(lab, "gpu-1")["spec"]["taints"] == [taint]
    assert node(lab, "app-1")["metadata"]["labels"]["tier"] == "app"
    assert '"local": "10.0.50.11"' in lab.say("ssh", "gpu-1", "--", "ip -json address")


def test_the_published_ports_admit_the_listed_host_alone(lab):
    extras.route(lab, SHOP)
    forged = {"X-Forwarded-For": "10.0.0.1", "Forwarded": "for=10.0.0.1"}
    reply = fetch(lab.visitor, lab.helper, f"https://{SHOP}:8443/", lab.public.root, forged)
    heard = {key.lower(): v for key, v in reply.headers.items() if "forwarded" in key.lower()}
    assert (reply.status, heard) == (
        200,
        {"x-forwarded-for": VISITOR, "x-forwarded-proto": "https"},
    )
    assert fetch(lab.visitor, lab.helper, f"http://{SHOP}:8081/").status == 302
    for name in ("console-openshift-console.apps", "oauth-openshift.apps", "api"):
        host = f"{name}.{lab.plan.zone}"
        for url in (f"https://{host}:8443", f"https://{SHOP}:8443", f"http://{SHOP}:8081"):
            assert fetch(lab.visitor, lab.helper, url, headers={"Host": host}).status == 403


@pytest.mark.soak
def test_the_timer_renews_what_is_due_and_loses_no_request(lab):
    zone = lab.plan.zone
    aged = authority.identity(f"*.apps.{zone}", f"api.{zone}", SHOP, days=(-80, 10))
    data = {"data": dict(zip(("tls.crt", "tls.key"), map(encoded, aged), strict=True))}
    for secret in (("okd-infra-certificate", "openshift-ingress"), ("published", "okd-infra")):
        lab.okd.api.patch("Secret", secret[0], data, secret[1])
    assert "okd-infra-renew.timer" in lab.ssh(lab.helper, "systemctl list-timers")
    # This process also answers as the nodes. At the benchmark's rate, it falls behind by itself.
    with traffic([lab.visitor], lab.helper, ports=(6443, 443, 8443), rate=5) as asked:
        lab.ssh(lab.helper, "sudo systemctl start okd-infra-renew.service")
    lost = {port: [a.result() for a in answers].count(False) for port, answers in asked.items()}
    assert all(asked.values()) and lost == {6443: 0, 443: 0, 8443: 0}
    extras.assert_trusted(lab, lab.visitor, lab.public.root)
    assert lab.okd.api.get("Secret", "published", "okd-infra")["data"] != data["data"]


def test_a_laptop_needs_no_name_of_the_zone(lab):
    lab.say("kubeconfig")
    assert "app-1" in extras.local_oc(lab, "get", "nodes")
    tunnel = lab.start_verb("tunnel")
    tunnel.wait_for("The tunnel is open")
    assert "app-1" in extras.local_oc(
        lab, "get", "nodes", kubeconfig=re.search("KUBECONFIG=(.+)", tunnel.output)[1]
    )
    curl = "curl", "--insecure", "--silent", "--proxy", "socks5h://127.0.0.1:1080"
    assert "console" in lab.project.run(*curl, lab.plan.console_url)
    assert "--port" in lab.refused("tunnel")
    tunnel.kill()
    files = {
        "base/kustomization.yaml": "configMapGenerator: [{name: local, files: [note.txt]}]",
        "base/note.txt": "hello",
        "site/kustomization.yaml": "resources: [../base]",
    }
    extras.write(lab, files)
    assert "configmap/local-" in lab.say("oc", "apply", "-k", "site")


def test_no_secret_is_printed_or_stored_in_the_plain(lab):
    token = next(iter(lab.proxmox.other_tokens.values())).secret
    secrets = token, "git-token-of-the-lab", lab.public.credentials["RFC2136_TSIG_SECRET"]
    seen = "".join([*lab.printed, str(lab.state()), lab.ssh(lab.helper, "sudo journalctl")])
    assert [secret for secret in secrets if secret in seen] == []


@pytest.mark.soak
def test_nothing_detaches_or_deletes_a_volume_of_the_drivers(lab):
    host, _, disk = extras.claim(lab, "database", "app-2").partition("/")
    lab.vm("app-2").configure({"scsi1": f"{disk},backup=0,wwn=0x5056432d49443031"})
    attached = lab.vm("app-2").config["scsi1"]
    for key, value in {"cores": 4, "disk": "130GiB", "extraDisks": [{"size": "9GiB"}]}.items():
        lab.edit(f"workers.app.{key}", value)
    lab.up("--refresh")
    lab.edit("workers.app.memory", "12GiB")
    lab.up("--refresh")
    assert lab.vm("app-2").next_config["scsi1"] == attached
    sizes = {slot: volume.size >> 30 for slot, volume in lab.vm("app-2").disks.items()}
    assert sizes == {"scsi0": 130, "scsi1": 1, "scsi2": 9}
    lab.say("replace", "app-2", "--yes")
    lab.vm("app-2").configure({"scsi2": disk})
    lab.edit("workers.app.count", 1)
    lab.edit("workers.app.deleteData", True)  # which is no consent for the driver's disk
    lab.up()
    assert lab.proxmox.volume(host, disk)
    with lab.edited({"storage.fast": None}):
        assert "still need csi.proxmox.sinextra.dev: default/database" in lab.failed_up()


@pytest.mark.soak
def test_a_rebuilt_node_has_its_taint_before_a_pod_can_land(lab):
    lab.okd.cluster.network_seconds = 5
    eager = pod_template("eager", nodeSelector={"kubernetes.io/hostname": "gpu-1"})
    lab.okd.api.create(resource("Deployment", "eager", "default", spec=eager))
    lab.say("replace", "gpu-1", "--yes")
    time.sleep(1)
    assert [pod["spec"].get("nodeName") for pod in lab.okd.api.list("Pod", "default")] == [None]
    lab.edit("workers.gpu.taints", None)
    lab.edit("workers.app.labels", {"tier": "web"})
    lab.up()
    wait_until(lambda: lab.okd.api.list("Pod", "default")[0]["spec"].get("nodeName"), "its pod", 30)
    assert node(lab, "app-1")["metadata"]["labels"]["tier"] == "web"


@pytest.mark.soak
def test_a_new_helper_serves_the_same_certificates(lab):
    before = lab.okd.api.get("Secret", "published", "okd-infra")["data"]
    lab.vm("helper").destroy()
    lab.up("--refresh")
    assert lab.okd.api.get("Secret", "published", "okd-infra")["data"] == before
    assert fetch(lab.visitor, lab.helper, f"https://{SHOP}:8443/", lab.public.root).status == 200
    assert set(lab.status()["extras"].values()) == {None}


@pytest.mark.soak
def test_a_destroy_keeps_the_drivers_volumes(lab):
    lab.assert_destroy_leaves_nothing()
    volumes = lab.proxmox.storages["local-zfs"].volumes
    left = {name for host in lab.proxmox.hosts for name in volumes(host)}
    assert left
    assert all("-pvc-" in name for name in left)
