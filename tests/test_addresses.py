"""Every public address in the product is one that a source shows to exist."""

import re

import pytest

from okd_infra.config.models import Secrets
from okd_infra.distros import DISTROS, helper_image
from okd_infra.onhelper import update_service
from okd_infra.plan import mirrors
from okd_infra.render import addons, downloads, tools
from tests.stacks import plan_of
from tests.testbed.site import addresses
from tests.testbed.site.internet import Internet
from tests.testbed.tools import CHECKOUT

OPENSHIFT = {"cluster.distribution": "openshift"}
STATIC = {"cluster.installer": "agent", "cluster.boot": "iso", "network.addressing": "static"}
# Never fetched: an XML namespace, and the key of Docker Hub in a pull secret.
MERE_NAMES = {"http://libvirt.org/schemas/network/dnsmasq/1.0", "https://index.docker.io/v1/"}
RELEASES = [
    {"cluster.version": "4.15.0-0.okd-2024-03-10-010116"},
    {"cluster.version": "4.21.0-okd-scos.11"},
    {"cluster.version": "5.0.0-okd-scos.ec.3"},
    {"cluster.version": "4.20.2", **OPENSHIFT},
    {"cluster.version": "4.22.0-ec.5", **OPENSHIFT},
    {"cluster.version": "5.0.0-rc.1", **OPENSHIFT},
]


def without_source(found):
    return [address for address in found if not addresses.has_source(address)]


@pytest.mark.parametrize("changes", RELEASES, ids=lambda changes: changes["cluster.version"])
def test_a_releases_files_images_and_update_service(changes):
    plan = plan_of(changes | {"helper.imageCache": True})
    folder, version = downloads.release_url(plan), changes["cluster.version"]
    service = update_service.for_release({"upstream": "", "channel": ""}, version)
    found = [
        *(f"{folder}/openshift-{name}-linux-{version}.tar.gz" for name in ("client", "install")),
        *mirrors.of_cache(plan),
        update_service.graph_url(service).partition("?")[0],
    ]
    assert without_source(found) == []


def test_the_helpers_tools_and_their_checksums():
    plan = plan_of(STATIC)
    nmstatectl = downloads.request(plan)["nmstatectl"]
    assert re.fullmatch("[0-9a-f]{64}", nmstatectl["sha256"])
    keys = "archive", "checksums"
    found = [
        tool[key] for tool in (tools.HELM.request(plan), tools.LEGO.request(plan)) for key in keys
    ]
    assert without_source([nmstatectl["url"], *found]) == []


@pytest.mark.parametrize("name", DISTROS)
def test_a_helpers_image_has_a_checksum_unless_it_changes(name):
    url, sha256 = helper_image(name, None, None)
    assert addresses.has_source(url)
    assert bool(sha256) == ("latest" not in url)
    assert helper_image(name, "https://own.example/a.qcow2", None)[1] is None


def test_charts_and_catalogs():
    storage = {"disks": {"proxmox": "local-lvm", "default": True}, "files": {"nfs": "nas.test:/a"}}
    plan = plan_of({"storage": storage, "gitops.repo": "https://git.test/lab.git"})
    found = []
    for addon in addons.every(plan, Secrets.model_construct(storage_token="a@pve!b=c")):
        if chart := addon["chart"]:
            is_oci = chart["address"].startswith("oci:")
            found.append(
                ("{address}:{version}" if is_oci else "{address}-{version}.tgz").format(**chart)
            )
        found += [
            each["spec"]["image"] for each in addon["objects"] if each["kind"] == "CatalogSource"
        ]
    assert len(found) == 3
    assert without_source(found) == []


def written_in_the_product():
    """What is written may be only the start of an address, to which the code adds."""
    files = [*(CHECKOUT / "okd_infra").rglob("*.py"), *(CHECKOUT / "templates").rglob("*.j2")]
    host = r"[a-z0-9-]++(?:\.[a-z0-9-]++)++(?!\.\{)"  # and not one that ends in the cluster's zone
    # An image is told from a Kubernetes label, such as k8s.io/name, by its registry or its tag.
    image = r'(?<=")(?:quay|ghcr|docker|gcr|nvcr|registry[\w.]*)\.(?:io|com|org)/[\w./:-]+'
    tagged = r'(?<=")[a-z0-9.-]+\.[a-z]+/[a-z0-9./-]+:v?[0-9][\w.-]*(?=")'
    pattern = rf"(?:https?|oci)://{host}(?:/[\w./-]*)?|{image}|{tagged}"
    written = {found for file in files for found in re.findall(pattern, file.read_text())}
    return {found for found in written if "://" not in found or addresses.is_public(found)}


def test_no_other_public_address_is_written_in_the_product():
    public = written_in_the_product()
    assert len(public) > 10
    unknown = {
        found for found in public if not any(known.startswith(found) for known in addresses.ALL)
    }
    assert unknown <= MERE_NAMES


def test_the_labs_internet_serves_no_address_without_a_source():
    unpublished = (
        "https://github.com/nmstate/nmstate/releases/download/v2.2.62/nmstatectl-linux-x64.zip"
    )
    with pytest.raises(LookupError, match="no source"):
        Internet.__new__(Internet).publish(unpublished, b"")
