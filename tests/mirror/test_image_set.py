"""`okd-infra mirror`: the configuration and the commands for oc-mirror."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from okd_infra.config.models import Secrets
from okd_infra.operations import oc_mirror
from okd_infra.render import addons, image_set
from tests.mirror.conftest import OFFLINE, REGISTRY, STORAGE, VERSION
from tests.render.stacks import plan_of as example_plan
from tests.stacks import plan_of
from tests.testbed.site import charts
from tests.testbed.tools import find

POD = """{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {
  initContainers: [{image: nginx}, {image: "${secret:image}"}],
  containers: [{image: "ghcr.io/a/b:1"}, {image: "registry.lab.test/own:1"}]}}"""


def test_it_names_the_release_the_operators_and_the_images(laptop):
    (laptop.directory / "own").mkdir()
    (laptop.directory / "own/pod.yaml").write_text(POD)
    charts.publish(laptop.internet, "oci://charts.test/wiki", "1.0.0", {})
    own = {
        "lb": {"operator": "metallb-operator", "catalog": "okderators", "channel": "alpha"},
        "certs": {"operator": "cert-manager"},
        "mine": {"operator": "x", "catalog": "mine", "manifests": "own"},
        "wiki": {"chart": "oci://charts.test/wiki", "version": "1.0.0"},
    }
    laptop.configure(OFFLINE | {"addons": own})
    laptop.releases.publish(later := "4.22.0-okd-scos.10")
    report = laptop.fill("--release", later)
    written = yaml.safe_load((laptop.out / later / "imageset-okd.yaml").read_text())
    alpha = {"defaultChannel": "alpha", "channels": [{"name": "alpha"}]}
    assert written == report["imageSet"]
    assert written["mirror"] == {
        "platform": {"release": laptop.releases[later]["announced"], "graph": False},
        "operators": [
            {
                "catalog": "registry.access.redhat.com/redhat/community-operator-index:v4.22",
                "packages": [{"name": "cert-manager"}],
            },
            {
                "catalog": "quay.io/okderators/catalog-index:4.21",  # it has no tag 4.22
                "packages": [{"name": "metallb-operator", **alpha}],
            },
        ],
        "additionalImages": [{"name": "docker.io/library/nginx:latest"}, {"name": "ghcr.io/a/b:1"}],
        "helm": {"local": [{"name": "wiki", "path": "charts/charts.test/wiki-1.0.0.tgz"}]},
    }
    of_catalog, of_packages = report["notes"]
    assert ("the catalog mine is your own" in of_catalog, "haproxy" in of_packages) == (True, True)
    assert report["commands"][-1].endswith(f"--from file://images docker://{REGISTRY}")


@pytest.mark.parametrize("signed", [["announced"], ["amd64"], []], ids=str)
def test_oc_mirror_verifies_the_release_if_its_digest_is_signed(laptop, signed):
    laptop.releases[VERSION]["signed"] = set(signed)
    report = laptop.fill()
    commands = "\n".join(report["commands"])
    key = re.search("VERIFICATION_PK=(.*)", commands)
    assert bool(key) == (signed == ["announced"]) == ("--ignore-release-sig" not in commands)
    assert not key or key[1] in laptop.held()
    assert any("needs --force" in note for note in report["notes"]) == (not signed)


def test_a_configuration_follows_the_stack_until_the_user_edits_it(laptop):
    laptop.fill()
    laptop.configure(STORAGE)
    laptop.fill()
    file = laptop.out / VERSION / "imageset-okd.yaml"
    file.write_text(edited := file.read_text() + "  blockedImages: []\n")
    assert "nfsplugin" in edited
    assert "give it another name" in laptop.run("--out", laptop.out)[1]
    assert file.rename(file.with_stem("mine")).read_text() == edited
    laptop.fill()


def test_openshift_takes_an_operator_with_no_catalog_from_red_hats():
    config = oc_mirror.preview(example_plan("openshift-day-two"), None)["mirror"]
    packages = {each["catalog"].split("/")[-1]: each["packages"] for each in config["operators"]}
    [red_hat] = (name for name in packages if name.startswith("redhat-operator-index:v"))
    assert {"name": "openshift-gitops-operator"} in packages[red_hat]


@pytest.mark.skipif("CHARTS_UNDER_TEST" not in os.environ, reason="needs the makers' own charts")
def test_the_drivers_images_are_those_that_their_charts_run():
    plan, found = plan_of(STORAGE), set()
    for chart in (addon["chart"] for addon in addons.every(plan, Secrets())):
        folder = Path(os.environ["CHARTS_UNDER_TEST"], chart["address"].rpartition("/")[2])
        command = find("helm"), "template", folder, "--values=-"
        text = subprocess.check_output(command, input=yaml.safe_dump(chart["values"]), text=True)
        found.update(re.findall(r'image: "(.*)"', text))
    assert found == set(image_set.images(plan))
