"""The image cache: its certificates, and real pulls through the real registry and nginx."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from okd_infra.render import certificates
from okd_infra.render import helper as render_helper
from tests.testbed.site.proxy import WebProxy
from tests.testbed.waiting import wait_until

from .registry import ADDRESS, Puller, Quay, install_config
from .stacks import on_the_bed, private_key, pull_secret

LOGIN = "robot+1:a: #'\"\\ ${word}"
REPOSITORY = "openshift-release-dev/ocp-v4.0-art-dev"
CACHED = {
    "helper.imageCache": True,
    "cluster.distribution": "openshift",
    "cluster.version": "4.20.2",
    "pullSecret": pull_secret({"quay.io": LOGIN, "registry.redhat.io": "other:other"}),
}
PLAN, CREDENTIALS = on_the_bed(CACHED)
CACHE = f"{PLAN.helpers[0].ip}:5000"
SERVICES = ("image-cache", "image-cache-guard", "nginx")
IMAGE_BYTES = 4 << 20


def test_certificates_follow_the_seed_alone():
    derived = certificates.derive(PLAN, CREDENTIALS)
    grown = on_the_bed(CACHED | {"workers.more.count": 2})
    other_key = on_the_bed(CACHED | {"sshPrivateKey": private_key(1)})
    assert certificates.derive(*grown) == derived
    assert not set(certificates.derive(*other_key)) & set(derived)


def test_only_their_readers_can_read_secrets():
    plan, credentials = on_the_bed(CACHED | {"cluster.proxy.https": "http://me:hush@proxy:3128"})
    parts = render_helper.parts(plan, plan.helpers[0], credentials)
    files = [file for part in parts for file in part.files]
    for secret in ("robot+1", "hush", "PRIVATE KEY"):
        assert {file.mode & 0o007 for file in files if secret in file.content} == {0}


def test_the_users_mirrors_come_first_and_stay_in_force():
    source = f"quay.io/{REPOSITORY}"

    def mirrors(given):
        changes = CACHED | {
            "cluster.imageMirrors": [{"source": given, "mirrors": ["own.test/images"]}]
        }
        entries = install_config(*on_the_bed(changes))["imageDigestSources"]
        return {entry["source"]: entry["mirrors"] for entry in entries}

    assert mirrors(source)[source] == ["own.test/images", f"{CACHE}/{REPOSITORY}"]
    assert mirrors("quay.io") == {"quay.io": ["own.test/images"]}


@pytest.fixture(scope="module")
def quay(bed):
    return Quay(bed, LOGIN)


@pytest.fixture(scope="module")
def node(bed):
    node = bed.host(PLAN.control_plane[0].ip)
    yield node
    node.close()


@pytest.fixture
def puller(bed, node):
    return Puller(bed, node, install_config(PLAN, CREDENTIALS))


@pytest.fixture
def cache(helper, quay):
    helper.apply(PLAN, CREDENTIALS, *SERVICES)
    helper.wait_for_cache(200)
    return helper


@pytest.mark.lab
def test_an_image_is_downloaded_once(bed, cache, quay, node):
    image = quay.publish(REPOSITORY)
    pullers = [Puller(bed, node, install_config(PLAN, CREDENTIALS)) for _ in range(4)]
    before = quay.bytes_sent
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda puller: puller.pull(image), pullers[:3]))
    assert pullers[3].pull(image)
    assert IMAGE_BYTES < quay.bytes_sent - before < 1.2 * IMAGE_BYTES


@pytest.mark.parametrize("unit", ["docker-registry", "nginx", "okd-infra-cache-guard"])
@pytest.mark.lab
def test_a_dead_cache_leaves_the_source(cache, quay, puller, unit):
    cache.systemctl("stop", unit)
    try:
        assert puller.pull(quay.publish(REPOSITORY)), puller.complaint
    finally:
        cache.systemctl("start", unit)


@pytest.mark.parametrize(
    "changes",
    [
        {"helper.imageCache": True},
        {"cluster.imageMirrors": [{"source": "docker.io", "mirrors": ["own.test/hub"]}]},
    ],
    ids=["for a mirror", "for the source"],
)
@pytest.mark.lab
def test_the_logins_made_up_for_the_agent_installer_are_none_to_a_client(
    bed, quay, node, monkeypatch, changes
):
    monkeypatch.setattr(quay, "login", None)
    config = install_config(*on_the_bed({"cluster.installer": "agent"} | changes))
    assert "Og==" in config["pullSecret"]
    puller, image = Puller(bed, node, config), quay.publish("okd/scos-content", mebibytes=0)
    assert puller.pull(image), puller.complaint
    assert puller.inspect(image), puller.complaint

    puller = Puller(bed, node, config | {"pullSecret": pull_secret({"quay.io": "id:pass"})})
    assert not puller.inspect(image)


@pytest.mark.lab
def test_a_full_disk_leaves_the_source(cache, quay, puller):
    with cache.disk_left(1):
        cache.wait_for_cache(503)
        assert puller.pull(quay.publish(REPOSITORY)), puller.complaint
    cache.wait_for_cache(200)


@pytest.mark.lab
def test_layers_give_way_to_other_files(cache, quay, puller):
    def layers():
        return cache.run("find", "/var/cache/okd-infra-images", "-type", "f").stdout.split()

    before = set(layers())
    assert puller.pull(quay.publish(REPOSITORY))
    added = set(layers()) - before
    assert added
    with cache.disk_left(8 << 10):
        wait_until(lambda: added.isdisjoint(layers()), "the eviction")


@pytest.mark.lab
def test_the_login_serves_planned_machines_and_the_release_only(cache, quay, node, unplanned_host):
    def status(client, repository, *options):
        digest = quay.publish(repository, layers=1, mebibytes=0).partition("@")[2]
        url = f"https://{CACHE}/v2/{repository}/manifests/{digest}"
        quiet = ("-sk", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}")
        accept = ("-H", "Accept: application/vnd.oci.image.manifest.v1+json")
        return int(client.run("curl", *quiet, *accept, *options, url).stdout)

    assert status(node, REPOSITORY) == 200
    assert status(unplanned_host, REPOSITORY) == 403
    assert status(node, "private/image") == 404
    assert status(node, REPOSITORY, "-X", "DELETE") == 405


@pytest.mark.lab
def test_upstream_is_reached_through_the_web_proxy(bed, cache, quay, puller):
    url = "http://proxy.lab.example:3128"
    proxy = bed.own(WebProxy(bed.network, [url]))
    cache.apply(*on_the_bed(CACHED | {"cluster.proxy.https": url}), *SERVICES)
    cache.wait_for_cache(200)
    assert puller.pull(quay.publish(REPOSITORY)), puller.complaint
    assert (str(cache.machine.ip), "CONNECT", "quay.io:443") in proxy.requests


@pytest.mark.lab
def test_the_cache_waits_for_an_upstream_that_is_away(cache):
    cache.run("ip", "route", "add", "unreachable", ADDRESS)
    try:
        cache.systemctl("restart", "docker-registry")
        log = ("journalctl", "--unit=docker-registry")
        wait_until(lambda: "panic" in cache.run(*log).stdout, "the registry to give up")
        cache.systemctl("is-active", "docker-registry")
    finally:
        cache.run("ip", "route", "delete", "unreachable", ADDRESS)
    cache.wait_for_cache(200)
