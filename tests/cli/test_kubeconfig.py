"""`okd-infra kubeconfig` renews its own file, and leaves every other alone."""

import subprocess
from types import SimpleNamespace

import pytest
import yaml

from okd_infra.errors import UserError
from okd_infra.operations.kubeconfig import write_kubeconfig
from okd_infra.render.kubeconfig import portable
from tests.stacks import plan_of
from tests.testbed import tools

INSTALLERS = """\
clusters:
- cluster: {{certificate-authority-data: {data}, server: "https://api.{zone}:6443"}}
  name: {name}
contexts: [{{context: {{cluster: {name}, user: admin}}, name: admin}}]
current-context: admin
users: [{{name: admin, user: {{client-certificate-data: {data}, client-key-data: {data}}}}}]
"""
FIRST, REINSTALLED = "b25l", "dHdv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "kubeconfig"


def deployment(data=FIRST, changes="", stack="lab"):
    plan = plan_of(changes)
    text = INSTALLERS.format(data=data, zone=plan.zone, name=plan.settings.cluster.name)
    access = SimpleNamespace(plan=plan)
    return SimpleNamespace(name=stack, credentials=lambda: {"kubeconfig": text}, access=access)


def as_0_1_0_wrote(lab):
    return lab.credentials()["kubeconfig"]


def as_0_2_0_wrote(lab):
    return portable(as_0_1_0_wrote(lab), lab.access.plan)


def oc_config(files, *words):
    tools.require("oc")
    environment = {"KUBECONFIG": ":".join(map(str, files)), "HOME": str(files[0].parent)}
    argv = [tools.find("oc"), "config", *words]
    return subprocess.run(argv, env=environment, capture_output=True, check=True, text=True).stdout


def assert_refused(out, lab):
    before = out.read_bytes()
    with pytest.raises(UserError, match="choose another --out"):
        write_kubeconfig(lab, out)
    assert out.read_bytes() == before


def test_oc_joins_the_files_of_two_clusters(tmp_path):
    files = {tmp_path / "east": FIRST, tmp_path / "west": REINSTALLED}
    for file, data in files.items():
        write_kubeconfig(deployment(data, f"cluster.name: {file.name}"), file)
    assert oc_config([*files], "current-context") == "east\n"
    west = yaml.safe_load(oc_config([*files], "view", "--raw", "--minify", "--context", "west"))
    assert west["users"][0]["user"]["client-key-data"] == REINSTALLED


@pytest.mark.parametrize(
    ("older", "data"),
    [(as_0_1_0_wrote, FIRST), (as_0_2_0_wrote, FIRST), (as_0_2_0_wrote, REINSTALLED)],
)
def test_the_file_of_an_earlier_release_becomes_todays(out, older, data):
    out.write_text(older(deployment()))
    write_kubeconfig(deployment(data), out)
    write_kubeconfig(deployment(data), fresh := out.with_name("fresh"))
    assert out.read_text() == fresh.read_text()


def test_it_is_renewed_after_a_rename_an_edit_and_a_reinstall(out):
    write_kubeconfig(deployment(), out)
    write_kubeconfig(deployment(stack="home"), out)
    write_kubeconfig(deployment(REINSTALLED, "helper.ip: 192.168.7.9", "acme/okd/home"), out)
    assert FIRST not in out.read_text()
    assert "https://192.168.7.9:6443" in out.read_text()


def test_what_the_user_did_with_oc_stays(out):
    write_kubeconfig(deployment(), out)
    config = yaml.safe_load(out.read_text())
    # `oc project` copies the cluster and the user.
    cluster = {
        k: config["clusters"][0]["cluster"][k] for k in ("server", "certificate-authority-data")
    }
    config["clusters"].append({"name": "copy", "cluster": cluster})
    config["users"].append({"name": "system:admin/copy", "user": dict(config["users"][0]["user"])})
    out.write_text(yaml.safe_dump(config))
    oc_config([out], "set-context", "--current", "--namespace", "mine")
    oc_config([out], "set-credentials", "ada", "--token", "of-ada")

    assert_refused(out, deployment(REINSTALLED, stack="twin"))
    write_kubeconfig(deployment(REINSTALLED), out)
    seen = oc_config([out], "view", "--raw")
    assert FIRST not in seen and seen.count(REINSTALLED) == 6
    assert "namespace: mine" in seen and "token: of-ada" in seen


@pytest.mark.parametrize("changes", ["cluster.baseDomain: b.test", "network.cidr: 192.168.8.0/24"])
def test_the_file_of_another_lab_stays(out, changes):
    out.write_text(as_0_2_0_wrote(deployment(REINSTALLED, changes)))
    assert_refused(out, deployment())


def test_a_file_that_holds_another_cluster_too_stays(out):
    write_kubeconfig(deployment(), out)
    oc_config([out], "set-cluster", "work", "--server", "https://work.example")
    assert_refused(out, deployment())


def test_the_file_of_a_cluster_that_was_installed_by_hand_under_this_name_stays(out):
    out.write_text(as_0_1_0_wrote(deployment(REINSTALLED)))
    assert_refused(out, deployment())


@pytest.mark.parametrize("content", [b"notes", b"# notes", b"[", b"\xff", b"users: []", b"- a"])
def test_a_file_that_is_no_kubeconfig_stays(out, content):
    out.write_bytes(content)
    assert_refused(out, deployment())
