"""examples/openshift-day-two.yaml from one update, then edits. Each test builds on the last."""

import json
import shutil

import pytest

from tests.lab import extras
from tests.lab.support import Rehearsal
from tests.testbed.okd.installer.pki import decoded
from tests.testbed.site import authority, charts
from tests.testbed.site.services import Directory

pytestmark = [pytest.mark.lab, pytest.mark.soak]
PASSWORD, CHART = "the-bind-password", "https://charts.lab.example/stable/wiki"
ISSUER = "https://sso.lab.example/realms/lab"
CLAIM = """\
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec:
  {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
"""
SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: %s}}\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("openshift-day-two", tmp_path_factory.mktemp("day-two")) as lab:
        lab.serve_addons()
        url, bind_dn = (lab.stack.get(f"login.ldap.{key}") for key in ("url", "bindDn"))
        lab.ldap = Directory(lab.network, lab.directory / "ldap", url, bind_dn, PASSWORD)
        lab.ldap.add_group("cluster-admins", "ada")
        lab.laptop = lab.client("198.51.100.77")
        lab.repositories[lab.stack.get("gitops.repo")] = None
        lab.set_secret("ldapBindPassword", PASSWORD)
        lab.up()
        yield lab


def groups(lab):
    found = lab.okd.cluster.control_plane.accounts.groups
    return {name: group["users"] for name, group in found.items()}


def providers(lab):
    listed = lab.okd.api.get("OAuth", "cluster")["spec"].get("identityProviders", [])
    return [provider["type"] for provider in listed]


def names(lab, kind, namespace):
    found = (each["metadata"] for each in lab.okd.api.list(kind, namespace))
    kept = {each["name"] for each in found if "deletionTimestamp" not in each}
    return {name for name in kept if not name.startswith("sh.helm")}


def test_one_update_gives_all_of_it(lab):
    found = lab.status()["extras"]
    assert (len(found), set(found.values())) == (8, {None})
    said = lab.printed[0]
    assert said.index("addons.local-storage: ready") < said.index("addons.odf: ready")
    assert names(lab, "StorageCluster", "openshift-storage") == {"ocs-storagecluster"}
    assert lab.node("okd4-bootstrap").installs == 1
    extras.assert_trusted(lab, lab.laptop, lab.outputs()["certificateAuthority"])
    assert (groups(lab), providers(lab)) == ({"cluster-admins": ["ada"]}, ["LDAP"])
    as_admin = "--as=ada", "--as-group=cluster-admins"
    assert lab.okd.oc("auth", "can-i", "*", "*", *as_admin).stdout == "yes\n"
    lab.assert_converged()


def test_the_timer_follows_the_directory(lab):
    lab.ldap.add_group("guests", "bob")
    lab.ssh(lab.helper, "sudo systemctl start okd-infra-sync-groups.service")
    assert groups(lab)["guests"] == ["bob"]
    lab.ldap.delete_group("guests")
    lab.ssh(lab.helper, "sudo systemctl start okd-infra-sync-groups.service")
    assert "guests" not in groups(lab)


def test_a_chart_and_a_folder_are_applied_and_pruned_but_for_their_data(lab):
    value = 'a "secret"\nkind: with $lines'
    templates = CLAIM % "pages" + "---\n" + SECRET % ("of-chart", "{{ .Values.key | toJson }}")
    charts.publish(lab.internet, CHART, "1.0.0", {"templates/all.yaml": templates.encode()})
    files = {"own/a.yaml": SECRET % ("of-folder", '"${secret:wiki}"'), "own/b.yaml": CLAIM % "logs"}
    extras.write(lab, files)
    lab.set_secret("addonSecrets.wiki", value)
    addon = {"chart": CHART, "version": "1.0.0", "values": {"key": "${secret:wiki}"}}
    lab.edit("addons.wiki", addon | {"manifests": "own"})
    lab.up()
    for name in ("of-chart", "of-folder"):
        assert decoded(lab.okd.api.get("Secret", name, "wiki")["data"]["key"]) == value

    shutil.rmtree(lab.project.directory / "own")
    generator = {"secretGenerator": [{"name": "new", "literals": ["a=b"]}]}
    generator["generatorOptions"] = {"disableNameSuffixHash": True}
    extras.write(lab, {"own/kustomization.yaml": json.dumps(generator)})
    assert "PersistentVolumeClaim wiki/logs stays" in lab.up()
    assert names(lab, "Secret", "wiki") == {"of-chart", "new"}

    lab.edit("addons.wiki", None)
    lab.up()
    assert names(lab, "Secret", "wiki") == set()
    assert names(lab, "PersistentVolumeClaim", "wiki") == {"pages", "logs"}


def test_a_failure_names_its_object_and_its_reason(lab):
    extras.write(lab, {"typo/a.yaml": (CLAIM % "x").replace("accessModes", "acessModes")})
    mistakes = {
        "addons.typo": {"manifests": "typo"},
        "addons.channel": {"operator": "cert-manager", "channel": "fast"},
        "addons.later": {"operator": "cert-manager", "after": ["typo"]},
    }
    with lab.edited(mistakes):
        said = lab.failed_up()
    assert "addons.typo: PersistentVolumeClaim typo/x: " in said
    assert "acessModes" in said
    assert "cert-manager has no channel fast. Use stable." in said
    assert "addons.later: skipped" in said


def test_the_helper_installs_git_for_a_remote_base(lab):
    remote = {"resources": ["https://charts.lab.example/no/such.git//base"]}
    extras.write(lab, {"remote/kustomization.yaml": json.dumps(remote)})
    with lab.edited({"addons.remote.manifests": "remote"}):
        said = lab.failed_up()
    assert "installing git" in said
    assert "fatal: repository 'https://charts.lab.example/no/such.git/' not found" in said


def test_data_goes_once_the_user_says_so(lab):
    extras.write(lab, {"scratch/a.yaml": CLAIM % "a", "scratch/b.yaml": CLAIM % "b"})
    lab.edit("addons.scratch", {"manifests": "scratch", "deleteData": True})
    lab.up()
    (lab.project.directory / "scratch/b.yaml").unlink()
    lab.up()
    assert names(lab, "PersistentVolumeClaim", "scratch") == {"a"}


def test_a_login_that_cannot_work_is_refused_before_the_cluster_is_told(lab):
    with lab.edited({}):
        lab.set_secret("ldapBindPassword", "another-password")
        assert "Invalid Credentials" in lab.failed_up()
    discovery, described = f"{ISSUER}/.well-known/openid-configuration", {"issuer": ISSUER}
    lab.internet.publish(discovery, json.dumps(described).encode())
    lab.set_secret("oidcClientSecret", "the-client-secret")
    lab.edit("login.oidc", {"issuer": ISSUER, "clientId": "okd"})
    assert "gives nothing as its authorization_endpoint" in lab.failed_up()
    assert providers(lab) == ["LDAP"]
    described |= {f"{name}_endpoint": f"{ISSUER}/{name}" for name in ("authorization", "token")}
    lab.internet.publish(discovery, json.dumps(described).encode())
    lab.up()
    assert providers(lab) == ["LDAP", "OpenID"]


def test_a_given_certificate_is_checked_and_then_served(lab):
    lab.say("kubeconfig")
    lab.edit("certificates.mode", "given")
    chain, key = authority.identity(f"*.apps.{lab.plan.zone}", f"api.{lab.plan.zone}")
    lab.set_secret("tlsCertificate", chain + authority.CA_FILE.read_text())
    lab.set_secret("tlsKey", authority.identity("another")[1])
    assert "tlsKey" in lab.refusal()
    lab.set_secret("tlsKey", key)
    lab.up()
    extras.assert_trusted(lab, lab.laptop, authority.CA_FILE.read_text())
    assert "compute-1" in extras.local_oc(lab, "get", "nodes")
    assert "compute-1" in lab.say("oc", "get", "nodes")


def test_all_of_it_can_be_removed(lab):
    operators = [name for name, addon in lab.stack.get("addons").items() if "operator" in addon]
    for key in ("certificates", "login", "addons", "gitops"):
        lab.edit(key, None)
    assert "StorageCluster openshift-storage/ocs-storagecluster stays" in lab.up()
    assert (lab.status()["extras"], providers(lab)) == ({}, [])
    assert names(lab, "Subscription", "openshift-storage") == {"odf-operator"}
    assert names(lab, "Subscription", "openshift-gitops-operator") == set()
    with lab.edited({f"addons.{name}.deleteData": True for name in operators}):
        lab.up()
    lab.up()
    assert lab.okd.api.list("Subscription") == lab.okd.api.list("ClusterServiceVersion") == []
    own = lab.okd.cluster.endpoints.router_authority + lab.okd.cluster.control_plane.authority
    extras.assert_trusted(lab, lab.laptop, own)
    lab.up("--expect-no-changes")
