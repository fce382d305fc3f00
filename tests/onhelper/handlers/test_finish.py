"""The finishing steps, against a real API server with the cluster's kinds."""

import base64
import socket
from contextlib import closing

import pytest

from okd_infra.config.models import Secrets
from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import after_restore, inventory
from okd_infra.onhelper.addons.discovery import Discovery
from okd_infra.onhelper.cluster import kube, login, volumes
from okd_infra.onhelper.handlers import credentials, finish, summary
from okd_infra.onhelper.host import state
from okd_infra.onhelper.host.system import Failure, digest
from okd_infra.render import facts
from okd_infra.render.finishing import request as finishing_request
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of
from tests.testbed.okd import certificates, wire
from tests.testbed.okd.cluster import definitions
from tests.testbed.okd.cluster.api import condition, resource
from tests.testbed.okd.cluster.oauth import CLIENT, ROUTE
from tests.testbed.okd.cluster.resources import REGISTRY
from tests.testbed.okd.installer import pki
from tests.testbed.waiting import wait_until

SETTINGS = {"bootstrap": False, "loadBalancer.mode": "dns"}
PASSWORDS = {
    "ada": "correct horse battery",
    "Grace.B_Hopper-2": ":two: colons, a \\ and $2b$ ",
    "_zoe": "żółć 🔑 пароль",
    "max": "é" * 36,
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(HollowCluster(plan_of(SETTINGS), tmp_path_factory.mktemp("cluster"))) as cluster:
        wait_until(lambda: cluster.is_installed, "the operators")
        yield cluster
        assert cluster.errors == []


@pytest.fixture
def cluster(running, helper):
    running.oauth.logins.clear()
    running.control_plane.accounts.oauthaccesstokens.clear()
    with running.as_helper():
        yield running


def request_for(passwords=PASSWORDS, **finishing):
    secrets = Secrets.model_construct(ssh_private_key="key", admin_passwords=passwords)
    return finishing_request(plan_of(SETTINGS | {"finish": finishing}), secrets, b"seed")


def log_in(cluster, name, password):
    url = f"https://{cluster.oauth.host}/oauth/authorize?client_id={CLIENT}&response_type=token"
    basic = base64.b64encode(f"{name}:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "X-CSRF-Token": "1"}
    return cluster.ask_router(cluster.plan.ingress_addresses[0], url, headers).status


def has_kubeadmin(cluster):
    return bool(cluster.api.get("Secret", "kubeadmin", "kube-system"))


@pytest.mark.parametrize(
    "write",
    [
        lambda api: api.patch(f"{kube.CONFIG}/oauths/cluster", {"spec": {"identityProvider": []}}),
        lambda api: api.apply("/api/v1/namespaces", resource("Namespace", "a", spek={})),
        lambda api: api.call("POST", "/api/v1/namespaces", resource("Namespace", "a", spek={})),
    ],
    ids=["patch", "apply", "create"],
)
def test_a_misspelt_field_is_refused(cluster, write):
    with pytest.raises(kube.ApiError, match=r"(identityProvider|spek)\W"):
        write(kube.await_api(facts.lab(cluster.plan)))


@pytest.mark.skipif(not definitions.REAL.exists(), reason="needs openshift/api's definitions")
def test_the_real_definitions_are_the_ones_in_force(cluster):
    with pytest.raises(OSError, match=r"spec\.to: Required value"):
        cluster.api.create(resource("Route", "aimless", "default", spec={}))


def test_every_admin_logs_in_once_and_no_token_or_password_stays(cluster, helper, capsys):
    finish.finish(request_for(admins=list(PASSWORDS)))
    assert cluster.oauth.logins == sorted(PASSWORDS)
    assert cluster.control_plane.accounts.oauthaccesstokens == {}
    assert not cluster.oauth.is_rolling_out and has_kubeadmin(cluster)
    files = [file.read_text() for file in helper.root.rglob("*") if file.is_file()]
    seen = "".join([*capsys.readouterr(), *files])
    assert [password for password in PASSWORDS.values() if password in seen] == []

    assert request_for(admins=list(PASSWORDS)) == request_for(admins=list(reversed(PASSWORDS)))
    finish.finish(request_for(admins=list(PASSWORDS)))
    assert len(cluster.oauth.logins) == len(PASSWORDS)
    assert {log_in(cluster, *pair) for pair in PASSWORDS.items()} == {302}


def test_a_new_password_replaces_the_old_on_every_replica(cluster):
    finish.finish(request_for({"ada": "another password"}, admins=["ada"]))
    assert {log_in(cluster, "ada", "another password") for _ in range(3)} == {302}
    assert {log_in(cluster, "ada", PASSWORDS["ada"]) for _ in range(3)} == {401}


def test_the_unreadable_hashes_of_release_0_1_0_are_fixed(cluster, monkeypatch):
    old = request_for(admins=["ada"], removeKubeadmin=True)
    hashes = old["steps"]["admins"]
    hashes["ada"] = hashes["ada"].replace("$2y$", "$2b$")
    with monkeypatch.context() as patched:
        patched.setattr(login, "_ROLLOUT_SECONDS", 0)
        with pytest.raises(Failure):
            finish.finish(old)
        wait_until(lambda: log_in(cluster, "ada", PASSWORDS["ada"]) == 500, "the roll-out")
        wait_until(lambda: not cluster.oauth.is_rolling_out, "its end")
        with pytest.raises(Failure, match=r"ada cannot log in.*500.*Unrecognized hash type"):
            finish.finish(old)
    assert has_kubeadmin(cluster) and not state.load().finished

    with state.changing() as saved:
        saved.finished = {"admins": digest(hashes)}
    finish.finish(request_for(admins=["ada"]))
    assert log_in(cluster, "ada", PASSWORDS["ada"]) == 302


def test_a_load_balancer_that_does_not_answer_is_named(cluster, monkeypatch):
    monkeypatch.setattr(login, "_ROLLOUT_SECONDS", 0)
    request = request_for(admins=["ada"])
    request["lab"]["ingress"] = ["192.168.7.5"]
    with pytest.raises(Failure, match=r"ada cannot log in.*192\.168\.7\.5:443.*refused"):
        finish.finish(request)


def test_a_host_name_and_certificate_of_the_users_own_are_followed(cluster):
    host, usual = "login.example.test", cluster.oauth.host
    identity = certificates.issue(pki.generate({"own": 1}), "own", "login", names=[host])
    leaf = identity[identity.index("-----BEGIN CERT") : identity.index("END CERTIFICATE-----") + 20]
    serve = wire.http_service(cluster.oauth.respond, certificates.server_context(identity))
    published = {"data": {"ca-bundle.crt": leaf}}
    cluster.api.patch("ConfigMap", "oauth-serving-cert", published, "openshift-config-managed")
    cluster.api.patch("Route", ROUTE[0], {"spec": {"host": host}}, ROUTE[1])
    request = request_for(admins=["ada"])
    request["lab"]["ingress"] = ["192.168.7.5", "192.168.7.6"]
    try:
        with closing(wire.Listener(socket.create_server(("192.168.7.6", 443)), serve)):
            finish.finish(request)
    finally:
        cluster.api.patch("Route", ROUTE[0], {"spec": {"host": usual}}, ROUTE[1])
    assert cluster.oauth.logins == ["ada"]


def test_another_providers_user_is_not_made_an_administrator(cluster):
    cluster.control_plane.accounts.claim("ldap", "bob")
    passwords = {"bob": "bob's password", "bob2": "bob's password"}
    with pytest.raises(Failure, match="user bob already logs in as ldap:bob"):
        finish.finish(request_for(passwords, admins=["bob"]))
    assert "'bob'" not in str(cluster.api.list("ClusterRoleBinding"))
    finish.finish(request_for(passwords, admins=["bob2"]))
    assert cluster.oauth.logins == ["bob2"]


def test_an_admin_whose_user_was_deleted_by_hand_logs_in_again(cluster):
    cluster.control_plane.accounts.claim("okd-infra-admins", "ada")
    cluster.control_plane.oc("delete", "user", "ada", "--wait=false")
    finish.finish(request_for(admins=["ada"]))
    assert cluster.oauth.logins == ["ada"]


def test_kubeadmin_goes_only_after_a_login_in_the_same_update(cluster):
    finish.finish(request_for(admins=["ada"]))
    finish.finish(request_for(admins=["ada"], removeKubeadmin=True))
    assert cluster.oauth.logins == ["ada", "ada"]
    assert not has_kubeadmin(cluster)


def test_the_registry_changes_its_storage_and_never_loses_its_claim(cluster):
    def switch(registry):
        finish.finish(request_for(nfs=True, registry=registry, defaultCatalogs=True))
        wait_until(lambda: "managementState" in storage(), "the operator to look")
        return storage()

    def storage():
        return cluster.api.get("Config", "cluster")["spec"]["storage"]

    def is_available():
        return condition(cluster.api.get("ClusterOperator", "image-registry"), "Available")

    paths.VOLUMES.mkdir(parents=True)
    by_hand = {"spec": {"storage": {"s3": {"bucket": "mine"}}}}
    cluster.api.patch("Config", "cluster", by_hand)
    assert switch("emptyDir") == {"emptyDir": {}, "managementState": "Managed"}
    ours = {"pvc": {"claim": "okd-infra-registry"}, "managementState": "Unmanaged"}
    assert switch("claim") == ours
    wait_until(is_available, "the registry")

    as_0_1_0_left_it = {"spec": {"storage": {"managementState": "Managed"}}}
    cluster.api.patch("Config", "cluster", as_0_1_0_left_it)
    assert switch("removed") == ours
    claim = cluster.api.get("PersistentVolumeClaim", "okd-infra-registry", REGISTRY)
    assert "deletionTimestamp" not in claim["metadata"]


def as_new_helper(finished):
    with state.changing() as saved:
        identity, saved.identity, saved.finished = saved.identity, None, {}
    keys = {"material": {}, "current": "ssh-ed25519 AAAA", "former": []}
    known = {"identity": identity, "finished": finished, "frozen": {}, "keys": keys}
    credentials.store_credentials(known | {"owner": "a/b"})


def test_a_new_helper_leaves_edits_by_hand_alone_and_removes_the_old_ones_admin(cluster):
    paths.VOLUMES.mkdir(parents=True)
    finish.finish(request_for(admins=["ada"], defaultCatalogs=False))
    told = summary.summary({"lab": facts.lab(cluster.plan)})
    assert told["about"]["version"] == "4.21.0"  # the cluster's word, and not the plan's
    by_hand = {"disableAllDefaultSources": False}
    cluster.api.patch("OperatorHub", "cluster", {"spec": by_hand})

    as_new_helper(told["finished"])
    finish.finish(request_for(defaultCatalogs=False))

    assert cluster.api.get("OperatorHub", "cluster")["spec"] == by_hand
    assert not cluster.api.get("ClusterRoleBinding", "okd-infra-admins")


def sessions(cluster):
    tokens = cluster.control_plane.accounts.oauthaccesstokens.values()
    return sorted(token["userName"] for token in tokens)


def test_the_sessions_of_a_changed_or_removed_admin_end_even_if_interrupted(cluster, monkeypatch):
    finish.finish(request_for(admins=["ada", "max", "_zoe"]))
    for name in ("ada", "max", "_zoe", "somebody"):
        cluster.control_plane.accounts.grant(name, [])
    changed = request_for(PASSWORDS | {"ada": "a new password"}, admins=["ada", "_zoe"])

    def log_in_at_an_old_replica(*_):
        for name in ("ada", "max"):
            cluster.control_plane.accounts.grant(name, [])
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(login, "verify_password", log_in_at_an_old_replica)
        finish.finish(changed)
    finish.finish(changed)
    assert sessions(cluster) == ["_zoe", "somebody"]
    secret = cluster.api.get("Secret", "okd-infra-admins", "openshift-config")
    assert not secret["metadata"].get("annotations")


def test_an_admin_and_a_backup_key_that_a_restore_brings_back_go_again(cluster):
    finish.finish(request_for(admins=["ada"]))
    assert log_in(cluster, "ada", PASSWORDS["ada"]) == 302
    cluster.api.create(resource("MachineConfig", "99-master-okd-infra-backup", spec={}))
    with state.changing() as saved:  # as if both settings had been removed since
        saved.finished = {}

    finish.finish(request_for())

    assert {log_in(cluster, "ada", PASSWORDS["ada"]) for _ in range(3)} == {401}
    assert sessions(cluster) == []
    assert not cluster.api.get("ClusterRoleBinding", "okd-infra-admins")
    assert not cluster.api.get("Secret", "okd-infra-admins", "openshift-config")
    assert not cluster.api.get("MachineConfig", "99-master-okd-infra-backup")


def test_kubeadmin_stays_gone_after_a_restore_although_the_setting_was_removed(cluster):
    def restore_kubeadmin():
        if not has_kubeadmin(cluster):
            cluster.api.create(resource("Secret", "kubeadmin", "kube-system"))

    restore_kubeadmin()
    finish.finish(request_for())
    assert has_kubeadmin(cluster)
    finish.finish(request_for(admins=["ada"], removeKubeadmin=True))
    restore_kubeadmin()
    finish.finish(request_for(admins=["ada"]))
    assert not has_kubeadmin(cluster)


def test_a_removed_settings_last_value_outlasts_a_restore_and_an_edit_by_hand_stays(cluster):
    def are_disabled():
        return cluster.api.get("OperatorHub", "cluster")["spec"]["disableAllDefaultSources"]

    finish.finish(request_for(defaultCatalogs=True))
    then = cluster.api.get("OperatorHub", "cluster")
    finish.finish(request_for(defaultCatalogs=False))
    restored = {"metadata": {"annotations": then["metadata"]["annotations"]}, "spec": then["spec"]}
    cluster.api.patch("OperatorHub", "cluster", restored)
    finish.finish(request_for())
    assert cluster.api.get("OperatorHub", "cluster")["spec"] == {"disableAllDefaultSources": True}

    cluster.api.patch("OperatorHub", "cluster", {"spec": {"disableAllDefaultSources": False}})
    finish.finish(request_for())
    assert not are_disabled()


def test_a_cluster_that_is_down_holds_up_no_edit_unless_it_was_restored(cluster, monkeypatch):
    api = kube.await_api(facts.lab(cluster.plan))
    monkeypatch.setattr(kube.Api, "answers", lambda _: False)
    monkeypatch.setattr(kube, "_API_WAIT_SECONDS", 0)
    finish.finish(request_for())
    after_restore.make_safe(api)
    with pytest.raises(Failure, match="has not answered"):
        finish.finish(request_for())


def test_a_backups_consent_to_delete_an_add_ons_data_is_void(cluster):
    api = kube.await_api(facts.lab(cluster.plan))
    inventory.ensure_namespace(api)
    inventory.Entry("db", digest="then", deletes_data=True).save(api)
    after_restore.make_safe(api)
    assert inventory.load(Discovery(api)) == {"db": inventory.Entry("db")}


class Volumes:
    """One volume of finish.nfs, and PVCs on it."""

    def __init__(self, cluster):
        self._api, self.name = cluster.api, "okd-infra-nfs-1"
        self.folder = paths.VOLUMES / self.name
        self.helpers_api = kube.await_api(facts.lab(cluster.plan))

    def provide(self, *, is_on=True):
        nfs = {"server": "192.168.7.10", "volumes": 1, "is_default": True}
        volumes.reconcile(self.helpers_api, nfs if is_on else None)
        if not is_on:
            wait_until(lambda: not self._api.get("PersistentVolume", self.name), "its removal")

    def await_phase(self, phase):
        def found():
            return self._api.get("PersistentVolume", self.name)["status"].get("phase")

        wait_until(lambda: found() == phase, f"the volume to be {phase}")

    def claim(self, namespace):
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec = size | {"storageClassName": volumes.CLASS}
        self._api.create(resource("PersistentVolumeClaim", "data", namespace, spec=spec))

    def set_claim_ref(self, reference):
        self._api.patch("PersistentVolume", self.name, {"spec": {"claimRef": reference}})


@pytest.fixture
def nfs(cluster):
    for claim in cluster.api.list("PersistentVolumeClaim"):
        cluster.api.delete(
            "PersistentVolumeClaim", *map(claim["metadata"].get, ("name", "namespace"))
        )
    wait_until(lambda: not volumes.pvcs(kube.await_api(facts.lab(cluster.plan))), "no claims")
    paths.VOLUMES.mkdir(parents=True)
    made = Volumes(cluster)
    made.provide(is_on=False)
    made.provide()
    made.await_phase("Available")
    return made


def test_a_folder_with_data_is_never_available_until_it_is_emptied(nfs):
    (nfs.folder / "written-since-the-backup").touch()
    after_restore.make_safe(nfs.helpers_api)
    nfs.await_phase("Released")

    nfs.provide(is_on=False)
    nfs.provide()
    nfs.claim("default")
    nfs.provide()
    nfs.await_phase("Released")

    (nfs.folder / "written-since-the-backup").unlink()
    nfs.set_claim_ref(None)
    nfs.await_phase("Bound")


def test_a_restored_claim_does_not_get_the_data_of_the_folders_next_claim(nfs, monkeypatch):
    def see(namespace, uid):
        reference = {"namespace": namespace, "name": "data", "uid": uid}
        volume = {"metadata": {"name": nfs.name}, "spec": {"claimRef": reference}}
        monkeypatch.setattr(volumes, "_ours", lambda _: [volume | {"status": {"phase": "Bound"}}])
        volumes.protect_data(nfs.helpers_api)
        return [str(file.parent.relative_to(paths.VOLUMES)) for file in paths.VOLUMES.rglob("file")]

    (nfs.folder / "file").touch()
    assert see("first", "1") == see("first", "2") == see("first", "1") == [nfs.name]
    assert see("second", "3") == [nfs.name]
    [aside] = see("first", "1")
    assert aside.startswith("before-") and nfs.folder.is_dir()


def test_a_volume_of_the_users_own_in_our_class_stays(cluster, nfs):
    spec = cluster.api.get("PersistentVolume", nfs.name)["spec"]
    cluster.api.create(resource("PersistentVolume", "mine", spec=spec))
    nfs.provide(is_on=False)
    assert "deletionTimestamp" not in cluster.api.get("PersistentVolume", "mine")["metadata"]
    cluster.api.delete("PersistentVolume", "mine")
