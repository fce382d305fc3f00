"""A cluster's life with the internet off, from mirrors that `okd-infra mirror` has filled.

Each test goes on from the one before.
"""

import json
import shutil

import pytest

from tests.cli.terminal import COMMAND
from tests.lab import extras
from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster.catalogs import MARKETPLACE
from tests.testbed.site import charts, downloads, oc_mirror
from tests.testbed.site.authority import CA_FILE

pytestmark = [pytest.mark.lab, pytest.mark.soak]
FIRST, NEXT = "4.21.0-okd-scos.11", "4.22.0-okd-scos.10"
FILES, REGISTRY = "https://files.lab.example/okd", "registry.lab.example:8443/okd"
CHART = "https://charts.upstream.example/stable/wiki"
OFFLINE = {
    "cluster.downloadMirror": FILES,
    "cluster.offline.registry": REGISTRY,
    "cluster.trustBundle": CA_FILE.read_text() if CA_FILE.exists() else "",
    "helper.packageMirror": downloads.APT_MIRROR,
}
CONTENTS = {
    "cluster.installTimeout": "4m",
    "storage.disks": {"proxmox": "local-lvm", "default": True},
    "storage.files": {"nfs": "192.168.40.5:/tank/okd"},
    "addons.wiki": {"chart": CHART, "version": "1.0.0", "timeout": "2m"},
    "addons.certs": {"operator": "cert-manager", "timeout": "2m"},
    "addons.argo": {"operator": "gitops-operator", "catalog": "okderators", "timeout": "2m"},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), OFFLINE | CONTENTS) as lab:
        lab.serve_addons()
        page = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: page}}"
        charts.publish(lab.internet, CHART, "1.0.0", {"templates/page.yaml": page})
        (lab.network.nas / "192.168.40.5/tank/okd").mkdir(parents=True)
        serve_empty_mirrors(lab)
        lab.internet.switch(on=False)
        extras.make_storage_token(lab)
        yield lab


def serve_empty_mirrors(lab):
    lab.mirror.publish(f"{FILES}/")
    lab.mirror.publish(f"https://{REGISTRY.partition('/')[0]}/v2/")


def fill_mirrors(lab, version):
    """On a laptop that has only the stack file. Afterwards the internet is off."""
    laptop, folder = lab.directory / "laptop", lab.directory / "laptop/mirror"
    laptop.mkdir(exist_ok=True)
    stack_file = shutil.copy(lab.project.stack_file, laptop)
    lab.internet.switch(on=True)
    no_pulumi = "env", "-C", laptop, "-u", "PULUMI_BACKEND_URL", "-u", "PULUMI_CONFIG_PASSPHRASE"
    options = "--config-file", stack_file, "--out", folder, "--release", version
    lab.project.run(*map(str, [*no_pulumi, *COMMAND, "mirror", *options]))
    config = folder / version / "imageset-okd.yaml"
    oc_mirror.copy(config, folder, lab.internet, lab.mirror, REGISTRY)
    lab.internet.switch(on=False)
    lab.mirror.publish(FILES, folder)


def about_mirrors(lab):
    findings = json.loads(lab.say("doctor", "--json", check=False))["findings"]
    return [each for each in findings if each["check"] in ("mirror", "release")]


def catalog_images(lab):
    sources = lab.okd.api.list("CatalogSource", MARKETPLACE)
    return {each["spec"]["image"] for each in sources if "/" in each["spec"]["image"]}


def test_doctor_names_all_that_the_mirrors_lack_until_they_are_filled(lab):
    said = "\n".join(each["message"] for each in about_mirrors(lab) if each["level"] == "error")
    for part in ("openshift-install", "qcow2", "helm-v", "wiki-1.0.0", "nfsplugin", "kernel"):
        assert part in said
    fill_mirrors(lab, FIRST)
    assert [each["level"] for each in about_mirrors(lab)] == ["ok"] * 3


def test_the_install_with_storage_and_addons_never_tries_the_internet(lab):
    lab.up()
    assert set(lab.status()["extras"].values()) == {None}
    assert extras.claim(lab, "data", "control-plane-1")
    assert lab.okd.api.get("ConfigMap", "page", "wiki")
    assert lab.okd.api.get("OperatorHub", "cluster")["spec"] == {"disableAllDefaultSources": True}
    assert catalog_images(lab) == {
        f"{REGISTRY}/okderators/catalog-index:4.21",
        f"{REGISTRY}/redhat/community-operator-index:v4.21",
    }
    by_tag = lab.okd.api.get("ImageTagMirrorSet", "okd-infra-offline")["spec"]["imageTagMirrors"]
    assert {"source": "registry.k8s.io", "mirrors": [REGISTRY]} in by_tag
    assert lab.internet.refused_connections == 0


def test_an_upgrade_needs_no_flag_once_its_release_is_mirrored(lab):
    lab.edit("bootstrap", False)
    lab.up()
    lab.okd.cluster.spread_etcd()
    lab.okd.publish(NEXT)
    lab.okd.releases[NEXT]["signed"] = {"amd64"}
    lab.okd.cluster.wake()
    with lab.edited({"cluster.version": NEXT}):
        assert "doctor lists all that a mirror lacks" in lab.refused("upgrade", "--yes")
    assert lab.internet.refused_connections == 0
    fill_mirrors(lab, NEXT)
    assert f"The newest good release is {NEXT}" in lab.say("releases")
    lab.edit("cluster.version", NEXT)
    assert "stores the release's signatures" in lab.say("upgrade", "--yes")
    assert lab.okd.cluster.versions.desired["image"] == lab.okd.releases[NEXT]["amd64"]
    assert f"{REGISTRY}/redhat/community-operator-index:v4.22" in catalog_images(lab)
    assert lab.internet.refused_connections == 0


def test_a_new_worker_boots_the_new_release_from_the_mirror(lab):
    lab.edit("workers.late", {"count": 1})
    lab.up()
    assert lab.node("late-1").build == lab.okd.releases.boot_images[NEXT].build
    assert lab.internet.refused_connections == 0


def test_an_agent_install_with_static_addresses_goes_online_later(tmp_path):
    changes = OFFLINE | {"cluster.name": "okd", "cluster.installTimeout": "4m"}
    with Rehearsal("single-node", tmp_path, changes) as lab:
        fill_mirrors(lab, lab.stack.get("cluster.version"))
        lab.up()
        assert lab.ready_nodes() == {"okd-sno"}
        assert lab.internet.refused_connections == 0
        lab.internet.switch(on=True)
        lab.edit("cluster.offline", None)
        with lab.no_vm_touched():
            lab.up()
        assert lab.okd.api.list("ImageTagMirrorSet") == []
        assert not lab.okd.api.get("ImageDigestMirrorSet", "image-digest-mirror")["spec"].get(
            "imageDigestMirrors"
        )
