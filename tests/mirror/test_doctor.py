"""`doctor` names all that the mirrors lack."""

import base64
import json
import re
import subprocess

import bcrypt
import pytest
import yaml

from okd_infra.preflight.mirror_check import check_mirrors
from okd_infra.preflight.release_check import check_release
from tests.mirror.conftest import FILES, OFFLINE, REGISTRY, STORAGE, VERSION, with_status
from tests.testbed.okd.update_services import risk
from tests.testbed.site import authority, charts, oc_mirror
from tests.testbed.site.loopback import OFFLINE as NO_NETWORK
from tests.testbed.tools import find, require
from tests.testbed.waiting import wait_until

GITOPS = {"gitops.repo": "https://git.test/lab.git"}


def lacking(finding):
    return {line.strip() for line in finding.message.splitlines()[1:]}


def test_it_names_what_mirror_fetches_and_is_content_once_that_is_there(laptop):
    laptop.configure(OFFLINE | STORAGE | GITOPS)
    of_files, of_images = check_mirrors(laptop.plan, None, None)
    report = laptop.fill()
    fetched = {path for path in with_status(report, "fetched") if not path.startswith("keys/")}
    named = {path for path in fetched if "-live-" not in path}
    assert lacking(of_files) == {
        *named,
        f"perhaps CoreOS's kernel, initramfs and rootfs, in {VERSION}/",
    }
    assert f"{REGISTRY}/okderators/catalog-index:4.21" in lacking(of_images)
    assert f"{REGISTRY}/sig-storage/nfsplugin:v4.13.4" in lacking(of_images)
    assert (of_files.level, of_images.level) == ("error", "error")

    internet = laptop.internet
    internet.publish(FILES, laptop.out)
    assert "release-images@sha256:" in check_mirrors(laptop.plan, None, None)[1].message
    oc_mirror.copy(
        laptop.out / VERSION / "imageset-okd.yaml", laptop.out, internet, internet, REGISTRY
    )
    assert [each.level for each in check_mirrors(laptop.plan, None, None)] == ["ok", "ok"]
    for path in (gone := {path for path in fetched if "-live-" in path or path.endswith(".tgz")}):
        internet.withdraw(f"{FILES}/{path}")
    assert lacking(check_mirrors(laptop.plan, None, None)[0]) == gone


def test_only_an_upgrade_needs_the_signatures(laptop):
    laptop.configure(OFFLINE)
    laptop.fill()
    (laptop.out / VERSION / "signatures.json").unlink()
    laptop.internet.publish(FILES, laptop.out)
    releases = None, VERSION, "4.20.0-okd-scos.6"
    levels = [check_mirrors(laptop.plan, None, running)[0].level for running in releases]
    assert levels == ["warning", "warning", "error"]


def test_a_mirror_that_was_filled_by_hand_is_no_error(laptop):
    laptop.configure({"cluster.downloadMirror": FILES})
    for url, content in laptop.releases.downloads.items():
        laptop.internet.publish(f"{FILES}/{VERSION}/{url.rpartition('/')[2]}", content)
    [finding] = check_mirrors(laptop.plan, None, None)
    assert (finding.level, "boot images were not checked" in finding.message) == ("warning", True)


def test_offline_the_mirrors_list_says_whether_a_release_is_withdrawn(laptop):
    laptop.configure(OFFLINE)
    laptop.releases[VERSION]["risks"] = [risk("CRI-O hangs.")]
    laptop.fill()
    laptop.internet.publish(FILES, laptop.out)
    laptop.internet.requests.clear()
    assert "withdrawn: CRI-O hangs" in check_release(laptop.plan, None)[0].message
    assert [each.url for each in laptop.internet.requests] == [f"{FILES}/okd-releases.json"]


def test_a_mirror_that_only_the_lab_can_reach_is_a_warning(laptop, monkeypatch):
    laptop.configure(OFFLINE | STORAGE)
    for name, value in NO_NETWORK.items():
        monkeypatch.setenv(name, value)
    found = [(f.level, f.message[:11]) for f in check_mirrors(laptop.plan, None, None)]
    assert found == [("warning", "not checked")] * 2


@pytest.fixture
def real_registry(tmp_path):
    """On loopback, with the login me:word. Returns its address."""
    require("docker-registry", "helm")
    (tmp_path / "tls.pem").write_text("".join(authority.identity("127.0.0.1")))
    (tmp_path / "users").write_bytes(b"me:" + bcrypt.hashpw(b"word", bcrypt.gensalt(4)))
    config = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": "tls.pem", "key": "tls.pem"}},
        "auth": {"htpasswd": {"realm": "lab", "path": "users"}},
    }
    (tmp_path / "registry.yml").write_text(yaml.safe_dump(config))
    log, serve = tmp_path / "registry.log", [find("docker-registry"), "serve", "registry.yml"]
    with (
        log.open("w") as sink,
        subprocess.Popen(serve, cwd=tmp_path, stdout=sink, stderr=sink) as run,
    ):
        try:
            wait_until(lambda: "listening on" in log.read_text(), "the registry")
            yield re.search(r"listening on ([\d.:]+)", log.read_text())[1]
        finally:
            run.kill()


def test_a_real_registry_is_asked_with_the_login_of_the_pull_secret(laptop, real_registry):
    login = {"auths": {real_registry: {"auth": base64.b64encode(b"me:word").decode()}}}
    (laptop.directory / "login.json").write_text(pull_secret := json.dumps(login))
    about = b"{apiVersion: v2, name: b, version: 1.0.0}"
    (laptop.directory / "b.tgz").write_bytes(charts.packed({"b/Chart.yaml": about}))
    push = find("helm"), "push", "b.tgz", f"oci://{real_registry}/a", "--registry-config=login.json"
    subprocess.run([*push, f"--ca-file={authority.CA_FILE}"], check=True)
    (laptop.directory / "own").mkdir()
    spec = {"containers": [{"image": f"ghcr.io/a/b:{tag}"} for tag in ("1.0.0", "2.0.0")]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    (laptop.directory / "own/pod.yaml").write_text(json.dumps(pod))
    changes = {"cluster.offline.registry": real_registry, "addons.a.manifests": "own"}
    laptop.configure(OFFLINE | changes)

    def missing(secret):
        return re.findall(r"a/b:(\S+)", check_mirrors(laptop.plan, secret, None)[1].message)

    assert (missing(pull_secret), missing(None)) == (["2.0.0"], ["1.0.0", "2.0.0"])
