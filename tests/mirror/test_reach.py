"""No address of ours is beyond a mirror's reach. A new one fails here until it has a way in."""

import json
import re

import pytest

from okd_infra.distros import DISTROS
from okd_infra.render import image_set, mirror_files
from okd_infra.render.addons import catalogs
from tests.components import engine
from tests.mirror.conftest import FILES, OFFLINE
from tests.render.stacks import plan_of
from tests.test_addresses import MERE_NAMES, written_in_the_product
from tests.testbed.site import addresses
from tests.testbed.stack_file import StackFile

# What the product names and a mirror does not hold, with the reason why an offline lab needs none.
NOT_MIRRORED = {
    "https://acme-v02.api.letsencrypt.org/directory": "certificates.server replaces it",
    "http://deb.debian.org/debian-security": "helper.packageMirror is tried first",
    "https://api.pulumi.com": "it is only compared with the user's own backend",
    "https://www.pulumi.com/docs/install/": "it is only printed",
}
WITHOUT_INTERNET = OFFLINE | {
    "helper.packageMirror": f"{FILES}/packages",
    "helper.imageCache": False,
    "network.ntpServers": ["time.lab.example"],
}
OWN_ACME = {
    "certificates.server": "https://ca.lab.example/directory",
    "certificates.resolvers": ["192.168.40.1"],
}
EXAMPLES = {"homelab": OWN_ACME, "openshift-day-two": {}, "single-node": {}, "libvirt": {}}


def test_every_address_in_the_product_is_in_the_list_of_downloads_or_has_a_reason():
    plans = [plan_of(name) for name in EXAMPLES]
    plans += [plan_of("single-node", {"helper.os": name}) for name in DISTROS]
    reached = set()
    for plan in plans:
        for each in mirror_files.every(plan, []):
            reached |= {each.origin, each.checksums or ""}
        reached |= {each.repository for each in image_set.operator_catalogs(plan)}
        reached |= {*image_set.images(plan), *catalogs.repositories(plan).values()}
    written = written_in_the_product() - MERE_NAMES
    escaped = {found for found in written if not any(each.startswith(found) for each in reached)}
    assert escaped == set(NOT_MIRRORED)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_offline_update_is_given_only_files_that_the_mirror_holds(name):
    changes = WITHOUT_INTERNET | EXAMPLES[name]
    plan = plan_of(name, changes)
    stack = StackFile(engine.example(name))
    for key, value in changes.items():
        stack.set(key, value)
    values = stack.settings
    update = engine.attempt(values)
    assert not update.error
    sent = json.dumps([resource.inputs for resource in update.resources.values()])
    urls = set(re.findall(r"(?:https?|oci)://[\w.:-]+(?:/[\w./-]*)?", sent))
    users_own = set(re.findall(r"(?:https?|oci)://[\w.:/-]+", json.dumps(values)))
    assert set(filter(addresses.is_public, urls - users_own - MERE_NAMES)) == set()
    assert "pool.ntp.org" not in sent

    held = {f"{FILES}/{each.path}" for each in mirror_files.every(plan, [])}
    folders = {FILES, f"{FILES}/packages", f"{FILES}/{plan.settings.cluster.version}"}
    asked = {url for url in urls if url.startswith(FILES)} - folders
    assert any(url.endswith(".qcow2") for url in asked)
    # Every request for add-ons names helm, which is fetched only for a chart.
    assert {url for url in asked - held if "/helm/" not in url} == set()


def test_a_mirror_without_offline_is_asked_only_for_what_it_always_held():
    plan = plan_of("homelab", {"cluster.downloadMirror": FILES})
    mirrored = {each.path for each in mirror_files.every(plan, []) if each.is_mirrored(plan)}
    version = plan.settings.cluster.version
    assert mirrored == {
        *(f"{version}/{name}" for name in ("sha256sum.txt", "release.txt")),
        *(f"{version}/openshift-{name}-linux-{version}.tar.gz" for name in ("client", "install")),
        *(f"helm/helm-v3.19.0-linux-amd64.tar.gz{ending}" for ending in ("", ".sha256sum")),
        *(f"lego/lego_{name}" for name in ("v4.35.2_linux_amd64.tar.gz", "4.35.2_checksums.txt")),
    }
